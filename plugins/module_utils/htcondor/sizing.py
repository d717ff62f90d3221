"""Sizing a startd from the declared cgroups. HTCondor itself ignores cpusets and most limits."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

from .. import cpulist, systemd, topology, values
from ..cgroup import hierarchy, paths, record
from ..cgroup.record import Group
from ..errors import PaddockError
from .daemons import SERVICE
from .parser import View

MIB = 2**20
BUILT_IN = "batch/condor"


def cpus(home: str, groups: Mapping[str, Group], pools: Mapping[str, Mapping[str, str]], online: frozenset[int]) -> int:
    allowed, ceiling = online, len(online)
    for path in paths.lineage(home):
        settings = groups[path].settings if path in groups else {}
        declared = pools[path]["shared"] if path in pools else settings.get("cpus")
        if declared:
            allowed &= cpulist.parse(declared)
        if settings.get("cpu_max"):
            ceiling = min(ceiling, math.floor(settings["cpu_max"]))
    return max(1, min(len(allowed), ceiling))


def _claimed(path: str, groups: Mapping[str, Group]) -> int:
    """A group's limit or, if it has none, the limits below it."""
    return groups[path].declared_memory or sum(_claimed(each, groups) for each in groups if paths.parent(each) == path)


def memory(home: str, groups: Mapping[str, Group], host: int, warnings: list[str]) -> int:
    """MiB for jobs: going down to the group, the tightest limit less what siblings may take, less the daemons' room."""
    left = tightest = host
    for path in paths.lineage(home):
        siblings = [each for each in groups if paths.parent(each) == paths.parent(path) and each != path]
        limit = (groups[path].declared_memory if path in groups else None) or host
        left, tightest = min(left - sum(_claimed(each, groups) for each in siblings), limit), min(tightest, limit)
    if left < tightest // 10:
        left = tightest // 10
        warnings.append(
            f"The limits of the groups beside {home} leave HTCondor almost no memory, so it gets "
            f"{values.format_size(left)} that they may also use. Lower those limits, or set the knob MEMORY."
        )
    room = min(max(left * 3 // 100, 128 * MIB), 2048 * MIB, left // 2)
    return max(1, (left - room) // MIB)


def _home(declared: record.Record) -> str | None:
    # Without systemd the record has no services.
    built_in = BUILT_IN if BUILT_IN in declared.groups and not systemd.running() else None
    return declared.services.get(SERVICE) or built_in


def defaults(planned: Mapping[str, Any], warnings: list[str]) -> dict[str, object]:
    """Nothing where HTCondor has no declared group. In check mode, `planned` stands in for records yet to change."""
    if plan := planned.get("cgroups"):
        declared = record.Record(**{**plan, "groups": {path: Group(**each) for path, each in plan["groups"].items()}})
    else:
        declared = record.load()
    pools = planned["cpusets"] if "cpusets" in planned else record.pools()
    tree, home = hierarchy.detect() if declared.groups else None, _home(declared)
    if not (tree and home):
        return {}
    result: dict[str, object] = {
        "NUM_CPUS": cpus(home, declared.groups, pools, topology.online_cpus()),
        # The record's figure does not move by a few pages with each kernel, which would ask for a restart.
        "MEMORY": memory(home, declared.groups, declared.memory or values.host_memory(), warnings),
    }
    # On v2 the base is relative to the service's own group.
    if not tree.unified:
        result["BASE_CGROUP"] = f"{tree.real(home)}/htcondor"
    elif not tree.systemd:
        warnings.append(f"Without systemd, jobs are under {home} only if condor_master is started in it.")
    return result


def require_cgroups(view: View, version: str) -> None:
    """Where it cannot make groups, HTCondor runs jobs with no limits and says so only in the starter's log."""
    base, root = View(view.settings, "STARTER").get("BASE_CGROUP"), hierarchy.ROOT
    problem = None
    if not base.value:
        problem = f"BASE_CGROUP is empty ({base.source})"
    elif os.path.exists(f"{root}/cgroup.controllers"):
        if "memory" not in hierarchy.detect().mounts:
            problem = "the memory controller is not available. Check the kernel's command line"
        elif not os.access(root, os.W_OK):
            problem = f"{root} is read-only"
        elif [int(part) for part in version.split(".")[:2]] < [23, 8] and (home := _home(record.load())):
            problem = f"version {version} puts them outside the group {home}. Set htcondor_version to '24.0' or later"
    else:
        needed = [f"{root}/{name}" for name in ("memory", "cpu,cpuacct", "freezer")]
        lacking = [path for path in needed if not os.access(f"{path}/cgroup.procs", os.W_OK)]
        if lacking:
            problem = f"it needs a writable cgroup hierarchy at {' and '.join(lacking)}. Mount one there"
    if problem:
        raise PaddockError(
            f"HTCondor would run jobs without cgroups, and so without limits: {problem}. "
            "To accept that, set htcondor_require_cgroups to false."
        )
