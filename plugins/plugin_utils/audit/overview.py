"""The report across hosts. What many hosts share is said once, which keeps a page of 1,000 short."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from ...module_utils.status import wording
from .report import VERDICTS

T = TypeVar("T")
Hosts = Mapping[str, Mapping[str, Any]]
MAX_OOMS = 200
MAX_FULLEST = 6


class Drift(NamedTuple):
    """`diff` is the most common difference in `subject`, and `alike` the hosts that have it."""

    role: str
    subject: str
    hosts: list[str]
    diff: tuple[str, ...]
    alike: list[str]


def natural(name: str) -> list[object]:
    """A sort key that puts ep9 before ep10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def grouped(pairs: Iterable[tuple[T, str]]) -> list[tuple[T, list[str]]]:
    """Each thing with the hosts that have it, the most widespread first."""
    groups: dict[T, dict[str, None]] = {}
    for thing, name in pairs:
        groups.setdefault(thing, {})[name] = None
    return sorted(((thing, list(names)) for thing, names in groups.items()), key=lambda group: -len(group[1]))


def _drift(hosts: Hosts) -> list[Drift]:
    changes: dict[tuple[str, str], list[tuple[tuple[str, ...], str]]] = {}
    for name, host in hosts.items():
        for change in host["drift"]:
            changes.setdefault((change["role"], change["subject"]), []).append((tuple(change["diff"]), name))
    found = [
        Drift(role, subject, list(dict.fromkeys(name for _diff, name in diffs)), *grouped(diffs)[0])
        for (role, subject), diffs in changes.items()
    ]
    return sorted(found, key=lambda drift: -len(drift.hosts))


def _errors(hosts: Hosts, verdict: str) -> list[tuple[str, list[str]]]:
    errors = {name: host["error"] for name, host in hosts.items() if host["verdict"] == verdict}
    if verdict == "unreachable":
        # ssh names the address first and the cause last.
        errors = {name: error.rpartition(": ")[2] for name, error in errors.items()}
    return grouped((error, name) for name, error in errors.items())


def _layout(cpus: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple((node, tuple((p["owner"], p["cpus"]) for p in parts)) for node, parts in cpus["nodes"].items())


def _services(statuses: Hosts) -> list[tuple[str, int, int]]:
    """Each agent and kind of submit host, with the number that are healthy and the number in all."""
    states: dict[str, list[bool]] = {}
    for status in statuses.values():
        for agent in status["agents"] or ():
            states.setdefault(agent["unit"].removesuffix(".service"), []).append(agent["healthy"])
        for daemon in {"startd", "schedd"}.intersection([*(status["daemons"] or ()), *(status["daemons_down"] or ())]):
            states.setdefault(daemon, []).append(bool(status[daemon]) and not status[daemon].get("failing_checks"))
        if status["submit"]:
            states.setdefault("DRMAA", []).append(status["submit"]["healthy"])
    return [(name, sum(each), len(each)) for name, each in sorted(states.items())]


def overview(unsorted: Hosts) -> dict[str, Any]:
    hosts = {name: unsorted[name] for name in sorted(unsorted, key=natural)}
    statuses = {name: host["status"] for name, host in hosts.items() if host["status"]}
    concerns = [(concern, name) for name, host in hosts.items() for concern in host["concerns"]]
    ooms = [(name, oom) for name, status in statuses.items() for oom in status["ooms"] or ()]
    limited = [(name, group) for name in statuses for group in statuses[name]["groups"] or () if group["memory_max"]]
    startds = [status["startd"] for status in statuses.values() if status["startd"]]
    layouts = {name: _layout(status["cpus"]) for name, status in statuses.items() if status["cpus"]}
    return {
        "hosts": hosts,
        "worst_first": sorted(hosts, key=lambda name: VERDICTS.index(hosts[name]["verdict"])),
        "unreachable": _errors(hosts, "unreachable"),
        "errors": _errors(hosts, "error"),
        "drift": _drift(hosts),
        "concerns": {
            topic: grouped((concern["text"], name) for concern, name in concerns if concern["topic"] == topic)
            for topic in ("restart", "drain", "health")
        },
        "services": _services(statuses),
        "oom_count": len(ooms),
        "ooms": sorted(ooms, key=lambda pair: -pair[1]["time"])[:MAX_OOMS],
        "fullest": sorted(limited, key=lambda pair: -(wording.fullness(pair[1]) or 0))[:MAX_FULLEST],
        "layouts": layouts,
        "shared_layouts": grouped((layout, name) for name, layout in layouts.items()),
        "load": {key: round(sum(startd[key] for startd in startds)) for key in ("jobs", "busy_cpus", "cpus")},
    }
