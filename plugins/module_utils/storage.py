"""Atomic writes, locks and versioned JSON, for all that Paddock stores on a host."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from .errors import PaddockError

CONFIG = "/etc/paddock"
STATE = "/var/lib/paddock"
RUNTIME = "/run/paddock"


def make_folders(path: str) -> None:
    """Like mkdir -p, with mode 0755 whatever the umask."""
    if not os.path.isdir(path):
        make_folders(os.path.dirname(path) or ".")
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)
            os.chmod(path, 0o755)


def _scratch(path: str) -> str:
    # systemd and HTCondor both skip names that start with a dot.
    folder, name = os.path.split(path)
    make_folders(folder or ".")
    return os.path.join(folder, f".{name[:200]}.{os.urandom(4).hex()}")


def write(path: str, content: bytes, mode: int = 0o644, owner: tuple[int, int] | None = None) -> None:
    """Replace a file whole or not at all."""
    scratch = _scratch(path)
    try:
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            if owner:
                os.fchown(file.fileno(), *owner)
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        os.replace(scratch, path)
    except OSError as error:
        remove(scratch)
        raise PaddockError(f"Cannot write {path}: {error.strerror}.") from error


def link(path: str, target: str) -> None:
    """Point a symbolic link somewhere, with no moment at which it is missing."""
    scratch = _scratch(path)
    os.symlink(target, scratch)
    os.replace(scratch, path)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


@contextlib.contextmanager
def lock(name: str) -> Iterator[None]:
    """A host-wide lock that only root can take. The kernel frees it when its holder dies."""
    make_folders(RUNTIME)
    descriptor = os.open(f"{RUNTIME}/{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # A child that another thread forked meanwhile shares the descriptor, so closing would not be enough.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def dump(data: Mapping[str, Any], version: int) -> str:
    return json.dumps({"format": version, **data}, indent=1, sort_keys=True) + "\n"


class Damaged(PaddockError):
    """A stored file is not what Paddock wrote."""


def load(path: str, version: int) -> dict[str, Any]:
    """What dump() wrote, less its version. Empty if the file does not exist."""
    try:
        with open(path, "rb") as file:
            data = json.load(file)
        found = data.pop("format")
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise Damaged(f"{path} is damaged ({error}). Apply its role again to rebuild it.") from error
    if found != version:
        raise PaddockError(f"{path} has format {found}, and this Paddock reads {version}. Upgrade Paddock.")
    return data
