"""Keeping a converge from harming what runs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

from ..errors import PaddockError
from ..values import format_size
from . import members, paths, usage, walk
from .declaration import Intent
from .hierarchy import Hierarchy
from .record import Record


def _promised(hierarchy: Hierarchy, real: str, declared: set[str]) -> int:
    """The sum of the limits that schedulers gave to the jobs now running below a group."""
    total, top, job = 0, hierarchy.folder(real), None
    for folder in walk.subtree(top):
        each = real + folder[len(top) :]
        if each not in declared and not (job and paths.within(each, job)):
            limit = usage.memory_limit(hierarchy, each)
            if limit and members.pids(folder):
                total, job = total + limit, each
    return total


def _require_room(hierarchy: Hierarchy, path: str, setting: str, wanted: int) -> None:
    if (used := usage.unreclaimable(hierarchy, hierarchy.real(path))) > wanted:
        raise PaddockError(
            f"{path}: {setting}: {format_size(wanted)} is below the {format_size(used)} that the group "
            "cannot give back. Wait for its processes to end, or set force to apply it all the same."
        )


def protect_memory(hierarchy: Hierarchy, intent: Intent) -> Intent:
    """Hold back each lower limit that jobs were promised more than, and refuse one that would kill."""
    groups = dict(intent.record.groups)
    declared = {hierarchy.real(path) for path in groups}
    for path, scope in intent.scope.items():
        high = groups[path].settings.get("memory_high") if "memory_high" in scope else None
        if high and high < (usage.limits(hierarchy, hierarchy.real(path))["memory_high"] or 2**62):
            # Below what cannot be reclaimed, it would all but halt the group.
            _require_room(hierarchy, path, "memory_high", high)
        wanted = groups[path].settings.get("memory_max") if "memory_max" in scope else None
        real = hierarchy.real(path)
        if not wanted or ((current := usage.memory_limit(hierarchy, real)) and wanted >= current):
            continue
        if _promised(hierarchy, real, declared) > wanted:
            dropped = () if current else ("memory_max",) if hierarchy.unified else ("memory_max", "swap_max")
            held = {**groups[path].settings, "memory_max": current}
            held = {key: value for key, value in held.items() if key not in dropped}
            groups[path] = replace(groups[path], settings=held, pending_memory=wanted)
        else:
            _require_room(hierarchy, path, "memory_max", wanted)
    return replace(intent, record=replace(intent.record, groups=groups))


def protect_processes(hierarchy: Hierarchy, old: Record, intent: Intent, running: Mapping[str, str]) -> Intent:
    """Refuse to remove a group with processes. One that a service holds stays, unattached, until it has left."""
    kept = {}
    homes = {**old.services, **old.released}
    held = {home for unit, home in homes.items() if paths.within(running.get(unit, ""), home)}
    for path in sorted(intent.remove, reverse=True):
        folders = hierarchy.folders(hierarchy.real(path))
        group = old.groups[path]
        inside = members.pids(*folders)
        if any(paths.within(home, path) or (inside and paths.within(path, home)) for home in held):
            kept[path] = replace(group, settings={k: v for k, v in group.settings.items() if k != "services"})
        elif group.implied and _shelters(hierarchy, path, intent):
            kept[path] = group
        elif inside:
            raise PaddockError(
                f"{path}: the group has {len(inside)} processes, such as pid {min(inside)}. "
                "Wait for them to end, or set force to kill them."
            )
    record = replace(intent.record, groups={**intent.record.groups, **kept})
    scope = {**dict.fromkeys(kept, frozenset({"services"})), **intent.scope}
    return Intent(record, scope, [path for path in intent.remove if path not in kept])


def _shelters(hierarchy: Hierarchy, path: str, intent: Intent) -> bool:
    """Whether a parent that nobody asked to remove holds a group that is to stay."""
    leaving = {folder for each in intent.remove for folder in hierarchy.folders(hierarchy.real(each))}
    folders = filter(os.path.isdir, hierarchy.folders(hierarchy.real(path)))
    return any(entry.is_dir() and entry.path not in leaving for top in folders for entry in os.scandir(top))
