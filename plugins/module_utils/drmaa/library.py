"""Finding a DRMAA library, and making one loadable that is linked to jemalloc."""

from __future__ import annotations

import glob
import os
import struct

from ..errors import PaddockError

VARIABLE = "DRMAA_LIBRARY_PATH"
ALLOCATOR = b"libjemalloc.so.2"
FOLDERS = {
    "gridengine": ("{root}/lib/*", "/usr/lib/gridengine-drmaa/lib", "/usr/lib64/gridengine"),
    "slurm": ("/usr/lib/slurm-drmaa/lib", "/usr/local/lib", "/usr/lib64", "/usr/lib"),
    **dict.fromkeys(("torque", "pbs"), ("/usr/lib/pbs-drmaa/lib", "/usr/local/lib", "/usr/lib64", "/usr/lib")),
}


def find(engine: str, root: str = "") -> str | None:
    """The library in one of the engine's usual places. `root` is SGE_ROOT."""
    for folder in FOLDERS[engine]:
        for path in sorted(glob.glob(f"{folder.format(root=glob.escape(root))}/libdrmaa.so*")):
            if os.path.isfile(path):
                return path
    return None


def shim(path: str) -> bytes | None:
    """A shared object to load in place of a library that needs jemalloc. None for any other library.

    jemalloc wants more static TLS than a running program has left, so it cannot be loaded late; and a
    late allocator would not be used anyway. The shim has no code. It bears jemalloc's soname and needs
    the library: the loader takes that dependency as met, and dlsym finds the library's symbols through it.
    """
    try:
        with open(path, "rb") as file:
            library = file.read()
    except OSError as error:
        raise PaddockError(f"Cannot read the DRMAA library {path}: {error.strerror}.") from error
    if not library.startswith(b"\x7fELF\x02\x01") or b"\0" + ALLOCATOR + b"\0" not in library:
        return None
    strings = b"\0" + ALLOCATOR + b"\0" + os.fsencode(path) + b"\0"
    dynamic_at, dynamic_size = 64 + 3 * 56, 8 * 16
    symbols_at = dynamic_at + dynamic_size
    hash_at = symbols_at + 24
    strings_at = hash_at + 16
    size = strings_at + len(strings)
    # The identity, machine and flags are the library's own.
    header = library[:24] + struct.pack("<3Q", 0, 64, 0) + library[48:52] + struct.pack("<6H", 64, 56, 3, 64, 0, 0)
    segments = {
        "PT_LOAD": (1, 6, 0, 0, 0, size, size, 0x10000),
        "PT_DYNAMIC": (2, 6, dynamic_at, dynamic_at, dynamic_at, dynamic_size, dynamic_size, 8),
        "PT_GNU_STACK": (0x6474E551, 6, 0, 0, 0, 0, 0, 16),
    }
    dynamic = {
        "DT_NEEDED": (1, len(ALLOCATOR) + 2),
        "DT_SONAME": (14, 1),
        "DT_HASH": (4, hash_at),
        "DT_STRTAB": (5, strings_at),
        "DT_SYMTAB": (6, symbols_at),
        "DT_STRSZ": (10, len(strings)),
        "DT_SYMENT": (11, 24),
        "DT_NULL": (0, 0),
    }
    tables = [struct.pack("<2I6Q", *segment) for segment in segments.values()]
    tables += [struct.pack("<2Q", *entry) for entry in dynamic.values()]
    null_symbol, empty_hash = bytes(24), struct.pack("<4I", 1, 1, 0, 0)
    return b"".join([header, *tables, null_symbol, empty_hash, strings])
