"""Reading and writing the kernel's small files."""

from __future__ import annotations

import errno
import os

from .errors import PaddockError


class Rejected(PaddockError):
    """The kernel refused a write."""

    def __init__(self, path: str, value: str, error: OSError) -> None:
        super().__init__(f"The kernel refused {value!r} for {path}: {error.strerror}.")
        self.errno = error.errno


def read(path: str) -> str | None:
    """The file's trimmed text, or None if it, its group or its process is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            data = b""
            while chunk := os.read(descriptor, 8192):
                data += chunk
        finally:
            os.close(descriptor)
    except OSError as error:
        # An owner can give a group the name of a file that this kernel lacks.
        if error.errno in (errno.ENOENT, errno.ENODEV, errno.ESRCH, errno.EOPNOTSUPP, errno.EISDIR):
            return None
        raise
    return data.decode(errors="surrogateescape").strip()


def read_keyed(path: str) -> dict[str, int]:
    """A file of "key number" lines, such as memory.stat. Empty if it is gone."""
    words = (read(path) or "").split()
    return dict(zip(words[::2], map(int, words[1::2])))


def write(path: str, value: object) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW)
        try:
            # The newline matters for an empty value: a write of no bytes does nothing.
            os.write(descriptor, f"{value}\n".encode())
        finally:
            os.close(descriptor)
    except OSError as error:
        raise Rejected(path, str(value), error) from error


def runs_systemd() -> bool:
    """Here and not in systemd.py, whose imports would slow the start of `paddock run`."""
    return os.path.isdir("/run/systemd/system")
