"""Filters for lists of CPU ids. Each is documented in the YAML file of its name."""

from __future__ import annotations

from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..module_utils import cpulist
from ..module_utils.errors import PaddockError


def cpulist_ids(value: object) -> list[int]:
    # An undefined variable raises its own error when it is made text.
    str(value)
    try:
        return sorted(cpulist.parse(value, "CPU list"))
    except PaddockError as error:
        raise AnsibleFilterError(str(error)) from error


def cpulist_text(value: object) -> str:
    return cpulist.render(cpulist_ids(value))


def cpulist_mask(value: object) -> str:
    ids = cpulist_ids(value)
    bits = sum(1 << cpu for cpu in ids)
    words = [bits >> shift & 0xFFFFFFFF for shift in range(0, max(ids, default=0) + 1, 32)]
    return ",".join(f"{word:08x}" for word in reversed(words))


class FilterModule:
    def filters(self) -> dict[str, Callable[[object], object]]:
        return {each.__name__: each for each in (cpulist_ids, cpulist_text, cpulist_mask)}
