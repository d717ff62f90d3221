"""What a host can honour, and which settings of a declaration it cannot."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .. import cpulist, kernel, topology
from . import paths
from .declaration import Intent
from .hierarchy import Hierarchy
from .settings import Settings

# Each setting's controller, and a file that shows that the kernel was built with it.
V2_NEEDS = {
    **dict.fromkeys(("memory_max", "memory_high", "memory_low"), ("memory", "memory.max")),
    "swap_max": ("memory", "memory.swap.max"),
    "cpu_weight": ("cpu", "cpu.weight"),
    "cpu_max": ("cpu", "cpu.max"),
    **dict.fromkeys(("cpus", "mems"), ("cpuset", "cpuset.cpus")),
    "pids_max": ("pids", "pids.max"),
    "io_weight": ("io", "io.weight"),
    "io_max": ("io", "io.max"),
}
V1_NEEDS = {
    "memory_max": ("memory", "memory.limit_in_bytes"),
    "swap_max": ("memory", "memory.memsw.limit_in_bytes"),
    "cpu_weight": ("cpu", "cpu.shares"),
    "cpu_max": ("cpu", "cpu.cfs_quota_us"),
    **dict.fromkeys(("cpus", "mems"), ("cpuset", "cpuset.cpus")),
    "pids_max": ("pids", "pids.max"),
    "io_weight": ("blkio", "blkio.bfq.weight"),
    "io_max": ("blkio", "blkio.throttle.read_bps_device"),
}
NOT_ON_V1 = {
    "memory_high": "cgroup v1 cannot throttle at a memory level. Use memory_max, or boot with cgroup v2",
    "memory_low": "cgroup v1 cannot protect memory from reclaim. Drop it, or boot with cgroup v2",
}


@dataclass(frozen=True)
class Abilities:
    """`lacks` gives the reason for each setting that cannot be honoured; `unsure` could not be probed.

    `disks` gives MAJOR:MINOR for each device in use, and `spare` a value of cpus and mems that restricts nothing.
    """

    hierarchy: Hierarchy
    lacks: Mapping[str, str]
    unsure: frozenset[str]
    ids: Mapping[str, frozenset[int]]
    spare: Mapping[str, str]
    disks: Mapping[str, str | None]
    pools: Mapping[str, Mapping[str, str]]

    def pool_of(self, path: str) -> str | None:
        return next((parent for parent in self.pools if paths.within(path, parent)), None)


def disk_of(device: str) -> str | None:
    """The whole disk behind a device node, a file on it, or MAJOR:MINOR. The kernel refuses a partition."""
    if not re.fullmatch(r"[0-9]+:[0-9]+", device):
        if not (device.startswith("/") and os.path.exists(device)):
            return None
        status = os.stat(device)
        number = status.st_rdev if stat.S_ISBLK(status.st_mode) else status.st_dev
        device = f"{os.major(number)}:{os.minor(number)}"
    folder = f"/sys/dev/block/{device}"
    return kernel.read(f"{folder}/../dev" if os.path.exists(f"{folder}/partition") else f"{folder}/dev")


def _has(hierarchy: Hierarchy, controller: str, file: str) -> bool | None:
    """Many files are missing from a root group, so look at a child too. None if there is none to look at."""
    root = hierarchy.mounts[controller]
    if os.path.exists(f"{root}/{file}"):
        return True
    if hierarchy.unified and controller not in (kernel.read(f"{root}/cgroup.subtree_control") or "").split():
        return None
    child = next((entry.path for entry in os.scandir(root) if entry.is_dir()), None)
    return os.path.exists(f"{child}/{file}") if child else None


def probe(hierarchy: Hierarchy, intent: Intent, pools: Mapping[str, Mapping[str, str]]) -> Abilities:
    lacks, unsure = {} if hierarchy.unified else dict(NOT_ON_V1), set()
    for key, (controller, file) in (V2_NEEDS if hierarchy.unified else V1_NEEDS).items():
        if controller not in hierarchy.mounts:
            lacks[key] = f"the {controller} controller is not available. Enable it on the kernel's command line"
        elif (found := _has(hierarchy, controller, file)) is None:
            unsure.add(key)
        elif not found:
            lacks[key] = f"this kernel has no {file}. Drop the setting, or enable it in the kernel"
    if not hierarchy.systemd:
        lacks["services"] = "systemd does not run here. Drop the setting"
    ids = {"cpus": topology.online_cpus(), "mems": topology.memory_nodes()}
    for key, online in ids.items():
        file = f"cpuset.{key}.effective" if hierarchy.unified else f"cpuset.{key}"
        ids[key] = cpulist.parse(kernel.read(f"{hierarchy.folder('', 'cpuset')}/{file}") or "") or online
    spare = {
        key: kernel.read(f"{topology.SYSTEM}/{kind}/possible") or "0"
        for key, kind in (("cpus", "cpu"), ("mems", "node"))
    }
    devices = {device for group in intent.record.groups.values() for device in group.settings.get("io_max", ())}
    disks = {device: disk_of(device) for device in devices}
    return Abilities(hierarchy, lacks, frozenset(unsure), ids, spare, disks, pools)


def problems(host: Abilities, intent: Intent) -> Iterator[tuple[str, str, str]]:
    """(group, setting, reason) for each setting in scope that this host cannot honour."""
    groups = intent.record.groups
    for path, scope in sorted(intent.scope.items()):
        given = groups[path].settings if path in groups else {}
        # On v1, swap_max depends on memory_max.
        for key in sorted((scope | {"swap_max"}) & given.keys()):
            above = [groups[each].settings for each in paths.lineage(path)[:-1] if each in groups]
            if reason := host.lacks.get(key) or _problem(host, path, key, given, above):
                yield path, key, reason


def _problem(host: Abilities, path: str, key: str, given: Settings, above: list[Settings]) -> str | None:
    if key == "swap_max" and not host.hierarchy.unified and "memory_max" not in given:
        return "cgroup v1 limits swap only together with memory. Set memory_max too"
    if key == "owner" and given[key]["uid"] is None:
        return f"there is no user {given[key]['name']!r}. Create the account first"
    if key == "io_max":
        disks = [host.disks[device] for device in given[key]]
        if None in disks:
            return f"{list(given[key])[disks.index(None)]!r} is not on a block device. Name a disk"
        if len(set(disks)) < len(disks):
            return "two of its devices are on one disk, and the kernel limits whole disks. Keep one"
    if key in ("cpus", "mems"):
        return _ids_problem(host, path, key, given[key], [each[key] for each in above if key in each])
    return None


def _ids_problem(host: Abilities, path: str, key: str, given: str, above: list[str]) -> str | None:
    if pool := host.pool_of(path):
        return f"the cpuset ledger owns it under {pool}. Use a reservation"
    wanted = cpulist.parse(given)
    for allowed, whose in (
        (host.ids[key], "this host"),
        *((cpulist.parse(ids), "a parent") for ids in above),
    ):
        if not wanted <= allowed:
            return f"{given} is not within {cpulist.render(allowed)}, which {whose} has. Choose from those"
    for parent, pool_ids in host.pools.items():
        if key == "cpus" and paths.within(parent, path) and not cpulist.parse(pool_ids["cpus"]) <= wanted:
            return f"{given} leaves out some of the CPUs {pool_ids['cpus']} of the cpuset {parent}. Include them"
    return None
