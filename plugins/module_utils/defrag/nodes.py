"""From a partitionable slot's ad to the planner's node."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from . import startd
from .model import Job, Kind, Node, Shape, amount

MAINTENANCE = "PaddockMaintenance"
JOBS = f"Child{startd.JOB}"
# An attribute, the value at which a node is left alone, and why.
LEFT_ALONE = (
    ("PaddockOffline", True, "stopped by an administrator"),
    ("NODE_IS_HEALTHY", False, "unhealthy: NODE_IS_HEALTHY is not true"),
    ("StartJobs", False, "stopped: StartJobs is not true"),
    ("KILL_SIGNAL", True, "being emptied: KILL_SIGNAL is true"),
    ("EFFICIENT_DRAIN", True, "being emptied: EFFICIENT_DRAIN is true"),
    ("PREEMPTABLE_ONLY", True, "drained by someone else: PREEMPTABLE_ONLY is true"),
    ("Draining", True, "drained by someone else"),
    ("Offline", True, "hibernating"),
)
FLAGS = [*(name for name, _, _ in LEFT_ALONE), "ShouldHibernate", MAINTENANCE]
TOTALS = {"Cpus": "TotalSlotCpus", "Memory": "TotalSlotMemory", "GPUs": "TotalSlotGPUs"}
ATTRIBUTES = [
    *("Name", "LastHeardFrom", "DrainReason", "SlotID", JOBS, startd.SLOT, startd.POLICY, startd.UPDATES),
    *(*TOTALS, *TOTALS.values(), *FLAGS, *startd.MARK, startd.STOPS),
]


def _true(value: object) -> bool:
    """Sites write these as booleans, as numbers and as text."""
    return str(value).strip().lower() in ("true", "1")


@functools.lru_cache(maxsize=4096)
def _sort(cpus: str, memory: str, gpus: str, preemptable: str, *rest: str) -> tuple[Shape, Kind, bool]:
    """Jobs that are alike share these objects, which keeps half a million of them small."""
    *limits, declared, owner = rest
    limit = min((int(each) for each in limits if int(each) > 0), default=0)
    shape = Shape(*(amount(int(each)) for each in (cpus, memory, gpus)))
    kind = Kind(owner, shape.cpus, amount(limit or max(int(declared), 0)), bool(limit))
    return shape, kind, preemptable == "1"


def _job(text: str) -> Job:
    """A slot that is claimed but runs nothing yet has an empty id."""
    cpus, memory, gpus, start, preemptable, limit, execute_limit, declared, rest = text.split(" ", 8)
    owner, _, run = rest.rpartition(" ")
    return Job(run, amount(int(start)), *_sort(cpus, memory, gpus, preemptable, limit, execute_limit, declared, owner))


def _shape(slot: Mapping[str, Any], names: Iterable[str]) -> Shape:
    return Shape(*(amount(int(slot.get(name.lower()) or 0)) for name in names))


def _unfit(slot: Mapping[str, Any], now: float) -> str:
    if slot.get(MAINTENANCE.lower()) is not None:
        return "in maintenance"
    for name, value, why in LEFT_ALONE:
        if name.lower() in slot and _true(slot[name.lower()]) == value:
            return f"{why} ({slot['drainreason']})" if name == "Draining" and slot.get("drainreason") else why
    if slot.get(startd.POLICY.lower()) != startd.FORMAT:
        return "it lacks the startd policy: apply the role defrag to it"
    # An idle partitionable slot of a busy machine also says so.
    if _true(slot.get("shouldhibernate")) and not slot.get(JOBS.lower()):
        return "about to hibernate"
    if (age := now - slot["lastheardfrom"]) > 2 * slot[startd.UPDATES.lower()] + 60:
        return f"silent for {age:.0f} s"
    return ""


def node(ad: Mapping[str, Any], now: float, excluded: bool = False) -> Node:
    slot = {name.lower(): value for name, value in ad.items()}
    name = str(slot.get("name"))
    try:
        free, total = _shape(slot, TOTALS), _shape(slot, TOTALS.values())
        # A slot that was made a moment ago has no string yet.
        jobs = [_job(text) for text in slot.get(JOBS.lower()) or () if text]
        unfit = _unfit(slot, now) or ("excluded by the constraint" if excluded else "")
        mark = startd.mark_of(slot, now)
        if mark and slot.get(startd.SLOT.lower()) != slot.get("slotid"):
            mark, unfit = None, "another slot of its startd is marked"
        return Node(name, total, free, jobs, mark, unfit, startd.stops_of(slot, now))
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        return Node(name, Shape(0), Shape(0), (), None, f"its ad cannot be read ({error!r})")
