"""Read the state, plan, apply and read back: the whole of the `cpuset` module."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Iterator, Mapping
from typing import Any

from .. import bundle, cpulist, files, storage, systemd
from ..cgroup import converge as cgroups
from ..cgroup import hierarchy as hierarchies
from ..cgroup import members, paths, record, services
from ..cgroup.declaration import Request as Groups
from ..cgroup.hierarchy import Hierarchy
from ..errors import PaddockError
from ..files import File
from ..outcome import Outcome, transaction
from ..task import service
from . import declaration, reservations, state, v1, v2, view
from . import ledger as ledgers
from .declaration import Request
from .ledger import Ledger

DEFAULT_PARENT = "batch"
DROP_IN = "paddock-cpuset.conf"


def _locked(outcome: Outcome) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if outcome.check else storage.lock(record.LOCK)


def _stored(hierarchy: Hierarchy, request: Request, outcome: Outcome) -> Ledger | None:
    """A damaged ledger is rebuilt from a whole declaration, around the CPUs that the kernel still shows."""
    try:
        return state.load(hierarchy)
    except storage.Damaged:
        if not request.purge:
            raise
    outcome.warnings.append(f"{ledgers.DECLARED} is damaged and is rebuilt.")
    blank = Ledger(request.parent or DEFAULT_PARENT)
    shown = state.adopt(hierarchy, blank)
    found = {name: each._replace(declared=True) for name, each in shown.items() if name in request.reservations}
    return state.with_runtime(hierarchy, blank._replace(reservations=found))


def _plan(hierarchy: Hierarchy, old: Ledger | None, request: Request) -> Ledger:
    old = old or Ledger(request.parent or DEFAULT_PARENT)
    if request.parent not in (None, old.parent):
        raise PaddockError(f"parent: this host's cpusets are under {old.parent}. Remove those first: a host has one.")
    new = declaration.resolve(old, request, state.machine(hierarchy, old.parent).cpus)
    groups = record.load()
    for path, group in groups.groups.items():
        if paths.within(path, new.reserved):
            raise PaddockError(f"{path}: cpusets need {new.reserved} for themselves. Remove the group.")
        if paths.within(path, new.parent) and (owned := group.settings.keys() & {"cpus", "mems"}):
            raise PaddockError(f"{path}: {min(owned)}: cpusets decide it under {new.parent}. Drop the setting first.")
    for unit in new.services.keys() & groups.services.keys():
        raise PaddockError(f"services: {unit} is in the group {groups.services[unit]} too. Drop it from one.")
    if new.services and not hierarchy.systemd:
        raise PaddockError("services: systemd does not run here. Drop the setting.")
    if new.confine and hierarchy.unified and not hierarchy.systemd:
        raise PaddockError("system: confine: on cgroup v2 it needs systemd. Drop the setting.")
    if new.partition and "/" in new.parent:
        raise PaddockError(f"system: partition: it needs a top-level parent, which {new.parent} is not.")
    return new if new.parent in groups.groups else new._replace(made=(new.parent, f"{new.parent}/shared"))


def _drop_ins(hierarchy: Hierarchy, homes: Mapping[str, str]) -> Iterator[File]:
    wanted = {f"{systemd.UNITS}/{unit}.d/{DROP_IN}": home for unit, home in homes.items()}
    for path in sorted({*wanted, *glob.glob(f"{systemd.UNITS}/*.d/{DROP_IN}")}):
        yield File.text(path, services.placement(hierarchy, wanted[path]) if path in wanted else None)


def _restart_pending(hierarchy: Hierarchy, old: Ledger | None, new: Ledger) -> list[str]:
    homes = new.services
    running = services.locate(hierarchy, {*homes, *(old.services if old else ())}) if hierarchy.systemd else {}
    return sorted(
        unit
        for unit, group in running.items()
        if (not paths.within(group, homes[unit]) if unit in homes else paths.within(group, new.reserved))
    )


def _held_back(hierarchy: Hierarchy, new: Ledger, outcome: Outcome) -> Ledger:
    """Confining the system would also squeeze the services, and their jobs, that have yet to move out of it."""
    groups = record.load()
    running = services.locate(hierarchy, {*groups.services, *new.services}) if hierarchy.systemd else {}
    outside = sorted(unit for unit, group in running.items() if group.partition("/")[0] not in groups.groups)
    if not outside:
        return new
    outcome.warnings.append(
        f"System services are not confined yet: {', '.join(outside)} would be confined with them. "
        "A run after their restart finishes it."
    )
    return new._replace(confine=False, partition=False)


def _summary(ledger: Ledger | None) -> dict[str, str]:
    return {name: cpulist.render(each.cpus) for name, each in ledger.holdings.items()} if ledger else {}


def converge(request: Request, version: str, outcome: Outcome) -> dict[str, Any]:
    hierarchy = hierarchies.detect()
    with _locked(outcome):
        made = _plan(hierarchy, _stored(hierarchy, request, Outcome()), request).made
    bundle.claim(service.AGENT.name, version, outcome)
    if made and made[0] not in record.load().groups:
        cgroups.converge({path: {} for path in made}, Groups(whole=False), version, outcome)
    with _locked(outcome), transaction() as undo:
        old = _stored(hierarchy, request, outcome)
        new = _plan(hierarchy, old, request)._replace(made=made)
        pending = _restart_pending(hierarchy, old, new)
        outcome.warnings += services.unknown(new.services.keys() - (old.services if old else ()))
        if new.confine and not (old and old.confine):
            new = _held_back(hierarchy, new, outcome)
        if _summary(old) != _summary(new):
            outcome.change(f"cpuset {new.parent}", _summary(old), _summary(new))
        if not outcome.check:
            undo.callback(lambda: reservations.restore(hierarchy, old) if old else _lift(hierarchy, new, Outcome()))
        stored = [ledgers.declared_file(new), reservations.pools_file(hierarchy, new), ledgers.runtime_file(new)]
        files.converge(stored, outcome, undo)
        reservations.enforce(hierarchy, new, outcome)
        systemd.converge_units(_drop_ins(hierarchy, new.services), outcome, undo)
    service.converge(version, outcome)
    described = view.summarise(new, state.machine(hierarchy, new.parent))
    return {
        **{key: described[key] for key in ("parent", "system", "shared", "reservations")},
        "restart_pending": pending,
        **({"planned": reservations.declared_pools(hierarchy, new)} if outcome.check and outcome.changed else {}),
    }


def _lift(hierarchy: Hierarchy, ledger: Ledger, outcome: Outcome) -> None:
    leftovers = v2.lift(hierarchy, ledger, outcome) if hierarchy.unified else []
    if not hierarchy.unified:
        v1.lift(hierarchy, ledger, outcome)
    systemd.converge_units([*leftovers, *_drop_ins(hierarchy, {})], outcome)


def remove(parent: str | None, force: bool, version: str, outcome: Outcome) -> dict[str, Any]:
    """Turn cpusets off. Every process goes on, on all CPUs."""
    hierarchy = hierarchies.detect()
    with _locked(outcome):
        old = _stored(hierarchy, Request(parent, purge=True), outcome)
        if not old or parent not in (None, old.parent):
            return {}
        if (held := old.only(declared=False)) and not force:
            raise PaddockError(f"{', '.join(sorted(held))}: reserved at run time. Wait for the release, or set force.")
        groups = record.load().groups
        below = {path: group.settings for path, group in groups.items() if paths.within(path, old.parent)}
        # The groups that were made for the pools go with them, unless a declaration has put them to use since.
        ours = bool(old.made) and below == {path: {} for path in old.made}
        if ours and groups.keys() - set(paths.lineage(old.made[-1])):
            bundle.claim(service.AGENT.name, version, outcome)
        _lift(hierarchy, old, outcome)
        files.converge(map(File, (ledgers.RUNTIME, record.POOLS, ledgers.DECLARED)), outcome)
    folders = hierarchy.folders(hierarchy.real(old.parent))
    if ours and not outcome.check and not members.pids(*folders):
        with service.alongside(version, outcome) as units:
            cgroups.converge({old.parent: {}}, Groups(absent=True), version, outcome, more_units=units)
    elif os.path.isdir(hierarchy.folder(hierarchy.real(old.reserved))) and not outcome.check:
        outcome.warnings.append(f"{old.reserved} stays, with no limit, for the services that still run in it.")
    return {"planned": {}} if outcome.check else {}
