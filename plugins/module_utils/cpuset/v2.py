"""Putting the pools in force on cgroup v2.

A task with exclusive cores stays in its parent's subtree, which keeps it under that parent's limits. So the groups
above it get its CPUs too, and their other children are held to the shared pool in their stead.
"""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import re
from collections.abc import Callable, Iterable, Mapping

from .. import cpulist, files, kernel, storage, systemd, topology
from ..cgroup import members, paths, slices, tree
from ..cgroup.hierarchy import ROOT, Hierarchy
from ..errors import PaddockError
from ..files import File
from ..outcome import Outcome
from ..task import leases
from . import state
from .ledger import FORMAT, Ledger
from .pools import Pool, Pools, union

MARKS = f"{storage.RUNTIME}/cpuset-groups.json"
CONTROL = "/run/systemd/system.control"
SYSTEM_GROUPS = ("init.scope", "system.slice", "user.slice")
# No list at all: the group inherits.
UNSET = Pool(frozenset(), frozenset())


def spread_down(
    top: str, pools: Pools, pins: Mapping[str, Pool], children: Callable[[str], Iterable[str]]
) -> dict[str, Pool]:
    """The lists of the parent `top` and of the groups below it, given those of the `pins`."""
    above: dict[str, list[Pool]] = {top: []}
    for real, pool in pins.items():
        for each in paths.lineage(real)[top.count("/") : -1]:
            above.setdefault(each, []).append(pool)
    targets = {child: pools.shared for real in above for child in children(real)}
    targets.update({real: union([pools.shared, *below]) for real, below in above.items()})
    return {**targets, **pins, top: pools.parent}


def _told(unit: str, key: str) -> frozenset[int]:
    """What systemd would write at its next reload, read from the drop-in that set-property left."""
    name = slices.PROPERTIES[key]
    lines = re.findall(rf"(?m)^{name}=(.*)$", kernel.read(f"{CONTROL}/{unit}.d/50-{name}.conf") or "")
    return cpulist.parse(lines[-1:])


def _tell_systemd(targets: Mapping[str, Pool], outcome: Outcome) -> bool:
    """Only slices need it: systemd cannot empty the list of a populated group, and others end when empty."""
    calls = []
    for real, pool in targets.items():
        unit = real.rpartition("/")[2].removeprefix("_")
        stale = [key for key in Pool._fields if unit.endswith(".slice") and _told(unit, key) != getattr(pool, key)]
        if assignments := [f"{slices.PROPERTIES[key]}={cpulist.render(getattr(pool, key))}" for key in stale]:
            outcome.change(unit, "", "\n".join(assignments))
            calls.append(["set-property", "--runtime", "--", unit, *assignments])
    if calls and not outcome.check:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda call: systemd.systemctl(*call), calls))
    return bool(calls)


def _write(hierarchy: Hierarchy, targets: Mapping[str, Pool], outcome: Outcome) -> None:
    for key, kind in (("mems", "node"), ("cpus", "cpu")):
        # The kernel will not empty the list of a populated group, so that one gets every id instead.
        every = cpulist.parse(kernel.read(f"{topology.SYSTEM}/{kind}/possible") or "0")
        lists = {real: (state.ids(hierarchy, real, key), getattr(pool, key)) for real, pool in targets.items()}
        narrow = [(real, old, new & (old or every)) for real, (old, new) in sorted(lists.items(), reverse=True)]
        narrow = [(real, old, new) for real, old, new in narrow if new and new != old]
        now = {real: new for real, _old, new in narrow}
        widen = [(real, now.get(real, old), new) for real, (old, new) in sorted(lists.items())]
        for real, old, new in narrow + widen:
            if old != new and (new or old != every) and os.path.isdir(f"{ROOT}/{real}"):
                outcome.change(f"{ROOT}/{real}/cpuset.{key}", cpulist.render(old), cpulist.render(new))
                if not outcome.check:
                    _put(real, key, new, every)


def _put(real: str, key: str, ids: frozenset[int], every: frozenset[int]) -> None:
    try:
        tree.enable(real, ["cpuset"])
        kernel.write(f"{ROOT}/{real}/cpuset.{key}", cpulist.render(ids))
    except kernel.Rejected as error:
        if error.errno == errno.ENOSPC and not ids:
            _put(real, key, every, every)
        elif os.path.isdir(f"{ROOT}/{real}"):
            raise


def _marked() -> set[str]:
    try:
        return set(storage.load(MARKS, FORMAT).get("groups", ()))
    except storage.Damaged:
        return set()


def widened() -> bool:
    """Whether some group has a task's exclusive CPUs, which a new child of it would inherit."""
    return any(leases.is_task(real.rpartition("/")[2]) for real in _marked())


def _mark(reals: Iterable[str], outcome: Outcome) -> None:
    groups = sorted(reals)
    text = storage.dump({"groups": groups}, FORMAT) if groups else None
    files.converge([File.text(MARKS, text)], Outcome(outcome.check))


