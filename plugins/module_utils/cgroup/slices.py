"""Declared groups as systemd slices, on v2."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator

from .. import files, systemd
from ..errors import PaddockError
from ..files import File
from . import paths
from .abilities import Abilities
from .declaration import Intent
from .settings import IO_KEYS, Settings

PROPERTIES = {
    "memory_max": "MemoryMax",
    "memory_high": "MemoryHigh",
    "memory_low": "MemoryLow",
    "swap_max": "MemorySwapMax",
    "cpu_weight": "CPUWeight",
    "cpus": "AllowedCPUs",
    "mems": "AllowedMemoryNodes",
    "pids_max": "TasksMax",
    "io_weight": "IOWeight",
}
IO_PROPERTIES = dict(zip(IO_KEYS, ("IOReadBandwidthMax", "IOWriteBandwidthMax", "IOReadIOPSMax", "IOWriteIOPSMax")))
# The setting that each property of a drop-in would override.
OVERRIDES = {
    **{name: key for key, name in PROPERTIES.items()},
    **dict.fromkeys(IO_PROPERTIES.values(), "io_max"),
    **dict.fromkeys(("CPUQuota", "CPUQuotaPeriodSec"), "cpu_max"),
    "MemoryLimit": "memory_max",
    "CPUShares": "cpu_weight",
    "BlockIOWeight": "io_weight",
}
SET_PROPERTY = ("/etc/systemd/system.control", "/run/systemd/system.control")
DROP_INS = (*SET_PROPERTY, systemd.UNITS, systemd.RUNTIME_UNITS, "/usr/lib/systemd/system")
AT_BOOT = f"{systemd.UNITS}/slices.target.d/paddock.conf"


def render(path: str, given: Settings) -> str:
    lines = ["MemoryAccounting=yes", "TasksAccounting=yes"]
    lines += [f"{name}={given[key]}" for key, name in PROPERTIES.items() if key in given]
    if "cpu_max" in given:
        lines.append(f"CPUQuota={round(given['cpu_max'] * 100)}%")
    for device, limits in sorted(given.get("io_max", {}).items()):
        node = systemd.quote(device if device.startswith("/") else f"/dev/block/{device}")
        lines += [f"{IO_PROPERTIES[key]}={node} {limits[key]}" for key in IO_KEYS if key in limits]
    return systemd.unit_text(Unit=[f"Description=Paddock group {path}"], Slice=lines)


def units(host: Abilities, intent: Intent) -> Iterator[File]:
    """The slices' files, and the removal of what `systemctl set-property` left to override them."""
    groups = intent.record.groups
    present = {f"{top}/{name}" for top in DROP_INS if os.path.isdir(top) for name in os.listdir(top)}
    for path in sorted({*intent.scope, *intent.remove}):
        group, name = groups.get(path), paths.slice_name(path)
        for top, persistent in ((systemd.UNITS, True), (systemd.RUNTIME_UNITS, False)):
            file = f"{top}/{name}"
            ours = file not in present or (files.read(file).content or b"").startswith(files.HEADER.encode())
            if group and not group.implied and not ours:
                raise PaddockError(f"{path}: {file} is not Paddock's. Remove it, or name the group otherwise.")
            if ours:
                needed = group and not group.implied and group.persistent == persistent
                yield File.text(file, render(path, group.settings) if group and needed else None)
        scope = intent.scope.get(path, frozenset(OVERRIDES.values()))
        pooled = host.pool_of(path) and path not in intent.remove
        yield from _overrides(path, scope - {"cpus", "mems"} if pooled else scope, present, path in intent.remove)
    wants = [f"Wants={paths.slice_name(path)}" for path in sorted(groups) if groups[path].persistent]
    yield File.text(AT_BOOT, systemd.unit_text(Unit=wants) if wants else None)


def _overrides(path: str, scope: Collection[str], present: Collection[str], leaving: bool) -> Iterator[File]:
    prefixes = (paths.slice_name(above).replace(".slice", "-.slice") for above in paths.lineage(path)[:-1])
    names = (paths.slice_name(path), *prefixes, "slice")
    for folder in (each for top in DROP_INS for name in names if (each := f"{top}/{name}.d") in present):
        for file in (f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".conf")):
            with open(file, errors="replace") as text:
                clashes = [key for key in re.findall(r"(?m)^\s*(\w+)\s*=", text.read()) if OVERRIDES.get(key) in scope]
            if clashes and folder.startswith(SET_PROPERTY):
                yield File(file)
            elif clashes and not leaving:
                raise PaddockError(
                    f"{path}: {OVERRIDES[clashes[0]]}: {file} sets {clashes[0]}, which would override it. "
                    "Move the value into the declaration, and remove the line."
                )


def start(groups: Collection[str]) -> None:
    if groups:
        systemd.systemctl("start", "--", *map(paths.slice_name, groups))


def stop(groups: Collection[str]) -> None:
    # Without the job mode, a service that is only meant to join the slice would be stopped with it.
    if groups:
        systemd.systemctl("stop", "--job-mode=ignore-dependencies", "--", *map(paths.slice_name, groups))
