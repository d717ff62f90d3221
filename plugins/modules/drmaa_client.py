#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: drmaa_client
short_description: Wire a DRMAA submit host and prove it (the role drmaa calls this)
description:
  - Does all of the role's work but installing packages and registering the host, for which it returns RV(steps).
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
  - paddock.batch.common.bundle
options:
  state:
    description: V(absent) unregisters the host and removes the settings. Packages stay.
    type: str
    choices: [present, absent]
    default: present
  engine:
    description: V(gridengine), V(torque), V(pbs) (OpenPBS or PBS Professional) or V(slurm).
    type: str
    default: gridengine
  master:
    description: The master's host name. Empty leaves the client pointing where it does.
    type: str
  host_name:
    description: This host's name as the master knows it. By default its fully qualified name.
    type: str
  register:
    description: Keep the host in the master's list of submit hosts.
    type: bool
    default: false
  packages:
    description: What to install if the client or the library is missing, in place of the distribution's usual packages.
    type: raw
  library:
    description: The path of C(libdrmaa.so). By default the engine's usual places are searched.
    type: str
  sge_root:
    description: Grid Engine's C(SGE_ROOT). By default C(/var/lib/gridengine), or the account's own value.
    type: str
  sge_cell:
    description: Grid Engine's C(SGE_CELL). By default C(default), or the account's own value.
    type: str
  queue:
    description: The queue or partition of jobs that name none.
    type: str
  categories:
    description: >-
      Job categories by name. Each is a description such as C({cores: 4, memory: 8G}), or native options as text.
    type: raw
  parallel_environment:
    description: Grid Engine's parallel environment for jobs with several cores.
    type: str
    default: smp
  gpu_resource:
    description: >-
      Grid Engine's consumable for GPUs. Add C(/slot) if it is counted per slot. Without it, GPUs are refused there.
    type: str
  environment:
    description: Further variables, such as C(SGE_QMASTER_PORT). Every user can read them.
    type: raw
  services:
    description: The systemd services that submit jobs. They get the variables and are never restarted.
    type: raw
  users:
    description: >-
      Users as whom a job is run for proof. With no users and no services, it is whoever logged in, or C(nobody) for
      root.
    type: raw
  python:
    description: The Python of the proof, such as that of a service's virtual environment. By default Ansible's.
    type: str
  prove:
    description: When a job is run for proof. V(changed) is after a change; the others are V(always) and V(never).
    type: str
    default: changed
  deadline:
    description: How long that job may take. Then it is cancelled and reported as accepted but not run.
    type: str
    default: 60s
  final:
    description: The steps have been taken, so ask for no more.
    type: bool
    default: false
  binding:
    description: The source of the Python binding. The action plugin sets it.
    type: dict
"""

EXAMPLES = r"""
- name: Wire a host that has its packages and is registered
  paddock.batch.drmaa_client:
    master: ge
    services: [galaxy]
"""

RETURN = r"""
environment:
  description: The variables.
  type: dict
  returned: once the library is there
restart_pending:
  description: The services that run without the variables.
  type: list
  elements: str
  returned: success
not_wired:
  description: What could not be set up here, each with the reason.
  type: list
  elements: str
  returned: once the library is there
proofs:
  description: For each service and user, what M(paddock.batch.drmaa_job) would return.
  type: list
  elements: dict
  returned: when jobs were run
steps:
  description: The C(packages) to install and the C(registration) to make before the next call.
  type: dict
  returned: when there are any
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.drmaa import converge
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {
    "argument_spec": {
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "engine": {"type": "str", "default": "gridengine"},
        "master": {"type": "str"},
        "host_name": {"type": "str"},
        "register": {"type": "bool", "default": False},
        "packages": {"type": "raw"},
        "library": {"type": "str"},
        "sge_root": {"type": "str"},
        "sge_cell": {"type": "str"},
        "queue": {"type": "str"},
        "categories": {"type": "raw"},
        "parallel_environment": {"type": "str", "default": "smp"},
        "gpu_resource": {"type": "str"},
        "environment": {"type": "raw"},
        "services": {"type": "raw"},
        "users": {"type": "raw"},
        "python": {"type": "str"},
        "prove": {"type": "str", "default": "changed"},
        "deadline": {"type": "str", "default": "60s"},
        "final": {"type": "bool", "default": False},
        "binding": {"type": "dict"},
        **entry.BUNDLE_OPTION,
    },
    "supports_check_mode": True,
}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    return converge.converge(params, outcome)


if __name__ == "__main__":
    entry.main(SPEC, work)
