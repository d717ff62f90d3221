"""What may be stopped, and the kernel's means of stopping it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import TypeVar

from .. import kernel
from ..cgroup import members, paths, record
from ..cgroup.hierarchy import Hierarchy
from ..errors import PaddockError
from .policy import JOB_PATHS, MIB, Config, Policy
from .tree import Group, Tree

# A share of a large host would be far more than anything needs.
MAX_RESERVE = 4096 * MIB
Key = TypeVar("Key")


def rule(config: Config, group: Group) -> tuple[Policy, int] | None:
    """A group's policy, and the bytes of which its thresholds are ratios."""
    if group.holder:
        policy, base = config.job_policy, group.job["request_bytes"] if group.job else None
    else:
        owner = config.owner(group.name) if group.inside else None
        policy, base = config.policies[owner] if owner else None, group.limit
        if policy and (policy.ratios[0] >= 1 or any(paths.within(group.name, path) for path in JOB_PATHS)):
            return None
    return (policy, base) if policy and base and not config.protects(group.name) else None


def spared(tree: Tree, config: Config, group: Group) -> bool:
    """Whether stopping this group would also stop something that its policy does not cover."""
    below = list(group.downward())[1:]
    if group.holder:
        return False
    if any(each.real in config.bases or each.holder or config.protects(each.name) for each in below):
        return True
    if paths.within(tree.hierarchy.group_of("self") or "", group.real):
        return True
    # Among slices, a group's own services are folders below it.
    own = [name for name in group.children if name.endswith(".service") and name != "condor.service"]
    others = [child for name, child in group.children.items() if not (tree.hierarchy.slices and name in own)]
    with contextlib.suppress(PermissionError):  # Only `oom top` of an ordinary user can meet a closed group.
        if not members.pids(*map(tree.folder, others)):
            return False
    # A declared group's limit is a budget that the groups in it share. Only those are victims.
    try:
        return group.name in config.policies or record.has(group.name)
    except PaddockError:
        return True


def reserve(limit: int, short: float) -> float:
    """The room below which a parent runs short."""
    return min((1 - short) * limit, MAX_RESERVE)


def furthest_over(jobs: Mapping[Key, tuple[int, int]]) -> Key | None:
    """Of jobs given as (bytes used, bytes requested), the one with the most bytes over its request."""
    over = {job: used - request for job, (used, request) in jobs.items() if used > request}
    return max(over, key=over.__getitem__, default=None)


def host_memory() -> tuple[int, int]:
    """The total and the available bytes."""
    words = (kernel.read("/proc/meminfo") or "").split()
    total, available = (int(words[words.index(key) + 1]) * 1024 for key in ("MemTotal:", "MemAvailable:"))
    return total, available


def offer_to_kernel(folder: str) -> None:
    """If the kernel must act before HTCondor does, it takes this job and not one within its request."""
    for pid in members.pids(folder):
        with contextlib.suppress(kernel.Rejected):
            kernel.write(f"/proc/{pid}/oom_score_adj", 1000)


def kill(hierarchy: Hierarchy, real: str) -> bool:
    """One pass, safe against pid reuse. False if a fork may have escaped it, and the caller must come back."""
    folders = dict.fromkeys(hierarchy.folder(real, controller) for controller in ("memory", "freezer"))
    with contextlib.suppress(PaddockError):
        if present := list(filter(os.path.isdir, folders)):
            return members.strike(present)
    return True
