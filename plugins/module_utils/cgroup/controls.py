"""How settings are spelt in the kernel's control files, on v1 and on v2."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .settings import IO_KEYS, Settings

PERIOD = 100000
V1_THROTTLES = dict(zip(IO_KEYS, ("read_bps", "write_bps", "read_iops", "write_iops")))


class Control(NamedTuple):
    """One file with the text that it should show. Where the file is missing, it counts as `default`."""

    setting: str
    file: str
    wanted: str
    default: str

    @property
    def controller(self) -> str:
        return self.file.partition(".")[0]


def _lines(rows: Mapping[str | None, str]) -> str:
    return "\n".join(sorted(f"{disk} {limits}" for disk, limits in rows.items()))


def _plain(given: Settings, setting: str, file: str, default: str) -> Control:
    return Control(setting, file, str(given.get(setting, default)), default)


def v2(given: Settings, disks: Mapping[str, str | None]) -> list[Control]:
    quota = round(given["cpu_max"] * PERIOD) if "cpu_max" in given else "max"
    throttles = {
        disks.get(device): " ".join(f"{key}={limits.get(key, 'max')}" for key in IO_KEYS)
        for device, limits in given.get("io_max", {}).items()
    }
    return [
        _plain(given, "memory_max", "memory.max", "max"),
        _plain(given, "memory_high", "memory.high", "max"),
        _plain(given, "memory_low", "memory.low", "0"),
        _plain(given, "swap_max", "memory.swap.max", "max"),
        _plain(given, "cpu_weight", "cpu.weight", "100"),
        Control("cpu_max", "cpu.max", f"{quota} {PERIOD}", f"max {PERIOD}"),
        _plain(given, "cpus", "cpuset.cpus", ""),
        _plain(given, "mems", "cpuset.mems", ""),
        _plain(given, "pids_max", "pids.max", "max"),
        _plain(given, "io_weight", "io.weight", "100"),
        Control("io_max", "io.max", _lines(throttles), ""),
    ]


def v1(given: Settings, disks: Mapping[str, str | None]) -> list[Control]:
    """Without cpus and mems, which v1 does not inherit by itself: see cpusets.py."""
    both = given["memory_max"] + given["swap_max"] if {"memory_max", "swap_max"} <= given.keys() else -1
    quota = round(given["cpu_max"] * PERIOD) if "cpu_max" in given else -1
    # Both scales are systemd's. That for shares keeps the ratios between weights.
    shares = round(given.get("cpu_weight", 100) * 1024 / 100)
    weight = given.get("io_weight", 100)
    controls = [
        _plain(given, "memory_max", "memory.limit_in_bytes", "-1"),
        Control("swap_max", "memory.memsw.limit_in_bytes", str(both), "-1"),
        Control("cpu_weight", "cpu.shares", str(shares), "1024"),
        Control("cpu_max", "cpu.cfs_period_us", str(PERIOD), str(PERIOD)),
        Control("cpu_max", "cpu.cfs_quota_us", str(quota), "-1"),
        _plain(given, "pids_max", "pids.max", "max"),
        Control("io_weight", "blkio.bfq.weight", str(min(weight, 100 + (weight - 100) // 11)), "100"),
    ]
    for key, name in V1_THROTTLES.items():
        rows = {disks.get(device): each[key] for device, each in given.get("io_max", {}).items() if key in each}
        controls.append(Control("io_max", f"blkio.throttle.{name}_device", _lines(rows), ""))
    return controls


def normal(file: str, shown: str) -> str:
    """What the kernel shows, in the spelling of Control.wanted."""
    if file.endswith("limit_in_bytes"):
        # Unlimited is the largest multiple of the page size.
        return "-1" if int(shown) >= 2**62 else shown
    if file in ("io.weight", "blkio.bfq.weight"):
        return shown.split("\n")[0].split()[-1]
    return "\n".join(sorted(shown.split("\n")))


def spell(file: str, old: str, new: str) -> list[str]:
    """The writes that turn one text into another. A device that is no longer named needs a write too."""
    if file != "io.max" and not file.startswith("blkio.throttle."):
        return [new]
    unlimited = " ".join(f"{key}=max" for key in IO_KEYS) if file == "io.max" else "0"
    dropped = {line.split()[0] for line in old.splitlines()} - {line.split()[0] for line in new.splitlines()}
    return [*(f"{disk} {unlimited}" for disk in sorted(dropped)), *new.splitlines()]
