"""The record of the groups that are Paddock's. docs/cgroups.md describes its files."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import storage
from ..files import File
from .settings import Settings

FORMAT = 1
PERSISTENT = f"{storage.CONFIG}/cgroups.json"
TRANSIENT = f"{storage.RUNTIME}/cgroups.json"
POOLS = f"{storage.CONFIG}/pools.json"
LOCK = "cgroups"


@dataclass(frozen=True)
class Group:
    """`settings` are those in force, without defaults. An `implied` group was made only to hold others.

    `pending_memory` is a declared memory_max that waits for running jobs to end.
    """

    settings: Settings = field(default_factory=dict)
    persistent: bool = True
    implied: bool = False
    pending_memory: int | None = None

    @property
    def declared_memory(self) -> int | None:
        return self.pending_memory or self.settings.get("memory_max")


@dataclass(frozen=True)
class Record:
    """`released` maps a service that is no longer declared to the group in which it still runs.

    `memory` is the host's memory, as percentages were taken of it.
    """

    groups: Mapping[str, Group] = field(default_factory=dict)
    released: Mapping[str, str] = field(default_factory=dict)
    memory: int = 0

    @property
    def services(self) -> dict[str, str]:
        """The declared group of each service."""
        return {unit: path for path, group in self.groups.items() for unit in group.settings.get("services", ())}


def _from(stored: Mapping[bool, dict[str, Any]]) -> Record:
    groups = {
        path: Group(persistent=persistent, **entry)
        for persistent, data in stored.items()
        for path, entry in data.get("groups", {}).items()
    }
    memory = max((data.get("memory", 0) for data in stored.values()), default=0)
    return Record(groups, stored.get(False, {}).get("released", {}), memory)


def load() -> Record:
    return _from({True: storage.load(PERSISTENT, FORMAT), False: storage.load(TRANSIENT, FORMAT)})


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def edition() -> object:
    """Changes with the record, so that a caller who asks often need not parse it each time."""
    return _stamp(PERSISTENT), _stamp(TRANSIENT)


@functools.lru_cache(maxsize=1)
def _paths(_edition: object) -> frozenset[str]:
    return frozenset(load().groups)


def has(path: str) -> bool:
    return path in _paths(edition())


def salvage(warnings: list[str]) -> Record:
    """Like load(), for a caller that holds a whole declaration and so can rebuild a damaged file."""
    stored = {}
    for persistent, path in ((True, PERSISTENT), (False, TRANSIENT)):
        try:
            stored[persistent] = storage.load(path, FORMAT)
        except storage.Damaged:
            warnings.append(f"{path} is damaged and is rebuilt. Groups that are not declared here are forgotten.")
    return _from(stored)


def as_files(record: Record) -> list[File]:
    result = []
    for persistent, path in ((True, PERSISTENT), (False, TRANSIENT)):
        data: dict[str, Any] = {} if persistent or not record.released else {"released": record.released}
        groups = {
            name: {key: value for key, value in vars(group).items() if value and key != "persistent"}
            for name, group in record.groups.items()
            if group.persistent == persistent
        }
        if groups:
            data.update(groups=groups, memory=record.memory)
        result.append(File.text(path, storage.dump(data, FORMAT) if data else None))
    return result


def pools() -> dict[str, dict[str, str]]:
    """Each cpuset parent, with its declared `cpus` and what declared reservations leave `shared`.

    The cpuset ledger owns cpus and mems from such a parent down.
    """
    return storage.load(POOLS, FORMAT).get("pools", {})
