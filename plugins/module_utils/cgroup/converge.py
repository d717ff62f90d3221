"""Read the state, plan, apply and read back: the whole of the `cgroup` module."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from .. import bundle, files, storage, systemd, values
from ..errors import PaddockError
from ..outcome import Outcome, transaction
from . import abilities, declaration, guards, members, paths, plan, record, services, slices, tree
from . import hierarchy as hierarchies
from .abilities import Abilities
from .declaration import CONDOR, Intent, Request
from .hierarchy import Hierarchy
from .record import Record


def converge(
    given: object,
    request: Request,
    version: str,
    outcome: Outcome,
    built_in: bool = False,
    more_units: Callable[[Record], list[files.File]] = lambda new: [],
) -> dict[str, Any]:
    """Bring about `given`, a mapping of paths to settings as the user wrote them.

    `more_units` gives further unit files for the next record, which then share the one reload.
    """
    hierarchy = hierarchies.detect()
    with contextlib.nullcontext() if outcome.check else storage.lock(record.LOCK):
        old = record.salvage(outcome.warnings) if request.whole and not request.absent else record.load()
        old = replace(old, memory=declaration.steady_memory(old.memory, values.host_memory()))
        groups = declaration.parse(given, old.memory, built_in)
        if built_in and not hierarchy.systemd and groups["batch/condor"].get("services") == [CONDOR]:
            del groups["batch/condor"]["services"]
        request = replace(request, groups=groups)
        lineages = {each for path in groups for each in paths.lineage(path)}
        existing = {path for path in lineages - old.groups.keys() if _exists(hierarchy, path, any)}
        intent = _with_missing(hierarchy, declaration.resolve(old, request, existing))
        host = abilities.probe(hierarchy, intent, record.pools())
        intent = _validated(host, intent, outcome)
        placed = {*old.services, *old.released, *intent.record.services}
        running = services.locate(hierarchy, placed) if hierarchy.systemd else {}
        outcome.warnings += services.unknown(intent.record.services.keys() - {*old.services, *running, CONDOR})
        if not request.force:
            intent = guards.protect_processes(hierarchy, old, guards.protect_memory(hierarchy, intent), running)
        intent = _with_released(old, intent, running)
        steps, units = _plan(host, intent), _units(host, old, intent)
        if intent.record.groups:
            bundle.claim("cgroups", version, outcome)
        _carry_out(host, old, intent, steps, units + more_units(intent.record), request.force, outcome)
    planned = {"planned": asdict(intent.record)} if outcome.check and outcome.changed else {}
    return {**_report(hierarchy, intent.record, request, running, outcome), **planned}


def restore() -> list[str]:
    """Make the recorded groups that the kernel lacks. Return the settings that this host can no longer honour."""
    hierarchy = hierarchies.detect()
    with storage.lock(record.LOCK):
        stored = record.load()
        scope = {each: frozenset[str]() for path in stored.groups for each in paths.lineage(path)}
        intent = _with_missing(hierarchy, Intent(stored, scope))
        host = abilities.probe(hierarchy, intent, record.pools())
        found = list(abilities.problems(host, intent))
        for path, key, _reason in found:
            intent = _without(intent, path, key)
        tree.apply(hierarchy, _plan(host, intent), False, contextlib.ExitStack())
    return [f"{path}: {key}: {reason}." for path, key, reason in found]


def _exists(hierarchy: Hierarchy, path: str, quantifier: Any) -> bool:
    return quantifier(map(os.path.isdir, hierarchy.folders(hierarchy.real(path))))


def _with_missing(hierarchy: Hierarchy, intent: Intent) -> Intent:
    """A group that must be made gets all of its recorded settings, whatever the call named."""
    groups = intent.record.groups
    scope = {
        path: keys
        if path not in groups or keys.issuperset(groups[path].settings) or _exists(hierarchy, path, all)
        else keys.union(groups[path].settings)
        for path, keys in intent.scope.items()
    }
    return replace(intent, scope=scope)


def _without(intent: Intent, path: str, key: str) -> Intent:
    group = intent.record.groups[path]
    group = replace(group, settings={name: value for name, value in group.settings.items() if name != key})
    return replace(intent, record=replace(intent.record, groups={**intent.record.groups, path: group}))


def _validated(host: Abilities, intent: Intent, outcome: Outcome) -> Intent:
    for path, key, reason in abilities.problems(host, intent):
        if not (outcome.check and key == "owner"):
            raise PaddockError(f"{path}: {key}: {reason}.")
        # An earlier task of the same play may create the account.
        outcome.warnings.append(f"Could not validate {path}: {key}: {reason}.")
        intent = _without(intent, path, key)
    for parent in host.pools:
        if any(paths.within(parent, path) for path in intent.remove):
            problem = f"{parent}: the group is a cpuset parent. Remove its cpusets first."
            if not outcome.check:
                raise PaddockError(problem)
            # An earlier task of the same play may remove them.
            outcome.warnings.append(f"Could not validate {problem}")
    used = {key for group in intent.record.groups.values() for key in group.settings}
    if outcome.check and (unsure := sorted(host.unsure & used)):
        outcome.warnings.append(f"Could not validate that this kernel has {', '.join(unsure)}: no group shows it.")
    return intent


def _with_released(old: Record, intent: Intent, running: Mapping[str, str]) -> Intent:
    declared = intent.record.services
    released = {
        unit: home
        for unit, home in {**old.services, **old.released}.items()
        if paths.within(running.get(unit, ""), home) and declared.get(unit) != home and home not in intent.remove
    }
    return replace(intent, record=replace(intent.record, released=released))


def _plan(host: Abilities, intent: Intent) -> plan.Plan:
    wanted = plan.wanted(host, intent)
    return plan.plan(host, intent, wanted, tree.observe(host, intent, wanted))


def _units(host: Abilities, old: Record, intent: Intent) -> list[files.File]:
    hierarchy, new = host.hierarchy, intent.record
    units = list(services.drop_ins(hierarchy, old, new, {*intent.scope, *intent.remove}))
    if hierarchy.slices:
        units += slices.units(host, intent)
    if hierarchy.systemd:
        units += services.restore_unit(bool(new.groups) and not hierarchy.slices)
    return units


def _carry_out(
    host: Abilities,
    old: Record,
    intent: Intent,
    steps: plan.Plan,
    units: list[files.File],
    force: bool,
    outcome: Outcome,
) -> None:
    hierarchy, new = host.hierarchy, intent.record
    plain = [] if hierarchy.systemd else [_restore_job(new, outcome)]
    missing = set(steps.folders)
    fresh = [path for path in sorted(intent.scope) if missing.intersection(hierarchy.folders(hierarchy.real(path)))]
    _show(steps, fresh, intent, outcome)
    with transaction() as undo:
        if hierarchy.slices and not outcome.check:
            undo.callback(slices.stop, fresh)
        # Record a group before it is made and forget it after it is gone, so a killed run orphans nothing.
        both = replace(new, groups={**{path: old.groups[path] for path in intent.remove}, **new.groups})
        files.converge([*record.as_files(new if outcome.check else both), *plain], outcome, undo)
        reloaded = systemd.converge_units(units, outcome, undo)
        if not outcome.check and (steps or reloaded):
            if hierarchy.slices:
                slices.start(fresh)
            # systemd may have applied some of the plan by now, or undone what the kernel showed.
            tree.apply(hierarchy, _plan(host, intent) if reloaded else steps, force, undo)
            _read_back(host, intent)
    if intent.remove and not outcome.check:
        _remove(hierarchy, intent, force)
        files.converge(record.as_files(new), outcome)
    if not new.groups:
        if old.groups and hierarchy.systemd and not hierarchy.slices and not outcome.check:
            # Its file is gone, but it stays active. Only now may systemd clear out the hierarchies.
            systemd.systemctl("stop", services.RESTORE, check=False)
        bundle.release("cgroups", outcome)


def _restore_job(new: Record, outcome: Outcome) -> files.File:
    needed = any(group.persistent for group in new.groups.values())
    if needed and not os.path.isdir(os.path.dirname(services.CRON)):
        outcome.warnings.append("This host has neither systemd nor cron. Run `paddock cgroup restore` at boot.")
        needed = False
    return services.restore_job(needed)


def _read_back(host: Abilities, intent: Intent) -> None:
    for write in _plan(host, intent).writes:
        if write.group in intent.scope:
            raise PaddockError(f"{write.group}: {write.setting}: {write.file} shows {write.old}, not {write.new}.")


def _remove(hierarchy: Hierarchy, intent: Intent, force: bool) -> None:
    doomed = set(intent.remove)
    tops = [hierarchy.folders(hierarchy.real(path)) for path in doomed if paths.parent(path) not in doomed]
    for folders in tops if force else ():
        members.kill(folders)
    if hierarchy.slices:
        slices.stop(intent.remove)
    members.remove(folder for folders in tops for folder in folders)
    if not hierarchy.unified:
        # Paddock has no use for this hierarchy, but HTCondor repeats our path in it.
        members.remove(f"{hierarchies.ROOT}/devices/{hierarchy.real(path)}" for path in doomed)


def _show(steps: plan.Plan, fresh: list[str], intent: Intent, outcome: Outcome) -> None:
    before: dict[str, dict[str, str]] = {path: {"state": "absent"} for path in fresh}
    after: dict[str, dict[str, str]] = {path: {"state": "present"} for path in fresh}
    for write in steps.writes:
        name = f"{write.setting} ({os.path.basename(write.file)})"
        before.setdefault(write.group, {}).setdefault(name, write.old)
        after.setdefault(write.group, {})[name] = write.new
    for path, _file, old, new in steps.owners:
        before.setdefault(path, {})["owner"], after.setdefault(path, {})["owner"] = (
            f"uid {old[0]}",
            f"uid {new[0]}",
        )
    for path in intent.remove:
        before[path], after[path] = {"state": "present"}, {"state": "absent"}
    for path in sorted(after):
        outcome.change(f"cgroup {path}", before[path], after[path])


def _report(
    hierarchy: Hierarchy, new: Record, request: Request, running: Mapping[str, str], outcome: Outcome
) -> dict[str, Any]:
    pending = {
        path: f"memory_max {values.format_size(group.pending_memory)} waits for jobs that were promised more"
        for path, group in new.groups.items()
        if group.pending_memory
    }
    for path in new.groups if request.absent or request.purge else ():
        unwanted = request.absent and (request.purge or request.groups.keys() & paths.lineage(path))
        if (unwanted or path not in request.groups) and path in new.released.values():
            pending[path] = "its removal waits for a restart of the services in it"
    outcome.warnings += [f"{path}: {reason}. A later run finishes it." for path, reason in sorted(pending.items())]
    return {
        "mode": hierarchy.mode,
        "paths": {path: hierarchy.real(path) for path in request.groups},
        "restart_pending": services.waiting(hierarchy, new, running),
        "pending": pending,
    }
