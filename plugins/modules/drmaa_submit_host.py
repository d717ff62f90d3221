#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: drmaa_submit_host
short_description: Register submit hosts with their master
description:
  - Runs on the master or an administrative host, as root or a manager.
  - It edits Grid Engine's submit hosts, Torque's C(submit_hosts) or OpenPBS's C(acl_hosts). Slurm has no such list.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
options:
  name:
    description: The submit hosts' names.
    type: list
    elements: str
    required: true
  state:
    description: Whether they may submit.
    type: str
    choices: [present, absent]
    default: present
  engine:
    description: V(gridengine), V(torque), V(pbs) (OpenPBS or PBS Professional) or V(slurm).
    type: str
    default: gridengine
  sge_root:
    description: Grid Engine's C(SGE_ROOT) on this host. By default the client's own.
    type: str
  sge_cell:
    description: Grid Engine's C(SGE_CELL). By default the client's own.
    type: str
"""

EXAMPLES = r"""
- name: Let this host submit
  paddock.batch.drmaa_submit_host:
    name: "{{ inventory_hostname }}"
  delegate_to: ge
"""

RETURN = r"""
hosts:
  description: The master's list.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry, values
from ansible_collections.paddock.batch.plugins.module_utils.drmaa import install, native, registry
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {
    "argument_spec": {
        "name": {"type": "list", "elements": "str", "required": True},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "engine": {"type": "str", "default": "gridengine"},
        "sge_root": {"type": "str"},
        "sge_cell": {"type": "str"},
    },
    "supports_check_mode": True,
}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    engine = native.engine_name(params["engine"], choices=native.DRMAA_ENGINES)
    names = [registry.host_name(name, "name") for name in values.names(params["name"], "name")]
    variables = {key.upper(): params[key] for key in ("sge_root", "sge_cell") if params[key]}
    variables.update(install.client_path(engine, params["sge_root"] or ""))
    return {"hosts": registry.converge(engine, names, params["state"] == "present", variables, outcome)}


if __name__ == "__main__":
    entry.main(SPEC, work)
