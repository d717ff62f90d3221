"""The host's cgroups, described."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from .. import cpulist, topology, values
from . import hierarchy as hierarchies
from . import members, record, usage
from .hierarchy import Hierarchy


def describe_topology() -> dict[str, Any]:
    cpus = topology.read()
    nodes = sorted({cpu.node for cpu in cpus} | topology.memory_nodes())
    return {
        "cpus": cpulist.render(cpu.id for cpu in cpus),
        "sockets": len({cpu.socket for cpu in cpus}),
        "cores": len({cpu.core for cpu in cpus}),
        "threads": [cpu._asdict() for cpu in cpus],
        "numa_nodes": {str(node): cpulist.render(cpu.id for cpu in cpus if cpu.node == node) for node in nodes},
        "memory_bytes": values.host_memory(),
    }


def _processes(folder: str) -> int | None:
    """None if an owner has closed a group in it to this user."""
    try:
        return len(members.pids(folder))
    except PermissionError:
        return None


def describe_group(hierarchy: Hierarchy, path: str, group: record.Group | None) -> dict[str, Any]:
    real = hierarchy.real(path)
    found = {
        "real_path": real,
        "exists": any(map(os.path.isdir, hierarchy.folders(real))),
        "managed": bool(group),
    }
    if not found["exists"]:
        return found
    declared = group.settings if group else {}
    return {
        **found,
        "owner": declared.get("owner", {}).get("name"),
        "services": declared.get("services", []),
        "limits": usage.limits(hierarchy, real),
        "usage": {**usage.usage(hierarchy, real), "processes": _processes(hierarchy.folder(real))},
        "pressure": usage.pressure(f"{hierarchy.folder(real)}/{{}}.pressure"),
    }


def describe(wanted: Sequence[str] = ()) -> dict[str, Any]:
    """The host and the named groups, by default all that are Paddock's."""
    hierarchy, groups = hierarchies.detect(), record.load().groups
    return {
        "mode": hierarchy.mode,
        "systemd": hierarchy.systemd,
        "controllers": sorted(hierarchy.mounts),
        "topology": describe_topology(),
        "pressure": usage.pressure("/proc/pressure/{}"),
        "groups": {path: describe_group(hierarchy, path, groups.get(path)) for path in wanted or sorted(groups)},
    }