def _apply(hierarchy: Hierarchy, targets: Mapping[str, Pool], outcome: Outcome) -> None:
    """Groups that had a list from an earlier call, and need none now, inherit again."""
    former = {real for real in _marked() - targets.keys() if os.path.isdir(f"{ROOT}/{real}")}
    _mark({*former, *targets}, outcome)
    # The former go last: until their parents have narrowed, their own lists keep them off reserved CPUs.
    _write(hierarchy, targets, outcome)
    everything = {**dict.fromkeys(former, UNSET), **targets}
    told = hierarchy.slices and _tell_systemd(everything, outcome)
    if (told or former) and not outcome.check:
        _write(hierarchy, everything, outcome)
    _mark(targets, outcome)


def _make(hierarchy: Hierarchy, groups: Iterable[str], outcome: Outcome) -> None:
    missing = [path for path in groups if not os.path.isdir(hierarchy.folder(hierarchy.real(path)))]
    for path in missing:
        outcome.change(hierarchy.folder(hierarchy.real(path)), "absent", "present")
        if not outcome.check and not hierarchy.slices:
            storage.make_folders(hierarchy.folder(hierarchy.real(path)))
    if not outcome.check and hierarchy.slices:
        slices.start(missing)


def _remove_if_empty(hierarchy: Hierarchy, real: str, outcome: Outcome) -> bool:
    folder = hierarchy.folder(real)
    if os.path.isdir(folder) and not members.pids(folder):
        outcome.change(folder, "present", "absent")
        if not outcome.check:
            if hierarchy.slices and real.endswith(".slice"):
                slices.stop([hierarchy.logical(real)])
            members.remove([folder])
    return not members.pids(folder)


def _partition(top: str, wanted: bool, outcome: Outcome) -> None:
    """A partition keeps everything outside the parent off its CPUs. Hotplug may leave one invalid."""
    file, kind = f"{ROOT}/{top}/cpuset.cpus.partition", "root" if wanted else "member"
    if (shown := kernel.read(file)) in (None, kind):
        return
    outcome.change(file, shown, kind)
    if not outcome.check:
        with contextlib.suppress(kernel.Rejected):
            kernel.write(file, "member")
            kernel.write(file, kind)
        if (shown := kernel.read(file)) != kind:
            outcome.warnings.append(f"The kernel does not make {top} a partition: it shows {shown!r}.")


def enforce(hierarchy: Hierarchy, ledger: Ledger, pools: Pools, outcome: Outcome) -> None:
    top, reserved = hierarchy.real(ledger.parent), hierarchy.real(ledger.reserved)
    tasks = [lease for lease in leases.read_all() if lease.reservation and paths.within(lease.real, top)]
    named = {name: f"{ledger.reserved}/{name}" for name in ledger.reservations if not leases.is_task(name)}
    pins = {hierarchy.real(path): pools.of(name) for name, path in named.items()}
    # A service cannot leave its slice, so a released reservation shares until it is empty.
    for real in set(state.children(hierarchy, reserved)) - pins.keys():
        if not _remove_if_empty(hierarchy, real, outcome):
            pins[real] = pools.shared
    own = {reserved: union(list(pins.values()))} if pins else {}
    if not pins:
        _remove_if_empty(hierarchy, reserved, outcome)
    pins.update({lease.real: pools.of(lease.reservation or "") for lease in tasks})
    _make(hierarchy, [ledger.parent, *named.values()], outcome)
    targets = {**spread_down(top, pools, pins, lambda real: state.children(hierarchy, real)), **own}
    if ledger.confine and pools.system:
        present = (real for real in SYSTEM_GROUPS if os.path.isdir(f"{ROOT}/{real}"))
        targets.update(dict.fromkeys(present, UNSET._replace(cpus=pools.system)))
    if not (partition := ledger.partition and bool(pools.system)):
        _partition(top, False, outcome)
    _apply(hierarchy, targets, outcome)
    _partition(top, partition, outcome)
    for real, pool in () if outcome.check else {**targets, **pins}.items():
        shown = state.ids(hierarchy, real, "cpus.effective")
        if shown and not shown <= pool.cpus and pool.cpus <= topology.online_cpus():
            raise PaddockError(f"{real} runs on CPUs {cpulist.render(shown)}, not on {cpulist.render(pool.cpus)}.")


def lift(hierarchy: Hierarchy, ledger: Ledger, outcome: Outcome) -> list[File]:
    """Give every group all CPUs again. Return the removal of the drop-ins that set-property left."""
    _partition(hierarchy.real(ledger.parent), False, outcome)
    _remove_if_empty(hierarchy, hierarchy.real(ledger.reserved), outcome)
    _apply(hierarchy, {}, outcome)
    stem = paths.slice_name(ledger.parent).removesuffix(".slice")
    units = [f"{stem}.slice", f"{stem}-*.slice", *SYSTEM_GROUPS]
    left = (path for unit in units for path in glob.glob(f"{CONTROL}/{unit}.d/50-Allowed*.conf"))
    return [File(path) for path in left if f"/{stem}" in path or (kernel.read(path) or "").endswith("=")]
