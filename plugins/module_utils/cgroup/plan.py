"""The writes that take the kernel from what it shows to what is declared. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import cpulist
from . import controls, cpusets, paths
from .abilities import Abilities
from .controls import Control
from .declaration import Intent

ROOT_OWNED = (0, 0)


class Write(NamedTuple):
    """One change of one control file. `group` is the logical path, and `file` the absolute one."""

    group: str
    setting: str
    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Seen:
    """The kernel's side. `texts` and `owners` are by absolute path; `ids` is cpusets.read() of cpus and mems."""

    missing: Collection[str] = ()
    texts: Mapping[str, str] = field(default_factory=dict)
    owners: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    ids: Mapping[str, Mapping[str, cpusets.Ids]] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """Folders to make, parents first; writes, in order; and (group, path, old, new) for each change of owner."""

    folders: list[str]
    writes: list[Write]
    owners: list[tuple[str, str, tuple[int, int], tuple[int, int]]]

    def __bool__(self) -> bool:
        return bool(self.folders or self.writes or self.owners)


def wanted(host: Abilities, intent: Intent) -> dict[str, dict[str, Control]]:
    """Each group's controls that are in scope, by absolute path."""
    hierarchy, groups, result = host.hierarchy, intent.record.groups, {}
    for path, scope in intent.scope.items():
        given = groups[path].settings if path in groups else {}
        if host.pool_of(path):
            scope -= {"cpus", "mems"}
        if not hierarchy.unified and "memory_max" in scope:
            scope |= {"swap_max"}
        if not hierarchy.unified and "cpu_max" in given:
            # v2 applies the smallest quota above. v1 refuses a larger one.
            above = (groups[each].settings for each in paths.lineage(path) if each in groups)
            given = {**given, "cpu_max": min(each["cpu_max"] for each in above if "cpu_max" in each)}
        real = hierarchy.real(path)
        result[path] = {
            f"{hierarchy.folder(real, control.controller)}/{control.file}": control
            for control in (controls.v2 if hierarchy.unified else controls.v1)(given, host.disks)
            if control.setting in scope and control.setting not in host.lacks
        }
    return result


def delegated(host: Abilities, path: str) -> list[str]:
    """What an owner gets: the folders and the files that move processes, never those with limits."""
    hierarchy = host.hierarchy
    if hierarchy.slices:
        return []
    names = (
        "cgroup.procs",
        *(("cgroup.threads", "cgroup.subtree_control") if hierarchy.unified else ("tasks",)),
    )
    folders = hierarchy.folders(hierarchy.real(path))
    return [*folders, *(f"{folder}/{name}" for folder in folders for name in names)]


def plan(host: Abilities, intent: Intent, files: Mapping[str, Mapping[str, Control]], seen: Seen) -> Plan:
    changes, owners = [], []
    for path in sorted(files):
        for file, control in files[path].items():
            old = seen.texts.get(file, control.default)
            # The kernel will not empty the list of a populated v2 cpuset, so it gets every id instead.
            unrestricted = not control.wanted and old == host.spare.get(control.setting)
            if old != control.wanted and not unrestricted:
                new = control.wanted or host.spare.get(control.setting, "")
                changes.append(Write(path, control.setting, file, old, new))
        owner = intent.record.groups[path].settings.get("owner") if "owner" in intent.scope[path] else None
        if owner or (seen.owners and "owner" in intent.scope[path]):
            ids = (owner["uid"], owner["gid"]) if owner else ROOT_OWNED
            had = ((file, seen.owners.get(file, ROOT_OWNED)) for file in delegated(host, path))
            owners += [(path, file, old_ids, ids) for file, old_ids in had if old_ids != ids]
    return Plan(sorted(seen.missing), _v1_ids(host, intent, seen) + _in_order(changes, seen), owners)


def _amount(text: str) -> float:
    first = text.partition(" ")[0]
    return int(first) if first.isdecimal() else float("inf")


def _in_order(changes: list[Write], seen: Seen) -> list[Write]:
    """Loosen from the top down, then tighten from the bottom up.

    v1 demands it of quotas. It also demands limit <= memsw, so memsw is loosened first and tightened last.
    """
    first, changes = [], list(changes)
    for period in [write for write in changes if write.file.endswith("cfs_period_us")]:
        # A new period changes what the quota means, so the quota is lifted meanwhile.
        file = period.file.replace("cfs_period_us", "cfs_quota_us")
        quota = next((write for write in changes if write.file == file), None)
        old = seen.texts.get(file, "-1")
        first += [period._replace(file=file, old=old, new="-1"), period]
        changes = [write for write in changes if write not in (period, quota)]
        changes.append(period._replace(file=file, old="-1", new=quota.new if quota else old))
    changes.sort(key=lambda write: (write.group, write.setting != "swap_max"))
    looser = [write for write in changes if _amount(write.new) >= _amount(write.old)]
    return first + looser + [write for write in reversed(changes) if _amount(write.new) < _amount(write.old)]


def _v1_ids(host: Abilities, intent: Intent, seen: Seen) -> list[Write]:
    hierarchy, groups, writes = host.hierarchy, intent.record.groups, []
    reals = {path: hierarchy.real(path) for path in intent.scope}
    for key, current in seen.ids.items():
        pinned: dict[str, cpusets.Ids | None] = {}
        for path, real in reals.items():
            if key in intent.scope[path] and not host.pool_of(path):
                given = groups[path].settings.get(key)
                pinned[real] = cpulist.parse(given) if given else None
            elif not current.get(real):
                pinned[real] = None
        for real, old, new in cpusets.steps(current, cpusets.retarget(current, pinned)):
            file = f"{hierarchy.folder(real, 'cpuset')}/cpuset.{key}"
            writes.append(Write(hierarchy.logical(real), key, file, cpulist.render(old), cpulist.render(new)))
    return writes
