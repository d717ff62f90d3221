#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: cgroup_info
short_description: Describe a host's cgroups and CPUs
description:
  - Reads the kernel, and answers in the same terms on cgroup v1, hybrid and v2.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common.info
options:
  paths:
    description: The logical paths of the groups to describe. By default, all that are Paddock's.
    type: list
    elements: str
    default: []
    aliases: [path]
"""

EXAMPLES = r"""
- name: Read one group
  paddock.batch.cgroup_info:
    path: batch
  register: host

- name: Show its memory
  ansible.builtin.debug:
    var: host.groups.batch.usage.memory_bytes
"""

RETURN = r"""
mode:
  description: V(v1), V(hybrid) or V(v2).
  type: str
  returned: success
systemd:
  description: Whether systemd runs.
  type: bool
  returned: success
controllers:
  description: The controllers that groups can use.
  type: list
  elements: str
  returned: success
topology:
  description:
    - The online C(cpus), the counts of C(sockets) and C(cores), the CPUs of each of the C(numa_nodes),
      C(memory_bytes), and C(threads) with the C(id), C(core), C(cache), C(socket) and C(node) of each CPU.
  type: dict
  returned: success
pressure:
  description: The host's pressure stall figures for C(cpu), C(memory) and C(io). Empty if the kernel has none.
  type: dict
  returned: success
groups:
  description:
    - By path, each group's C(real_path), C(exists) and C(managed) and, if it exists, C(owner), C(services),
      C(limits), C(usage) and C(pressure), which needs v2.
    - C(limits) uses the names of the settings, with bytes for sizes and null for no limit.
    - C(usage) has C(memory_bytes), C(peak_memory_bytes), C(unreclaimable_bytes), C(oom_kills),
      C(cpu_seconds), C(pids) and C(processes). Each is null if the kernel, or this user, cannot count it.
  type: dict
  returned: success
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.cgroup import info, paths
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {
    "argument_spec": {"paths": {"type": "list", "elements": "str", "default": [], "aliases": ["path"]}},
    "supports_check_mode": True,
}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    return info.describe([paths.parse(path) for path in params["paths"]])


if __name__ == "__main__":
    entry.main(SPEC, work)
