"""The watched groups, followed as they come and go."""

from __future__ import annotations

import os
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..cgroup import paths, usage
from ..cgroup.hierarchy import Hierarchy
from . import linux
from .policy import Config

LIMIT_FILES = ("memory.max", "memory.limit_in_bytes")
MAX_DEPTH, MAX_BYTES = 32, 2048
# A job may make groups of its own, and must not use up the watcher's descriptors with them.
MAX_PER_JOB = 256
SPARE_DESCRIPTORS = 512


@dataclass(eq=False)
class Group:
    """A group that is not `inside` lies above the watched ones: only its limit matters.

    `holder` is HTCondor's group for a slot, in that group itself and in the `held` ones below it. It has the `job`
    once the startd has said which it is.
    """

    real: str
    name: str
    parent: Group | None
    inode: int
    inside: bool
    seen: float = field(default_factory=time.time)
    children: dict[str, Group] = field(default_factory=dict)
    watch: int | None = None
    gone: bool = False
    limit: int | None = None
    holder: Group | None = None
    held: int = 0
    job: dict[str, Any] | None = None

    def upward(self) -> Iterator[Group]:
        group: Group | None = self
        while group:
            yield group
            group = group.parent

    def downward(self) -> Iterator[Group]:
        yield self
        for child in list(self.children.values()):
            yield from child.downward()


def display_name(hierarchy: Hierarchy, real: str) -> str:
    """The logical path, followed by the folders below the last slice."""
    logical = hierarchy.logical(real)
    depth = logical.count("/") + 1 if logical else 0
    return "/".join(filter(None, [logical, *real.split("/")[depth:]]))


class Tree:
    """Listeners learn of each group that comes, goes or has a file changed. Without `follow`, it is a snapshot."""

    def __init__(self, hierarchy: Hierarchy, config: Config, follow: bool = True) -> None:
        self.hierarchy, self.bases = hierarchy, config.bases
        self.parents = sorted({*map(hierarchy.real, (*config.watch, *config.policies)), *config.bases})
        self._paths = {"", *(path for parent in self.parents for path in paths.lineage(parent))}
        self.inotify = linux.Inotify() if follow else None
        self._capacity = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS
        self.groups: dict[str, Group] = {}
        self._watches: dict[int, Group] = {}
        self.unwatched: set[str] = set()
        self.overflows = 0
        self.on_add: list[Callable[[Group], None]] = []
        self.on_remove: list[Callable[[Group], None]] = []
        self.on_change: list[Callable[[Group, str], None]] = []

    def folder(self, group: Group) -> str:
        return self.hierarchy.folder(group.real)

    def _inode(self, real: str) -> int:
        try:
            return os.stat(self.hierarchy.folder(real)).st_ino
        except FileNotFoundError:
            return 0

    def alive(self, group: Group) -> bool:
        """False also where a new group has taken its name."""
        return not group.gone and self._inode(group.real) == group.inode

    def nearest(self, real: str) -> Group:
        """The group itself, or the nearest known one above it."""
        return next(self.groups[path] for path in [*reversed(paths.lineage(real)), ""] if path in self.groups)

    def rescan(self) -> None:
        self.unwatched.clear()
        if self.groups:
            self.scan(self.groups[""], deep=True)
        else:
            self._add(None, "")

    def scan(self, group: Group, deep: bool = False) -> None:
        """Bring a group's children up to date."""
        try:
            linked = os.stat(self.folder(group)).st_nlink > 2
            found = {e.name: e.inode() for e in os.scandir(self.folder(group)) if e.is_dir()} if linked else {}
        except FileNotFoundError:
            found = {}
        for name, child in list(group.children.items()):
            if found.get(name) != child.inode:
                self._remove(child)
            elif deep:
                self.read_limit(child)
                self._changed(child, "")
                self.scan(child, deep)
        for name in found.keys() - group.children.keys():
            self._add(group, name)

    def read_limit(self, group: Group) -> None:
        limit = usage.memory_limit(self.hierarchy, group.real)
        if limit or self.alive(group):
            group.limit = limit

    def _add(self, parent: Group | None, name: str) -> None:
        real = f"{parent.real}/{name}" if parent and parent.real else name
        inside = bool(parent and parent.inside) or real in self.parents
        if not inside and real not in self._paths:
            return
        holder = parent.holder if parent else None
        crowded = self.inotify and len(self.groups) >= self._capacity
        deep = real.count("/") >= MAX_DEPTH or len(os.fsencode(real)) > MAX_BYTES
        # Any user may take a snapshot, and an owner's umask may close a group to them.
        closed = not self.inotify and not os.access(self.hierarchy.folder(real), os.R_OK | os.X_OK)
        if crowded or deep or closed or (holder and holder.held >= MAX_PER_JOB):
            self.unwatched.add((holder or parent or self.groups[""]).real)
            return
        group = Group(real, display_name(self.hierarchy, real), parent, self._inode(real), inside, holder=holder)
        if holder:
            holder.held += 1
        elif parent and parent.real in self.bases and "@" in name:
            group.holder = group
        self._follow(group)
        self.read_limit(group)
        self.groups[real] = group
        if parent:
            parent.children[name] = group
        for listener in self.on_add:
            listener(group)
        if group.inode:
            self.scan(group)
        else:
            # It came and went unseen. Its name may still explain a kill.
            self._remove(group)

    def _follow(self, group: Group) -> None:
        try:
            if self.inotify and group.inode:
                group.watch = self.inotify.add(self.folder(group))
                self._watches[group.watch] = group
        except FileNotFoundError:
            pass
        except OSError:
            self.unwatched.add(group.real)

    def _remove(self, group: Group) -> None:
        for child in list(group.children.values()):
            self._remove(child)
        group.gone = True
        del self.groups[group.real]
        self.unwatched.discard(group.real)
        if group.parent:
            del group.parent.children[group.real.rpartition("/")[2]]
        if group.holder and group.holder is not group:
            group.holder.held -= 1
        # A renamed v1 group keeps its watch, and may already be known under its new name.
        if self.inotify and group.watch is not None and self._watches.get(group.watch) is group:
            del self._watches[group.watch]
            self.inotify.remove(group.watch)
        for listener in self.on_remove:
            listener(group)

    def _changed(self, group: Group, file: str) -> None:
        """An empty `file` means that any may have changed."""
        for listener in self.on_change:
            listener(group, file)

    def update(self) -> None:
        """Take in one batch of the kernel's events."""
        for watch, mask, name in self.inotify.events() if self.inotify else ():
            group = self._watches.get(watch)
            if mask & linux.OVERFLOW:
                self.overflows += 1
                self.rescan()
            elif group and name and mask & linux.IS_FOLDER:
                child = group.children.get(name)
                if child and not self.alive(child):
                    self._remove(child)
                if name not in group.children and mask & (linux.CREATE | linux.MOVED_TO):
                    self._add(group, name)
            elif group and name:
                if name in LIMIT_FILES:
                    self.read_limit(group)
                self._changed(group, name)

    def close(self) -> None:
        if self.inotify:
            os.close(self.inotify.descriptor)
