"""A file for each running task, from which the broker cleans up after a runner that died."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from .. import kernel, storage
from ..errors import PaddockError

FORMAT = 1
FOLDER = f"{storage.RUNTIME}/tasks"
PREFIX = "task-"
# On v1, the shared cpuset of processes that would otherwise sit in the cpuset parent itself.
STRAYS = "paddock-shared"


class Lease(NamedTuple):
    """`cpus` are those of a reservation that the task holds itself."""

    name: str
    parent: str
    real: str
    uid: int = 0
    reservation: str | None = None
    cpus: str = ""


def stat(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat from the state on. Empty if the process has ended."""
    fields = (kernel.read(f"/proc/{pid}/stat") or "").rpartition(")")[2].split()
    return [] if fields[:1] == ["Z"] and fields[17] == "1" else fields


def identify(pid: int) -> str:
    """PID-START. The start time tells a process from a later one with the same pid."""
    if not (fields := stat(pid)):
        raise PaddockError(f"pid: there is no process {pid}.")
    return f"{pid}-{fields[19]}"


def alive(identity: str) -> bool:
    pid, _dash, start = identity.partition("-")
    # With hidepid, an ordinary user sees no other user's process and must take the ledger's word.
    return fields[19] == start if (fields := stat(pid)) else not os.path.exists("/proc/1")


def is_task(name: str) -> bool:
    return name.startswith(PREFIX)


def new_name(runner: str) -> str:
    return f"{PREFIX}{runner}-{os.urandom(4).hex()}"


def runner_of(name: str) -> str:
    return name[len(PREFIX) :].rpartition("-")[0]


def _well_formed(name: str) -> bool:
    return bool(re.fullmatch(rf"{PREFIX}[0-9]+-[0-9]+-[0-9a-f]{{8}}", name))


def names() -> list[str]:
    try:
        return list(filter(_well_formed, os.listdir(FOLDER)))
    except FileNotFoundError:
        return []


def exists(name: str) -> bool:
    return os.path.exists(f"{FOLDER}/{name}")


def read(name: str) -> Lease | None:
    """None if there is no such lease, or it is damaged."""
    with contextlib.suppress(storage.Damaged):
        if _well_formed(name) and (data := storage.load(f"{FOLDER}/{name}", FORMAT)):
            return Lease(**data)
    return None


def read_all() -> Iterator[Lease]:
    return filter(None, map(read, names()))


def write(lease: Lease) -> None:
    storage.write(f"{FOLDER}/{lease.name}", storage.dump(lease._asdict(), FORMAT).encode())


def abandon(name: str) -> None:
    """Leave a task that could not be removed to the broker, although its runner lives."""
    storage.write(f"{FOLDER}/{name}.ended", b"")


def abandoned(name: str) -> bool:
    return os.path.exists(f"{FOLDER}/{name}.ended")


def remove(name: str) -> None:
    storage.remove(f"{FOLDER}/{name}.ended")
    storage.remove(f"{FOLDER}/{name}")
