#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: htcondor
short_description: Converge a host's HTCondor in one call
description:
  - Does all the work of the role P(paddock.batch.htcondor#role) except for packages, which it asks the role for.
    Use the role.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
  - paddock.batch.common.bundle
options:
  state:
    description: The role's C(htcondor_state).
    type: str
    choices: [present, absent]
    default: present
  roles:
    description: The role's C(htcondor_roles).
    type: raw
  managers:
    description: The role's C(htcondor_managers).
    type: raw
  security:
    description: The role's C(htcondor_security).
    type: raw
    default: true
  secret:
    description: The role's C(htcondor_secret).
    type: raw
  retire_old_keys:
    description: The role's C(htcondor_retire_old_keys).
    type: raw
    default: false
  host_name:
    description: The role's C(htcondor_host_name).
    type: str
  allow_read:
    description: The role's C(htcondor_allow_read).
    type: raw
    default: ["*"]
  uid_domain:
    description: The role's C(htcondor_uid_domain).
    type: str
  install:
    description: The role's C(htcondor_install).
    type: str
    default: auto
  version:
    description: The role's C(htcondor_version).
    type: raw
  mirror:
    description: The role's C(htcondor_mirror).
    type: str
  firewall:
    description: The role's C(htcondor_firewall).
    type: raw
    default: true
  started:
    description: The role's C(htcondor_started).
    type: raw
    default: auto
  restart:
    description: The role's C(htcondor_restart).
    type: raw
    default: true
  require_cgroups:
    description: The role's C(htcondor_require_cgroups).
    type: raw
    default: true
  slots:
    description: The role's C(htcondor_slots).
    type: raw
  gpus:
    description: The role's C(htcondor_gpus).
    type: raw
    default: false
  resources:
    description: The role's C(htcondor_resources).
    type: raw
  memory_policy:
    description: The role's C(htcondor_memory_policy).
    type: raw
  memory_limit:
    description: The role's C(htcondor_memory_limit).
    type: raw
  retirement:
    description: The role's C(htcondor_retirement).
    type: raw
  attributes:
    description: The role's C(htcondor_attributes).
    type: raw
  health_checks:
    description: The role's C(htcondor_health_checks).
    type: raw
  start:
    description: The role's C(htcondor_start).
    type: raw
  knobs:
    description: The role's C(htcondor_knobs).
    type: raw
  content:
    description: The role's C(htcondor_content).
    type: raw
  credentials:
    description: The host's own keys and token. The action plugin sets it.
    type: dict
  planned:
    description: In check mode, what the roles C(cgroups) and C(cpusets) would have recorded. The action plugin sets it.
    type: dict
  confirm_name:
    description: Whether to check the token's name against the host's. The action plugin sets it.
    type: bool
    default: false
  negotiator:
    description: Whether a manager runs the negotiator. The action plugin turns it off on all but the first.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Make a host with HTCondor installed a pool of its own
  paddock.batch.htcondor:
    roles: [manager, submit, execute]
    secret: "{{ vault_pool_secret }}"
"""

RETURN = r"""
install:
  description: What the role must install before it calls again.
  type: dict
  returned: when the package is missing or of another version
uninstall:
  description: The package manager with which the role must remove the package.
  type: str
  returned: when the package is to go
restart_pending:
  description: Whether a restart is owed. The other results of M(paddock.batch.htcondor_config) come with it.
  type: bool
  returned: success
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import host
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

RAW = (
    *("roles", "managers", "version", "slots", "resources", "memory_policy", "memory_limit", "retirement"),
    *("attributes", "health_checks", "start", "knobs", "content"),
)

SPEC = {
    "argument_spec": {
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "secret": {"type": "raw", "no_log": True},
        "credentials": {"type": "dict", "no_log": True},
        "planned": {"type": "dict"},
        "allow_read": {"type": "raw", "default": ["*"]},
        "install": {"type": "str", "default": "auto"},
        "security": {"type": "raw", "default": True},
        "started": {"type": "raw", "default": "auto"},
        "negotiator": {"type": "bool", "default": True},
        "confirm_name": {"type": "bool", "default": False},
        **{name: {"type": "raw", "default": default, "no_log": False} for name, default in host.FLAGS.items()},
        **{name: {"type": "str"} for name in ("host_name", "uid_domain", "mirror")},
        **{name: {"type": "raw"} for name in RAW},
        **entry.BUNDLE_OPTION,
    },
    "supports_check_mode": True,
}
NEEDS = "htcondor2"


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    return host.absent(outcome) if params["state"] == "absent" else host.present(params, outcome)


if __name__ == "__main__":
    entry.main(SPEC, work, NEEDS)
