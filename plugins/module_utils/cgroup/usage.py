"""A group's limits, usage and pressure as the kernel shows them, in the same terms on v1 and v2."""

from __future__ import annotations

from typing import Any

from .. import kernel
from . import controls
from .hierarchy import Hierarchy


def _amount(text: str | None) -> int | None:
    """None for no limit, and for a file that is missing."""
    return int(text) if text and text.isdecimal() and int(text) < 2**62 else None


def memory_limit(hierarchy: Hierarchy, real: str) -> int | None:
    file = "memory.max" if hierarchy.unified else "memory.limit_in_bytes"
    return _amount(kernel.read(f"{hierarchy.folder(real)}/{file}"))


def unreclaimable(hierarchy: Hierarchy, real: str) -> int:
    """The bytes that a group and those below it cannot give back without swap. Page cache is not among them."""
    stat = kernel.read_keyed(f"{hierarchy.folder(real)}/memory.stat")
    keys = ("anon", "shmem", "slab_unreclaimable", "kernel_stack", "pagetables")
    return sum(stat.get(key, 0) for key in (keys if hierarchy.unified else ("total_rss", "total_shmem")))


class _Files:
    def __init__(self, hierarchy: Hierarchy, real: str) -> None:
        self.hierarchy, self.real = hierarchy, real

    def path(self, file: str) -> str:
        return f"{self.hierarchy.folder(self.real, file.partition('.')[0])}/{file}"

    def text(self, file: str) -> str:
        return kernel.read(self.path(file)) or ""

    def amount(self, file: str) -> int | None:
        return _amount((text := self.text(file)) and controls.normal(file, text))

    def keyed(self, file: str, key: str) -> int | None:
        return kernel.read_keyed(self.path(file)).get(key)


def main_limits(hierarchy: Hierarchy, real: str) -> dict[str, Any]:
    """The part of limits() that an overview shows, for a fraction of the reads."""
    files = _Files(hierarchy, real)
    quota, _space, period = files.text("cpu.max" if hierarchy.unified else "cpu.cfs_quota_us").partition(" ")
    return {
        "memory_max": memory_limit(hierarchy, real),
        "cpu_max": round(int(quota) / int(period or files.text("cpu.cfs_period_us")), 3) if quota.isdecimal() else None,
        "cpus": _effective(hierarchy, real, "cpus"),
        "pids_max": files.amount("pids.max"),
    }


def limits(hierarchy: Hierarchy, real: str) -> dict[str, Any]:
    """The group's own limits under the names of the settings. None is no limit; cpus and mems are effective."""
    files, main, io_max = _Files(hierarchy, real), main_limits(hierarchy, real), {}
    if hierarchy.unified:
        for disk, *pairs in map(str.split, files.text("io.max").splitlines()):
            io_max[disk] = {key: int(n) for key, n in (pair.split("=") for pair in pairs) if n != "max"}
        specific = {
            "memory_high": files.amount("memory.high"),
            "memory_low": files.amount("memory.low") or None,
            "swap_max": files.amount("memory.swap.max"),
            "cpu_weight": files.amount("cpu.weight") or 100,
            "io_weight": files.amount("io.weight") or 100,
        }
    else:
        for key, name in controls.V1_THROTTLES.items():
            for disk, limit in map(str.split, files.text(f"blkio.throttle.{name}_device").splitlines()):
                io_max.setdefault(disk, {})[key] = int(limit)
        both, weight = files.amount("memory.memsw.limit_in_bytes"), files.amount("blkio.bfq.weight") or 100
        specific = {
            "memory_high": None,
            "memory_low": None,
            "swap_max": both - main["memory_max"] if both and main["memory_max"] else None,
            "cpu_weight": round((files.amount("cpu.shares") or 1024) * 100 / 1024),
            "io_weight": max(weight, 100 + (weight - 100) * 11),
        }
    return {**main, **specific, "mems": _effective(hierarchy, real, "mems"), "io_max": io_max}


def _effective(hierarchy: Hierarchy, real: str, key: str) -> str | None:
    """A v2 group without the cpuset controller runs where its nearest ancestor with it does."""
    file = f"cpuset.{key}.effective" if hierarchy.unified else f"cpuset.{key}"
    found = _Files(hierarchy, real).text(file)
    return found or (_effective(hierarchy, real.rpartition("/")[0], key) if real and hierarchy.unified else None)


def main_usage(hierarchy: Hierarchy, real: str) -> dict[str, Any]:
    """The part of usage() that an overview shows."""
    files, unified = _Files(hierarchy, real), hierarchy.unified
    cpu = files.keyed("cpu.stat", "usage_usec") if unified else files.amount("cpuacct.usage")
    return {
        "memory_bytes": files.amount("memory.current" if unified else "memory.usage_in_bytes"),
        "unreclaimable_bytes": unreclaimable(hierarchy, real),
        "cpu_seconds": None if cpu is None else cpu / (1e6 if unified else 1e9),
        "pids": files.amount("pids.current"),
    }


def usage(hierarchy: Hierarchy, real: str) -> dict[str, Any]:
    """None stands for what this kernel does not count."""
    files, unified = _Files(hierarchy, real), hierarchy.unified
    return {
        **main_usage(hierarchy, real),
        "peak_memory_bytes": files.amount("memory.peak" if unified else "memory.max_usage_in_bytes"),
        "oom_kills": files.keyed("memory.events" if unified else "memory.oom_control", "oom_kill"),
    }


def pressure(pattern: str) -> dict[str, Any]:
    """The PSI files that `pattern` names with {} for cpu, memory and io. Empty where there are none."""
    found: dict[str, Any] = {}
    for resource in ("cpu", "memory", "io"):
        for kind, *pairs in map(str.split, (kernel.read(pattern.format(resource)) or "").splitlines()):
            numbers = {key: float(number) for key, number in (pair.split("=") for pair in pairs)}
            found.setdefault(resource, {})[kind] = numbers
    return found
