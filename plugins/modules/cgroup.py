#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: cgroup
short_description: Declare cgroups and their limits
description:
  - Gives the same limits on cgroup v1, hybrid and v2, with and without systemd.
    A setting that the host cannot honour is refused by name.
  - With O(path), only the named settings change. With O(groups), each group gets
    exactly its settings, and the others return to their defaults.
  - Every setting takes V(default), and every ceiling takes V(max).
  - It never stops or restarts a service of yours.
  - While a host has groups, it runs Paddock's broker, which serves C(paddock run).
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
  - paddock.batch.common.bundle
options:
  path:
    description: One group's logical path, such as V(batch/tasks). Missing parents are made.
    type: str
  groups:
    description: Many groups, as a mapping of each path to its settings.
    type: raw
  state:
    description: V(absent) removes the groups with all that is below them.
    type: str
    choices: [present, absent]
    default: present
  persistent:
    description: Whether the groups survive a reboot. New ones do, and existing ones stay as they are.
    type: bool
  purge:
    description: Also remove Paddock's groups that O(groups) does not name.
    type: bool
    default: false
  force:
    description: Kill processes that stand in the way of a lower O(memory_max) or of a removal.
    type: bool
    default: false
  built_in:
    description: Merge O(groups) with V(batch), V(batch/shared) and V(batch/condor), which holds HTCondor.
    type: bool
    default: false
  memory_max:
    description: The hard limit, as a size such as V(2G) or a percentage of the host's memory.
    type: raw
  memory_high:
    description: The level above which the group is throttled. Needs v2.
    type: raw
  memory_low:
    description: Memory that is protected from reclaim. Needs v2.
    type: raw
  swap_max:
    description: Swap on top of O(memory_max), which v1 needs with it.
    type: raw
  cpu_weight:
    description: The share of CPU time among siblings, from 1 to 10000. The default is 100.
    type: raw
  cpu_max:
    description: A ceiling in CPUs, such as V(2.5), in steps of 0.01.
    type: raw
  cpus:
    description: CPU ids, as V(0-3,8), a number or a list.
    type: raw
  mems:
    description: NUMA node ids, written like O(cpus).
    type: raw
  pids_max:
    description: The most processes and threads.
    type: raw
  io_weight:
    description: The share of disk time, from 1 to 10000. It acts on disks that use BFQ (v1) or io.cost (v2).
    type: raw
  io_max:
    description:
      - A mapping of each disk to its C(rbps) and C(wbps), which are sizes a second, and C(riops) and C(wiops).
      - A disk is a device, any path on it, or a quoted C(MAJOR:MINOR).
    type: raw
  owner:
    description: The account that may run tasks in the group. It cannot change the group's limits.
    type: raw
  max_cores:
    description: How many exclusive cores the owner may hold at once. The default is 0.
    type: raw
  services:
    description: The systemd services that run in the group from their next start.
    type: raw
"""

EXAMPLES = r"""
- name: Change one limit of one group
  paddock.batch.cgroup:
    path: batch/tasks
    memory_max: 2G

- name: Declare a tree
  paddock.batch.cgroup:
    groups:
      web: {memory_max: 25%, cpu_weight: 50}
      web/cache: {cpu_max: 1.5, pids_max: 200, services: [squid]}

- name: Remove it
  paddock.batch.cgroup:
    path: web
    state: absent
"""

RETURN = r"""
mode:
  description: The host's cgroup mode, which is V(v1), V(hybrid) or V(v2).
  type: str
  returned: success
paths:
  description: Each group's real path, below the root of a hierarchy.
  type: dict
  returned: success
  sample: {batch/tasks: batch.slice/batch-tasks.slice}
real_path:
  description: The same for the one group.
  type: str
  returned: with O(path)
restart_pending:
  description: The running services that reach their declared group only when they restart.
  type: list
  elements: str
  returned: success
pending:
  description: Groups whose lower limit or removal waits for what runs in them, each with the reason.
  type: dict
  returned: success
planned:
  description: The record of groups that a real run would leave, from which later roles predict their own changes.
  type: dict
  returned: in check mode, with a change
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.cgroup import converge, settings
from ansible_collections.paddock.batch.plugins.module_utils.cgroup.declaration import Request
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome
from ansible_collections.paddock.batch.plugins.module_utils.task import service

SPEC = {
    "argument_spec": {
        "path": {"type": "str"},
        "groups": {"type": "raw"},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "persistent": {"type": "bool"},
        **{flag: {"type": "bool", "default": False} for flag in ("purge", "force", "built_in")},
        **{key: {"type": "raw"} for key in settings.KEYS},
        **entry.BUNDLE_OPTION,
    },
    "mutually_exclusive": [("path", "groups")],
    "required_one_of": [("path", "groups")],
    "supports_check_mode": True,
}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    single = params["path"] is not None
    named = {key: params[key] for key in settings.KEYS if params[key] is not None}
    if named and not single:
        raise PaddockError(f"{', '.join(named)}: settings go with path, or under each entry of groups.")
    if single and (params["purge"] or params["built_in"]):
        raise PaddockError("purge and built_in go with groups, not with path.")
    request = Request(
        whole=not single,
        absent=params["state"] == "absent",
        persistent=params["persistent"],
        purge=params["purge"],
        force=params["force"],
    )
    given = {params["path"]: named} if single else params["groups"]
    with service.alongside(params["bundle"], outcome) as broker_units:
        result = converge.converge(given, request, params["bundle"], outcome, params["built_in"], broker_units)
    return {**result, "real_path": next(iter(result["paths"].values()))} if single else result


if __name__ == "__main__":
    entry.main(SPEC, work)
