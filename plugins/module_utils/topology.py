"""The host's online CPUs, cores, caches and NUMA nodes."""

from __future__ import annotations

import glob
import os
from typing import NamedTuple

from . import cpulist, kernel

SYSTEM = "/sys/devices/system"


class Cpu(NamedTuple):
    """One hardware thread. `core` and `cache` are the lowest online CPU that shares it."""

    id: int
    core: int
    cache: int
    socket: int
    node: int


def _ids(path: str) -> frozenset[int]:
    return cpulist.parse(kernel.read(path) or "")


def online_cpus() -> frozenset[int]:
    return _ids(f"{SYSTEM}/cpu/online")


def memory_nodes() -> frozenset[int]:
    # A kernel built without NUMA has no such file, and one node.
    return _ids(f"{SYSTEM}/node/has_memory") or frozenset({0})


def read() -> list[Cpu]:
    nodes = {
        cpu: int(os.path.basename(folder)[4:])
        for folder in glob.glob(f"{SYSTEM}/node/node[0-9]*")
        for cpu in _ids(f"{folder}/cpulist")
    }
    cpus = []
    for cpu in sorted(online_cpus()):
        folder = f"{SYSTEM}/cpu/cpu{cpu}"
        last_level = max(glob.glob(f"{folder}/cache/index[0-9]"), default=f"{folder}/cache")
        cpus.append(
            Cpu(
                id=cpu,
                core=min(_ids(f"{folder}/topology/thread_siblings_list"), default=cpu),
                cache=min(_ids(f"{last_level}/shared_cpu_list"), default=0),
                socket=int(kernel.read(f"{folder}/topology/physical_package_id") or 0),
                node=nodes.get(cpu, 0),
            )
        )
    return cpus
