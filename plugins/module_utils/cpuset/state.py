"""Reading the ledger and the machine."""

from __future__ import annotations

import functools
import os

from .. import cpulist, kernel, storage, topology
from ..cgroup import paths, record
from ..cgroup.hierarchy import Hierarchy
from ..errors import PaddockError
from ..task import leases
from . import ledger as ledgers
from .ledger import Ledger, Reservation
from .placement import Ids, Want
from .pools import Machine


@functools.lru_cache(maxsize=1)
def _topology(_online: Ids) -> list[topology.Cpu]:
    return topology.read()


def ids(hierarchy: Hierarchy, real: str, file: str) -> Ids:
    return cpulist.parse(kernel.read(f"{hierarchy.folder(real, 'cpuset')}/cpuset.{file}") or "")


def machine(hierarchy: Hierarchy, parent: str) -> Machine:
    if "cpuset" not in hierarchy.mounts:
        raise PaddockError("The cpuset controller is not available. Enable it on the kernel's command line.")
    online = topology.online_cpus()
    allowed = {"cpus": online, "mems": topology.memory_nodes()}
    above = paths.lineage(parent)[:-1]
    groups = record.load().groups if above else {}
    for key in allowed:
        file = f"{key}.effective" if hierarchy.unified else key
        # The root does not list the CPUs of a partition.
        allowed[key] &= (ids(hierarchy, "", file) | ids(hierarchy, hierarchy.real(parent), file)) or allowed[key]
        for path in above:
            if path in groups and key in groups[path].settings:
                allowed[key] = allowed[key] & cpulist.parse(groups[path].settings[key]) or allowed[key]
    return Machine([cpu for cpu in _topology(online) if cpu.id in allowed["cpus"]], allowed["mems"])


def children(hierarchy: Hierarchy, real: str) -> list[str]:
    """The real paths of a cpuset's children."""
    try:
        return [f"{real}/{entry.name}" for entry in os.scandir(hierarchy.folder(real, "cpuset")) if entry.is_dir()]
    except FileNotFoundError:
        return []


def reserved_groups(hierarchy: Hierarchy, ledger: Ledger) -> dict[str, str]:
    """The real path of each group that the kernel has under `reserved`, by name."""
    return {
        hierarchy.logical(real).removeprefix(f"{ledger.reserved}/"): real
        for real in children(hierarchy, hierarchy.real(ledger.reserved))
    }


def adopt(hierarchy: Hierarchy, ledger: Ledger) -> dict[str, Reservation]:
    """The reservations that the ledger lacks, as the kernel and the tasks' leases still show them."""
    found = {name: (ids(hierarchy, real, "cpus"), 0) for name, real in reserved_groups(hierarchy, ledger).items()}
    found.update({each.name: (cpulist.parse(each.cpus), each.uid) for each in leases.read_all() if each.cpus})
    # The group of a released reservation may still be there, on the shared pool.
    others = set(children(hierarchy, hierarchy.real(ledger.parent))) - {hierarchy.real(ledger.reserved)}
    shared = {ids(hierarchy, real, "cpus") for real in others}
    taken, adopted = ledger.taken, {}
    for name, (cpus, uid) in sorted(found.items()):
        if (
            cpus
            and cpus not in shared
            and name not in ledger.reservations
            and taken.isdisjoint(cpus)
            and "/" not in name
        ):
            adopted[name], taken = Reservation(Want(cpus=cpulist.render(cpus)), cpus, uid=uid), taken | cpus
    return adopted


def with_runtime(hierarchy: Hierarchy, declared: Ledger) -> Ledger:
    """Add the reservations that were made at run time, less those of holders and tasks that have ended."""
    try:
        held = ledgers.load_runtime()
    except storage.Damaged:
        held = adopt(hierarchy, declared)
    live = {
        name: each
        for name, each in held.items()
        if (leases.exists(name) if leases.is_task(name) else not each.holder or leases.alive(each.holder))
    }
    return declared._replace(reservations={**live, **declared.reservations})


def load(hierarchy: Hierarchy) -> Ledger | None:
    declared = ledgers.load_declared()
    return declared and with_runtime(hierarchy, declared)
