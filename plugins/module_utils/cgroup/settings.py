"""A group's settings, from what people type to plain data.

In a parsed mapping, None asks for the default, and a missing key says nothing.
"""

from __future__ import annotations

import os
import pwd
from collections.abc import Callable, Mapping
from typing import Any

from .. import cpulist, values

Settings = dict[str, Any]
MEMORY = ("memory_max", "memory_high", "memory_low", "swap_max")
IO_KEYS = ("rbps", "wbps", "riops", "wiops")
MIN_MEMORY = 1024**2
PAGE = os.sysconf("SC_PAGE_SIZE")


def _memory(key: str, value: object, name: str, total: int) -> int:
    amount = total if values.is_unlimited(value) else values.size(value, name, total)
    if key in ("memory_max", "memory_high") and amount < MIN_MEMORY:
        raise values.invalid(name, value, "would let nothing run. Use at least 1M, or max for no limit.")
    return amount // PAGE * PAGE


def _ids(value: object, name: str) -> str | None:
    return cpulist.render(cpulist.parse(value, name)) or None


def _cpu_max(value: object, name: str) -> float:
    if str(value).strip().endswith("%"):
        raise values.invalid(name, value, "is a percentage. Give an amount of CPUs, such as 2.5.")
    return round(values.number(value, name, 0.01, cpulist.MAX_ID + 1), 2)


def _io_max(value: object, name: str) -> dict[str, dict[str, int]] | None:
    devices = {}
    for device, given in values.mapping(value, name, "{/dev/sda: {wbps: 50M}}").items():
        if not isinstance(device, str):
            raise values.invalid(name, device, "is not a device. Give a path, or quote MAJOR:MINOR.")
        limits = {}
        for key, limit in values.options(given, f"{name}: {device}", IO_KEYS).items():
            if not values.is_unlimited(limit):
                where = f"{name}: {device}: {key}"
                amount = values.size(limit, where) if key.endswith("bps") else limit
                limits[key] = values.integer(amount, where, 2, 2**53 if key.endswith("bps") else 2**31)
        if limits:
            devices[device.strip()] = limits
    return devices or None


def _owner(value: object, name: str) -> dict[str, Any]:
    """With its ids, because directory services are not up yet when groups are restored at boot."""
    text = values.word(value, name)
    try:
        user = pwd.getpwuid(int(text)) if text.isdecimal() else pwd.getpwnam(str(value).strip())
    except (KeyError, ValueError):
        return {"name": str(value), "uid": None, "gid": None}
    return {"name": user.pw_name, "uid": user.pw_uid, "gid": user.pw_gid}


def _services(value: object, name: str) -> list[str] | None:
    from .. import systemd  # `paddock run` parses limits too, and must start quickly.

    return systemd.service_names(value, name) or None


PARSERS: Mapping[str, Callable[[object, str], Any]] = {
    "cpu_weight": lambda value, name: values.integer(value, name, 1, 10000),
    "cpu_max": _cpu_max,
    "cpus": _ids,
    "mems": _ids,
    "pids_max": lambda value, name: values.integer(value, name, 1, 4194304),
    "io_weight": lambda value, name: values.integer(value, name, 1, 10000),
    "io_max": _io_max,
    "owner": _owner,
    "max_cores": lambda value, name: values.integer(value, name, 0, cpulist.MAX_ID + 1),
    "services": _services,
}
KEYS = (*MEMORY, *PARSERS)
CEILINGS = ("memory_max", "memory_high", "swap_max", "cpu_max", "pids_max", "io_max")


def parse(given: object, group: str, total_memory: int) -> Settings:
    parsed: Settings = {}
    for key, value in values.options(given, group, KEYS).items():
        name = f"{group}: {key}"
        if str(value).strip().lower() == "default" or (key in CEILINGS and values.is_unlimited(value)):
            parsed[key] = None
        elif key in MEMORY:
            parsed[key] = _memory(key, value, name, total_memory)
        else:
            parsed[key] = PARSERS[key](value, name)
    return parsed
