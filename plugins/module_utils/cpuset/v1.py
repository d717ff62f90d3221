"""Putting the pools in force on cgroup v1."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterable, Mapping

from .. import cpulist, kernel
from ..cgroup import cpusets, members, paths, record, walk
from ..cgroup.hierarchy import Hierarchy
from ..outcome import Outcome
from ..task import leases
from . import state
from .ledger import Ledger
from .placement import Ids
from .pools import Pool, Pools, union

CONFINED = "paddock-system"
KERNEL_THREAD = 0x00200000


def steps(current: Mapping[str, Ids], pinned: Mapping[str, Ids | None]) -> list[tuple[str, Ids, Ids]]:
    """Writes that the kernel accepts. Groups give CPUs up before others get them."""
    final = {**cpusets.retarget(current, pinned), **{real: ids for real, ids in pinned.items() if ids is not None}}
    kept = {real: current.get(real, frozenset()) for real in final}
    kept = {real: (ids & final[real] or ids) if final[real] else final[real] for real, ids in kept.items()}
    for real in sorted(kept.keys() - {""}, reverse=True):
        kept[paths.parent(real)] |= kept[real]
    return cpusets.steps(current, kept) + cpusets.steps(kept, final)


def _make(folder: str, outcome: Outcome) -> None:
    if not os.path.isdir(folder):
        outcome.change(folder, "absent", "present")
        if not outcome.check:
            os.mkdir(folder)
            os.chmod(folder, 0o755)
            if folder.endswith("/reserved"):
                # A new reservation must not start as a copy of all the others.
                kernel.write(f"{folder}/cgroup.clone_children", 0)


def _write(hierarchy: Hierarchy, targets: Mapping[str, Pool | None], outcome: Outcome, tries: int = 5) -> None:
    """None stands for all that the group's parent has."""
    mount, tops = hierarchy.mounts["cpuset"], {real.partition("/")[0] for real in targets}
    for key in ("mems", "cpus"):
        current = cpusets.read(mount, tops, key)
        pinned = {real: pool and getattr(pool, key) for real, pool in targets.items() if real in current}
        for real, old, new in steps(current, pinned):
            file = f"{mount}/{real}/cpuset.{key}"
            outcome.change(file, cpulist.render(old), cpulist.render(new))
            try:
                if not outcome.check:
                    cpusets.write(file, cpulist.render(new))
            except kernel.Rejected as error:
                # HTCondor or an owner has made or removed a group since the tree was read.
                if tries and error.errno in (errno.EBUSY, errno.ENOENT, errno.ENODEV, errno.EACCES, errno.ENOSPC):
                    return _write(hierarchy, targets, outcome, tries - 1)
                raise
    return None


def _residents(folder: str) -> set[int]:
    """The group's own processes, without the kernel's threads and those that are ending."""
    pids = set(map(int, (kernel.read(f"{folder}/cgroup.procs") or "").split()))
    return {pid for pid in pids if (fields := leases.stat(pid)) and not int(fields[6]) & KERNEL_THREAD}


def _evacuate(folder: str, homes: Mapping[int, str] | str, outcome: Outcome) -> None:
    """Move a group's processes to one folder, or some of them each to its own. They may fork meanwhile."""
    moved: set[int] = set()
    while fresh := (_residents(folder) if isinstance(homes, str) else set(homes)) - moved:
        outcome.change(folder, f"{len(fresh)} processes", "moved")
        for pid in () if outcome.check else fresh:
            with contextlib.suppress(kernel.Rejected):
                kernel.write(f"{homes if isinstance(homes, str) else homes[pid]}/cgroup.procs", pid)
        moved |= fresh
        if outcome.check or len(moved) > 100000:
            break


def _dissolve(top: str, refuge: str, outcome: Outcome) -> None:
    """Remove a group and those below it. Their processes go on in `refuge`."""
    if os.path.isdir(top):
        for folder in walk.everything(top):
            _evacuate(folder, refuge, outcome)
        outcome.change(top, "present", "absent")
        if not outcome.check:
            members.remove([top])


