"""Whether a node may return: its health checks pass, its slots are as declared, and the pool sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from .. import command
from ..errors import PaddockError
from ..htcondor import bindings, classads, daemons, health
from ..htcondor.bindings import Ad
from ..htcondor.parser import View


def _slots() -> list[Ad]:
    """With the names in lower case."""
    return [{key.lower(): value for key, value in ad.items()} for ad in daemons.slots((), "DynamicSlot =!= true")]


def discovered(view: View) -> dict[str, float]:
    """How much the startd found of each resource that a program counts for it, such as GPUs."""
    found = (re.fullmatch(r"MACHINE_RESOURCE_INVENTORY_(\w+)", key) for key in view.settings)
    names = [each[1].lower() for each in found if each and view.value(each[0])]
    slot = _slots()[0] if names else {}
    return {name: slot.get(f"total{name}") or 0 for name in names}


def declared(view: View) -> tuple[dict[str, float], dict[int, int]]:
    """The totals that the configuration states, and the number of slots of each type."""

    def number(knob: str) -> float:
        value = bindings.evaluate(view.value(knob) or "0")
        return value if isinstance(value, (int, float)) else 0

    totals, types = {"cpus": int(number("NUM_CPUS")), "memory": 0.0}, {}
    if number("MAX_NUM_CPUS"):
        totals["cpus"] = min(totals["cpus"], number("MAX_NUM_CPUS"))
    if number("MEMORY"):
        totals["memory"] = int(number("MEMORY")) - int(number("RESERVED_MEMORY"))
    for key in view.settings:
        if found := re.fullmatch(r"NUM_SLOTS_TYPE_(\d+)", key):
            types[int(found[1])] = int(number(key))
        elif (found := re.fullmatch(r"MACHINE_RESOURCE_(?!INVENTORY_|NAMES$)(\w+)", key)) and view.value(key):
            items = view.value(key).replace(",", " ").split()
            totals[found[1].lower()] = int(items[0]) if items[0].isdigit() and not items[1:] else len(items)
    return {name: total for name, total in totals.items() if total}, types


def slot_problems(
    slots: Sequence[Ad], totals: Mapping[str, float], types: Mapping[int, int], least: Mapping[str, float]
) -> Iterator[str]:
    if not slots:
        yield "the startd has no slots"
        return
    for slot in slots:
        if broken := slot.get("slotbrokenreason"):
            yield f"{slot.get('name')} is broken: {broken}"
    for name, total in {**least, **totals}.items():
        found = slots[0].get(f"total{name}") or 0
        if found != total if name in totals else found < total:
            yield f"the slots have {found:g} of {name}, not {total:g}"
    for number, count in types.items():
        found = sum(slot.get("slottypeid") == number for slot in slots)
        if found != count:
            yield f"there are {found} slots of type {number}, not {count}"


def _health_problems(slots: Sequence[Ad], view: View, checks: Sequence[health.Check]) -> Iterator[str]:
    for name, attribute in health.declared(view).items():
        if not all(slot.get(attribute.lower()) is True for slot in slots):
            yield f"the health check {name} fails"
    for check in checks:
        argv = ["timeout", "--kill-after=5", str(check.timeout), "/bin/sh", "-c", check.command]
        if status := command.run(argv, check=False, timeout=check.timeout + 30).returncode:
            yield f"the check {check.name} exits {status}"


def _pool_problems(slots: Sequence[Ad]) -> Iterator[str]:
    """The time tells this startd's ad from one that its predecessor left behind."""
    for slot in slots[:1]:
        same = f"Name == {classads.quote(slot['name'])} && EnteredCurrentState == {slot['enteredcurrentstate']}"
        if absence := daemons.absence(same):
            yield absence


def require(view: View, checks: Sequence[health.Check], least: Mapping[str, float], timeout: float) -> None:
    """Call it on a startd that has just started, whose health attributes are fresh. Mounts and drivers may lag."""
    totals, types = declared(view)
    still = {name: least[name] for name in least.keys() & discovered(view).keys()}
    problems: list[str] = []

    def fit() -> bool:
        slots = _slots()
        problems[:] = [*slot_problems(slots, totals, types, still), *_health_problems(slots, view, checks)]
        problems.extend(_pool_problems(slots))
        return not problems

    try:
        daemons.wait(fit, "the node's checks", timeout)
    except PaddockError as error:
        raise PaddockError(", and ".join(problems) or str(error)) from None
