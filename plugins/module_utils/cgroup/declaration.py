"""From a request and the record to the next record. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from .. import values
from ..errors import PaddockError
from . import paths, settings
from .record import Group, Record
from .settings import Settings

MAX_GROUPS = 20000
CONDOR = "condor.service"
BUILT_IN = ("batch", "batch/condor", "batch/shared")
# A change of these reaches the groups below: they inherit it or, on v1, must stay within it.
INHERITED = frozenset({"cpus", "mems", "cpu_max"})


@dataclass(frozen=True)
class Request:
    """With `whole`, each group's settings are all that it has. Otherwise the unnamed ones stay as they are."""

    groups: Mapping[str, Settings] = field(default_factory=dict)
    whole: bool = True
    absent: bool = False
    persistent: bool | None = None
    purge: bool = False
    force: bool = False


@dataclass(frozen=True)
class Intent:
    """The next record, the settings to enforce in each group, and the groups to remove."""

    record: Record
    scope: Mapping[str, frozenset[str]]
    remove: Collection[str] = ()


def steady_memory(recorded: int, actual: int) -> int:
    """MemTotal moves by a few pages from boot to boot, which must not move every percentage."""
    return recorded if abs(recorded - actual) <= actual // 1000 else actual


def parse(given: object, total_memory: int, built_in: bool = False) -> dict[str, Settings]:
    declared = values.mapping(given, "groups", "{batch/tasks: {memory_max: 16G}}")
    if len(declared) > MAX_GROUPS:
        raise PaddockError(f"groups: {len(declared)} groups are more than the limit of {MAX_GROUPS}.")
    groups: dict[str, Settings] = {}
    for name, each in declared.items():
        path = paths.parse(name)
        if path in groups:
            raise values.invalid("groups", name, f"names {path} a second time. Keep one.")
        groups[path] = settings.parse(each, path, total_memory)
    if built_in:
        for path in BUILT_IN:
            groups.setdefault(path, {})
        # An empty list, which parses to None, is the way to say that HTCondor stays out.
        others = groups["batch/condor"].get("services", [])
        if others is not None and not any(CONDOR in (each.get("services") or ()) for each in groups.values()):
            groups["batch/condor"]["services"] = sorted([CONDOR, *others])
    return groups


def resolve(old: Record, request: Request, existing: Collection[str]) -> Intent:
    """`existing` holds those of the requested paths and their ancestors that the kernel has."""
    groups = dict(old.groups)
    scope: dict[str, frozenset[str]] = {}
    if request.absent:
        for path in request.groups:
            if path in existing and path not in groups:
                raise PaddockError(f"{path}: Paddock did not make this group, and so does not remove it.")
        doomed = {path for path in groups if request.purge or request.groups.keys() & paths.lineage(path)}
    else:
        for path in sorted(request.groups):
            groups[path] = _merged(groups.get(path), request.groups[path], request)
            scope[path] = frozenset(settings.KEYS if request.whole else request.groups[path])
            for ancestor in paths.lineage(path)[:-1]:
                scope.setdefault(ancestor, frozenset())
                known = groups.get(ancestor)
                if (known and known.implied) or not (known or ancestor in existing):
                    lasts = groups[path].persistent or bool(known and known.persistent)
                    groups[ancestor] = Group(persistent=lasts, implied=True)
        doomed = groups.keys() - scope.keys() if request.purge else set()
        for path in scope.keys() - request.groups.keys() if request.purge else ():
            # No longer declared, but still the parent of a group that is.
            if path in groups and not groups[path].implied:
                groups[path], scope[path] = Group(implied=True), frozenset(settings.KEYS)
    kept = {path: group for path, group in groups.items() if path not in doomed}
    needed = {each for path, group in kept.items() if not group.implied for each in paths.lineage(path)}
    emptied = {each for path in doomed for each in paths.lineage(path)} & (kept.keys() - needed)
    kept = {path: group for path, group in kept.items() if path not in emptied}
    _one_spelling(kept, old)
    _spread(scope, kept)
    _one_group_per_service(kept)
    return Intent(replace(old, groups=kept), scope, sorted(doomed | emptied))


def _merged(old: Group | None, named: Settings, request: Request) -> Group:
    old = old or Group()
    base = {} if request.whole else old.settings
    return Group(
        {key: value for key, value in {**base, **named}.items() if value is not None},
        persistent=old.persistent or old.implied if request.persistent is None else request.persistent,
        pending_memory=None if request.whole or "memory_max" in named else old.pending_memory,
    )


def _one_spelling(groups: Mapping[str, Group], old: Record) -> None:
    """A slip of the shift key would make an empty twin, and take the limits off the group that was meant."""
    if groups.keys() - old.groups.keys():
        spellings: dict[str, str] = {}
        for path in sorted(groups, key=lambda path: (path not in old.groups, path.swapcase())):
            if (twin := spellings.setdefault(path.lower(), path)) != path:
                raise PaddockError(f"{path}: letter case counts in a group's name. Did you mean {twin}?")


def _spread(scope: dict[str, frozenset[str]], groups: Mapping[str, Group]) -> None:
    named = dict(scope)
    for path in sorted(groups):
        above = frozenset().union(*(named.get(each, ()) for each in paths.lineage(path)[:-1]))
        if inherited := above & INHERITED & groups[path].settings.keys():
            for each in paths.lineage(path):
                scope.setdefault(each, frozenset())
            scope[path] |= inherited


def _one_group_per_service(groups: Mapping[str, Group]) -> None:
    homes: dict[str, str] = {}
    for path, group in groups.items():
        for unit in group.settings.get("services", ()):
            if homes.setdefault(unit, path) != path:
                raise PaddockError(f"services: {unit} is in both {homes[unit]} and {path}. Drop it from one.")