def _send_home(hierarchy: Hierarchy, ledger: Ledger, reals: Iterable[str], outcome: Outcome) -> None:
    """Empty the groups that span pools. The kernel moves processes there when their own group loses its last CPU."""
    top = hierarchy.real(ledger.parent)
    for folder in (hierarchy.folder(real, "cpuset") for real in reals):
        homes = {}
        for pid in _residents(folder):
            own = hierarchy.group_of(pid) or ""
            lease = leases.read(own.rpartition("/")[2])
            if lease and lease.reservation and lease.real == own:
                own = hierarchy.real(f"{ledger.reserved}/{lease.reservation}")
            below = [real for real in paths.lineage(own) if real.startswith(f"{top}/") and real != f"{top}/reserved"]
            choices = (hierarchy.folder(real, "cpuset") for real in [*reversed(below), f"{top}/{leases.STRAYS}"])
            homes[pid] = next(filter(os.path.isdir, choices), folder)
        _evacuate(folder, homes, outcome)


def enforce(hierarchy: Hierarchy, ledger: Ledger, pools: Pools, outcome: Outcome) -> None:
    mount, top, reserved = hierarchy.mounts["cpuset"], hierarchy.real(ledger.parent), hierarchy.real(ledger.reserved)
    strays, groups = f"{top}/{leases.STRAYS}", record.load().groups
    reals = {name: hierarchy.real(f"{ledger.reserved}/{name}") for name in ledger.reservations}
    targets: dict[str, Pool | None] = {}
    for path in paths.lineage(ledger.parent)[:-1]:
        if path not in groups or not groups[path].settings.keys() & {"cpus", "mems"}:
            targets[hierarchy.real(path)] = None
    followers = [hierarchy.real(path) for path in groups if paths.within(path, ledger.parent)]
    targets.update(dict.fromkeys([*followers, *state.children(hierarchy, top), strays], pools.shared))
    targets.update({real: pools.of(name) for name, real in reals.items()})
    targets.update({top: pools.parent, reserved: union([pools.of(name) for name in reals])})
    if ledger.confine:
        targets[CONFINED] = Pool(pools.system or pools.shared.cpus, pools.shared.mems)
    for real in (strays, reserved, *reals.values(), *([CONFINED] if ledger.confine else [])):
        _make(f"{mount}/{real}", outcome)
    # A service is attached in every hierarchy. Other reservations exist only as cpusets.
    housed = sorted({hierarchy.real(path) for path in ledger.services.values()})
    for folder in (each for real in ([reserved, *housed] if housed else []) for each in hierarchy.folders(real)):
        _make(folder, outcome)
    if not state.ids(hierarchy, strays, "cpus") or not state.ids(hierarchy, strays, "mems"):
        _write(hierarchy, {strays: None}, outcome)
    for root in dict.fromkeys(hierarchy.mounts.values()):
        for folder in list(walk.subtree(f"{root}/{reserved}")):
            real = folder[len(root) + 1 :]
            orphan = paths.parent(real) == reserved and real not in reals.values()
            # Processes that linger leave only the cpuset. Their other groups go when they have ended.
            if orphan and (root == mount or not members.pids(folder)):
                _dissolve(folder, f"{root}/{strays if root == mount else top}", outcome)
    if not reals:
        _send_home(hierarchy, ledger, [reserved], outcome)
    _write(hierarchy, targets, outcome)
    _send_home(hierarchy, ledger, [top, reserved], outcome)
    if ledger.confine:
        _evacuate(mount, f"{mount}/{CONFINED}", outcome)
    else:
        _dissolve(f"{mount}/{CONFINED}", mount, outcome)


def lift(hierarchy: Hierarchy, ledger: Ledger, outcome: Outcome) -> None:
    """Give every group under the parent all CPUs again, and remove the pools' own groups."""
    mount, top = hierarchy.mounts["cpuset"], hierarchy.real(ledger.parent)
    for name in ("reserved", leases.STRAYS):
        for folder in hierarchy.folders(f"{top}/{name}"):
            _dissolve(folder, os.path.dirname(folder), outcome)
    _dissolve(f"{mount}/{CONFINED}", mount, outcome)
    _write(hierarchy, dict.fromkeys([top, *state.children(hierarchy, top)]), outcome)
