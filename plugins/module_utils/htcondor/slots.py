"""A startd's settings as data, turned into knobs."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .. import values
from ..errors import PaddockError
from . import classads
from .knobs import entries

MAX_TYPES = 10
# HTCondor has no word for unlimited here, and adds this to the time of day in 32 bits.
UNLIMITED_RETIREMENT = 5 * 365 * 86400
# While a smaller MEMORY waits for its restart, slots still offer the old amount. A partitionable slot then
# hands out only its share of the new one, and a claim that has run a job gets no other.
_MEMORY = "(($(MEMORY:0)) - ($(RESERVED_MEMORY:0)))"
WITHIN_MEMORY = (
    f"($(MEMORY:0)) <= 0 || MY.TotalMemory <= {_MEMORY} || "
    "(MY.DynamicSlot =?= true ? MY.TotalClaimRunTime =?= undefined : "
    "MY.PartitionableSlot =?= true && "
    "MY.TotalSlotMemory - MY.Memory + ($(MODIFY_REQUEST_EXPR_REQUESTMEMORY:TARGET.RequestMemory)) <= "
    f"real(MY.TotalSlotMemory) * {_MEMORY} / MY.TotalMemory)"
)


def _share(value: object, name: str, unit: int | None) -> str:
    """`unit` is that of a size in HTCondor's syntax, or None for a count."""
    text = values.word(value, name).replace(" ", "")
    if text == "auto" or re.fullmatch(r"[1-9]\d{0,4}/[1-9]\d{0,4}", text):
        return text
    if text.endswith("%"):
        return f"{values.number(text[:-1], name, 0, 100):g}%"
    return str(values.integer(value, name) if unit is None else max(1, values.size(value, name) // unit))


def layout(given: object, resources: Mapping[str, str], name: str = "htcondor_slots") -> dict[str, object]:
    """Each entry is one slot type. With none, the host is one partitionable slot."""
    types = [given] if isinstance(given, Mapping) else [] if values.is_empty(given) else given
    if not isinstance(types, list) or len(types) > MAX_TYPES:
        raise values.invalid(name, given, f"is not a list of at most {MAX_TYPES} slot types.")
    units: dict[str, int | None] = {"cpus": None, "memory": 2**20, "disk": None, "gpus": None}
    units.update(dict.fromkeys(map(str.lower, resources)))
    result: dict[str, object] = {}
    for number, entry in enumerate(types, 1):
        label = f"{name}[{number - 1}]"
        slot = values.options(entry, label, ["count", "partitionable", *units])
        if "disk" in slot and not re.search("[%/]|auto", str(slot["disk"]).lower()):
            raise values.invalid(f"{label}: disk", slot["disk"], "is not a share. Write it like 25% or 1/4.")
        shares = [f"{key}={_share(slot[key], f'{label}: {key}', unit)}" for key, unit in units.items() if key in slot]
        result[f"SLOT_TYPE_{number}"] = ", ".join(shares) or "auto"
        result[f"NUM_SLOTS_TYPE_{number}"] = values.integer(slot.get("count", 1), f"{label}: count", 1, 10000)
        partitionable = values.boolean(slot.get("partitionable", False), f"{label}: partitionable")
        result[f"SLOT_TYPE_{number}_PARTITIONABLE"] = partitionable
    return result


def resources(given: object, name: str = "htcondor_resources") -> dict[str, str]:
    """Each resource is a number, or a list of the ids of its items."""
    result = {}
    for key, value in entries(given, name):
        label = f"{name}: {key}"
        if isinstance(value, list):
            ids = values.names(value, label)
            if not ids or not all(re.fullmatch(r"[A-Za-z/][\w/.:-]*", each, re.ASCII) for each in ids):
                raise values.invalid(label, value, "is not a list of ids. Each starts with a letter, like card0.")
            result[classads.attribute_name(key, name)] = ", ".join(ids)
        elif not values.is_empty(value):
            result[classads.attribute_name(key, name)] = str(values.integer(value, label))
    return result


def retirement(given: object, name: str = "htcondor_retirement") -> int:
    if values.is_unlimited(given):
        return UNLIMITED_RETIREMENT
    return min(int(values.duration(given, name)), UNLIMITED_RETIREMENT)


def check_fit(knobs: Mapping[str, object], totals: Mapping[str, float], name: str = "htcondor_slots") -> None:
    """Refuse slots that ask for more than the host has: the startd would exit at its restart."""
    for resource, total in totals.items():
        asked = 0.0
        for number in range(1, MAX_TYPES + 1):
            count = int(str(knobs.get(f"NUM_SLOTS_TYPE_{number}", 0)))
            shares = dict(re.findall(r"(\w+)=([^,]+)", str(knobs.get(f"SLOT_TYPE_{number}", ""))))
            share = shares.get(resource, "auto")
            top, _, bottom = share.replace("%", "/100").partition("/")
            if share == "auto":
                asked += count * (resource in ("cpus", "memory"))
            else:
                asked += count * (total * float(top) / float(bottom) if bottom else float(top))
        if asked > total + 1e-6:
            unit = " MiB" if resource == "memory" else ""
            raise PaddockError(
                f"{name}: the slots need {asked:g}{unit} of {resource}, and the startd has {total:g}{unit}."
            )
