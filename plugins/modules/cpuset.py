#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: cpuset
short_description: Split a group's CPUs into a shared pool and exclusive reservations
description:
  - Every child of the parent runs on the shared pool, which is what the system cores and the reservations leave.
  - A request that cannot be met changes nothing, and the error says what is free.
  - A reservation keeps its CPUs for as long as its request stays the same.
  - Reservations that C(paddock cpuset reserve) or C(paddock run) made are left alone.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
  - paddock.batch.common.bundle
options:
  parent:
    description:
      - The group whose CPUs are split. A host has one. It is made if it is missing.
      - The default is the host's present parent, or else V(batch).
    type: str
  system:
    description:
      - The CPUs that stay outside the parent, as a mapping with the keys C(cores) or C(cpus), C(numa_node) and
        C(placement). V({}) means none. Without this option they stay as they are.
      - With C(confine) true, system services and logins run only there.
      - With C(partition) true, the parent is also a kernel partition, on cgroup v2.
    type: raw
  name:
    description: One reservation, which becomes the group C(reserved/NAME) under the parent.
    type: str
  reservations:
    description: Many reservations, as a mapping of each name to the options from O(cores) to O(owner).
    type: raw
  cores:
    description: How many whole cores, with all their threads.
    type: raw
  cpus:
    description: CPU ids, as V(0-3,8), a number or a list.
    type: raw
  numa_node:
    description: The NUMA node from which O(cores) come.
    type: raw
  placement:
    description: V(pack), the default, uses one cache and node if it can. V(spread) uses as many as it can.
    type: raw
  services:
    description: The systemd services that run in the reservation from their next start.
    type: raw
  owner:
    description: The account that may use C(paddock run --reservation) with it, besides root.
    type: raw
  state:
    description:
      - V(absent) releases the named reservations. With none named, it turns cpusets off.
      - Processes go on, on the shared pool.
    type: str
    choices: [present, absent]
    default: present
  purge:
    description: Also release the declared reservations that this call does not name.
    type: bool
    default: false
  force:
    description: Turn cpusets off even though reservations that were made at run time exist.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Reserve two cores for a cache
  paddock.batch.cpuset:
    name: cache
    cores: 2
    services: [squid]

- name: Declare all of it
  paddock.batch.cpuset:
    system: {cores: 1, confine: true}
    reservations:
      cache: {cores: 2, numa_node: 1}
      daq: {cpus: 6-7}
    purge: true

- name: Turn cpusets off
  paddock.batch.cpuset:
    state: absent
"""

RETURN = r"""
parent:
  description: The cpuset parent.
  type: str
  returned: while cpusets are on
system:
  description: The CPUs of the system cores.
  type: str
  returned: while cpusets are on
shared:
  description: The CPUs of the shared pool just now.
  type: str
  returned: while cpusets are on
reservations:
  description: Each reservation with its C(cpus) and C(mems), and whether it is C(declared).
  type: dict
  returned: while cpusets are on
cpus:
  description: The CPUs of the one reservation.
  type: str
  returned: with O(name) and O(state=present)
restart_pending:
  description: The running services that enter or leave a reservation only when they restart.
  type: list
  elements: str
  returned: while cpusets are on
planned:
  description: The parent's C(cpus) and C(shared) pool after a real run, for the predictions of later roles.
  type: dict
  returned: in check mode, with a change
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry, values
from ansible_collections.paddock.batch.plugins.module_utils.cgroup import paths
from ansible_collections.paddock.batch.plugins.module_utils.cpuset import converge, declaration, ledger
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {
    "argument_spec": {
        **{key: {"type": "str"} for key in ("parent", "name")},
        **{key: {"type": "raw"} for key in ("system", "reservations", *declaration.KEYS)},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        **{flag: {"type": "bool", "default": False} for flag in ("purge", "force")},
        **entry.BUNDLE_OPTION,
    },
    "mutually_exclusive": [("name", "reservations")],
    "supports_check_mode": True,
}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    single, version = params["name"] is not None, params["bundle"]
    named = {key: params[key] for key in declaration.KEYS if params[key] is not None}
    if named and not single:
        raise PaddockError(f"{', '.join(named)}: these go with name, or under each entry of reservations.")
    parent = None if values.is_empty(params["parent"]) else paths.parse(params["parent"], "parent")
    given = {params["name"]: named} if single else params["reservations"]
    if params["state"] == "absent":
        if given is None:
            return converge.remove(parent, params["force"], version, outcome)
        drop = frozenset(map(ledger.parse_name, values.mapping(given, "reservations")))
        request = declaration.Request(parent, drop=drop)
        return converge.converge(request, version, outcome) if ledger.load_declared() else {}
    system = None if params["system"] is None else declaration.parse_system(params["system"])
    # In check mode an unknown owner is a warning: an earlier task of the same play may create the account.
    reservations = declaration.parse_reservations(given, outcome.warnings if outcome.check else None)
    request = declaration.Request(parent, system, reservations, purge=params["purge"])
    result = converge.converge(request, version, outcome)
    return {**result, "cpus": result["reservations"][next(iter(reservations))]["cpus"]} if single else result


if __name__ == "__main__":
    entry.main(SPEC, work)
