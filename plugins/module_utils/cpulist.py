"""Lists of CPU and NUMA node ids."""

from __future__ import annotations

import re
from collections.abc import Iterable

from . import values

MAX_ID = 8191


def parse(value: object, name: str = "cpus") -> frozenset[int]:
    """From text such as "0-3, 8", a number, or a list of either."""
    items = value if isinstance(value, (list, tuple, set, frozenset)) else [value]
    ids: set[int] = set()
    for item in items:
        text = re.sub(r" ?- ?", "-", " ".join(values.word(item, name).split()))
        for part in set(text.replace(",", " ").split()):
            found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
            if not found:
                raise values.invalid(name, value, "is not a list of ids. Write it like 0-3,8.")
            first, last = int(found[1]), int(found[2] or found[1])
            if first > last:
                raise values.invalid(name, value, f"has a range that runs backwards. Write {last}-{first}.")
            if last > MAX_ID:
                raise values.invalid(name, value, f"has an id above {MAX_ID}, the kernel's highest.")
            ids.update(range(first, last + 1))
    return frozenset(ids)


def render(ids: Iterable[int]) -> str:
    """As the kernel shows it: 0-3,8."""
    ranges: list[list[int]] = []
    for cpu in sorted(set(ids)):
        if ranges and ranges[-1][1] == cpu - 1:
            ranges[-1][1] = cpu
        else:
            ranges.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)
