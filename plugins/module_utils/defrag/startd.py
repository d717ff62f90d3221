"""The startd's side: the policy that obeys a mark, and the attributes that carry marks and jobs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from ..htcondor.classads import SLOT_JOB
from ..htcondor.clauses import Clauses
from ..htcondor.configfile import ConfigFile
from .model import Mark, Shape, Stop, amount

NAME = "70-paddock-defrag"
PREFIX = "PaddockDefrag"
# The format of all these attributes. Only a startd with the policy has it.
POLICY, FORMAT = f"{PREFIX}Policy", 1
UPDATES = f"{PREFIX}UpdateInterval"
JOB = f"{PREFIX}Job"
UNTIL = f"{PREFIX}Until"
# A mark reaches every slot of a startd, so it names the one that it is for.
SLOT = f"{PREFIX}Slot"
MARK = [
    PREFIX + name
    for name in ("Agent", "Cpus", "Memory", "Gpus", "Schedd", "Since", "Until", "GiveUp", "Fill", "Ready", "Victims")
]
STOPS = f"{PREFIX}Stops"
LIMITS = ("AllowedJobDuration", "AllowedExecuteDuration")

_LEASED = f"(MY.{UNTIL} ?: 0) > time() && MY.{SLOT} =?= MY.SlotID"
_PREEMPTABLE = "TARGET.isPreemptable =?= true"
_RESOURCES = ("Cpus", "Memory", "Gpus")
_LARGE = " && ".join(f"(TARGET.Request{each} ?: 0) >= MY.{PREFIX}{each}" for each in _RESOURCES)
_IN_TIME = " || ".join(f"(TARGET.{each} > 0 && time() + TARGET.{each} <= MY.{PREFIX}Fill) =?= true" for each in LIMITS)
_LEAVES_ROOM = " && ".join(
    f"((TARGET.Request{each} ?: 0) == 0 || MY.{each} - TARGET.Request{each} >= MY.{PREFIX}{each})"
    for each in _RESOURCES
)
# START is tested again on the dynamic slot, which cannot see its parent. A claim that has run no job yet passed there.
# JobStart stays in the slot's ad after a job of any length, until a reconfig. TotalClaimRunTime counts whole seconds.
_NEW_CLAIM = "MY.TotalClaimRunTime is undefined && MY.JobStart is undefined"
_SURPLUS = f"MY.DynamicSlot =?= true ? ({_NEW_CLAIM}) : ({_LEAVES_ROOM})"
START = (
    f"!({_LEASED}) || ({_PREEMPTABLE} ? MY.{PREFIX}Ready == 0 : ({_LARGE})) =?= true"
    f" || {_IN_TIME} || ({_SURPLUS}) =?= true"
)
# The startd itself checks that a victim is preemptable, so no mark can evict an ordinary job.
_RUN = f'strcat({SLOT_JOB}, "@", MY.JobStart)'
PREEMPT = f"{_LEASED} && {_PREEMPTABLE} && member({_RUN}, MY.{PREFIX}Victims)"
# One short string a job, gathered on the partitionable slot, lets the agent read one ad a node.
_FIELDS = [
    *(f"int(MY.{each} ?: 0)" for each in _RESOURCES),
    "(MY.JobStart ?: MY.EnteredCurrentState)",
    "int(MY.isPreemptable =?= true)",
    *(f"(isInteger(MY.{each}) ? MY.{each} : 0)" for each in (*LIMITS, "MaxRuntime")),
    '(MY.RemoteOwner ?: "")',
    f'(MY.JobStart is undefined ? "" : {_RUN})',
]


def config(present: bool) -> ConfigFile:
    if not present:
        return ConfigFile(NAME)
    return ConfigFile(
        NAME,
        knobs={
            "STARTD_JOB_ATTRS": f"$(STARTD_JOB_ATTRS) isPreemptable {' '.join(LIMITS)} MaxRuntime",
            "STARTD_PARTITIONABLE_SLOT_ATTRS": f"$(STARTD_PARTITIONABLE_SLOT_ATTRS) {JOB}",
            "ADVERTISE_PSLOT_ROLLUP_INFORMATION": True,
        },
        attributes={POLICY: str(FORMAT), UPDATES: "$(UPDATE_INTERVAL)", JOB: f'join(" ", {", ".join(_FIELDS)})'},
        clauses=Clauses(start={"defrag": START}, preempt={"defrag": PREEMPT}),
    )


def attributes(mark: Mark | None, slot_id: int) -> dict[str, object]:
    """A startd cannot be made to forget an attribute, so a mark is taken off by ending its lease."""
    if not mark:
        return {UNTIL: 0, f"{PREFIX}Victims": []}
    times = (mark.since, mark.until, mark.give_up, mark.fill_until, mark.ready)
    fields = (mark.agent, *mark.shape, mark.schedd, *map(math.floor, times), list(mark.victims))
    return {**dict(zip(MARK, fields)), SLOT: slot_id}


def mark_of(slot: Mapping[str, Any], now: float) -> Mark | None:
    """`slot` has its names in lower case."""
    if slot.get(UNTIL.lower(), 0) <= now:
        return None
    agent, cpus, memory, gpus, schedd, *times, victims = (slot[name.lower()] for name in MARK)
    since, until, give_up, fill, ready = (amount(float(each)) for each in times)
    shape = Shape(*(amount(int(each)) for each in (cpus, memory, gpus)))
    return Mark(str(agent), shape, str(schedd), since, until, give_up, fill, ready, tuple(map(str, victims)))


def stop_attributes(stops: Iterable[Stop]) -> dict[str, object]:
    return {STOPS: [[math.floor(until), agent, path] for until, agent, path in stops]}


def stops_of(slot: Mapping[str, Any], now: float) -> tuple[Stop, ...]:
    """`slot` has its names in lower case."""
    posted = (Stop(amount(float(until)), str(agent), str(path)) for until, agent, path in slot.get(STOPS.lower()) or ())
    return tuple(stop for stop in posted if stop.until > now)
