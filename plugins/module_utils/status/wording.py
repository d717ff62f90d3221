"""A host's status in words, the same in the terminal and on the audit's page."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .. import values

NEAR_LIMIT = 0.9
DAY = 86400


class Concern(NamedTuple):
    """Something that an administrator would want to know. Hosts with the same trouble have the same `text`."""

    topic: str
    text: str


def size(amount: int | None) -> str:
    return "-" if amount is None else values.format_size(amount)


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


def cpu_time(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.0f}s" if seconds < 7200 else f"{seconds / 3600:,.0f}h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def fullness(group: Mapping[str, Any]) -> float | None:
    """The share of its limit that a group cannot give back. Page cache fills any limit, and is harmless."""
    return (group["unreclaimable_bytes"] or 0) / group["memory_max"] if group["memory_max"] else None


def cache(group: Mapping[str, Any]) -> int | None:
    return None if group["memory_bytes"] is None else max(0, group["memory_bytes"] - group["unreclaimable_bytes"])


def platform(status: Mapping[str, Any]) -> str:
    bundle = f"bundle {status['bundle']}" if status["bundle"] else "no bundle"
    return f"cgroup {status['cgroup_mode'] or 'unknown'}, {size(status['memory_bytes'])} of memory, {bundle}"


def facts(status: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What runs on the host, as (name, state)."""
    if status["daemons"]:
        yield "HTCondor", ", ".join(status["daemons"])
    if startd := status["startd"]:
        yield "startd", f"{count(startd['jobs'], 'job')} on {startd['busy_cpus']:g} of {startd['cpus']:g} CPUs"
    if status["schedd"]:
        yield "schedd", ", ".join(f"{number:,} {state}" for state, number in status["schedd"].items())
    if status["submit"]:
        yield "DRMAA", status["submit"]["text"]
    for agent in status["agents"] or ():
        again = f", {count(agent['restarts'], 'restart')} by systemd" if agent["restarts"] else ""
        yield agent["unit"].removesuffix(".service"), agent["state"] + again


def concerns(status: Mapping[str, Any]) -> Iterator[Concern]:
    for part, error in status["errors"].items():
        yield Concern("health", f"Cannot read {part}: {error}")
    if down := status["daemons_down"]:
        yield Concern("health", f"HTCondor's {', '.join(down)} should run and {'do' if down[1:] else 'does'} not.")
    if status["absence"]:
        yield Concern("health", status["absence"])
    for agent in status["agents"] or ():
        if not agent["healthy"]:
            yield Concern("health", f"{agent['unit']} is {agent['state']}.")
    if submit := status["submit"]:
        if not submit["healthy"]:
            yield Concern("health", f"DRMAA: {submit['text']}")
        for unit in submit["restart_pending"]:
            yield Concern("restart", f"{unit} needs a restart for its DRMAA environment.")
    for problem in (status["cpus"] or {}).get("problems", ()):
        yield Concern("health", f"Cpusets: {problem}")
    startd = status["startd"] or {}
    for check in startd.get("failing_checks", ()):
        yield Concern("health", f"The health check {check} fails, so no job starts.")
    for drain in startd.get("drains", ()):
        yield Concern("drain", f"{drain['kind'].capitalize()}: {drain['reason']}")
    for owed in status["restarts"] or ():
        yield Concern("restart", f"{owed['service']} needs a restart for {owed['reason']}.")
    for group in status["groups"] or ():
        if not group["exists"]:
            yield Concern("health", f"The group {group['path']} is missing.")
        if group["pending_memory_max"]:
            limit = size(group["pending_memory_max"])
            yield Concern("restart", f"{group['path']}: memory_max {limit} waits for jobs that were promised more.")
        if (fullness(group) or 0) >= NEAR_LIMIT:
            yield Concern("memory", f"{group['path']} is above {NEAR_LIMIT:.0%} of its memory limit.")
    # A job that passes its own limit is routine. One that dies of its neighbours is not.
    if any(oom["cause"] in ("host", "parent") and oom["time"] > status["time"] - DAY for oom in status["ooms"] or ()):
        yield Concern("memory", "The host, or a group that jobs share, ran out of memory within the last day.")
