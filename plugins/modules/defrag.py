#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: defrag
short_description: Install the defrag agent and its startd policy
description:
  - Installs, in one call, the agent that frees room for large HTCondor jobs, the startd policy that it needs, or both.
  - It works on any HTCondor pool, changes no file but its own, and restarts no HTCondor daemon.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
  - paddock.batch.common.bundle
options:
  agent:
    description: Whether the agent runs here. By default it does if the host has a negotiator.
    type: raw
  policy:
    description: Whether the startd policy is here. By default it is if the host has a startd.
    type: raw
  settings:
    description: The agent's settings, named as the variables of the role C(defrag) are, less C(defrag_).
    type: raw
  token:
    description: An IDTOKEN with READ on the pool and WRITE on its startds, for a pool whose security is not Paddock's.
    type: str
  state:
    description: V(absent) removes the agent, its records and the policy.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Watch what the agent would do
  paddock.batch.defrag:
    settings: {observe_only: true, max_draining: 10%}
"""

RETURN = r"""
agent:
  description: Whether the agent is on this host.
  type: bool
  returned: success
policy:
  description: Whether the startd policy is on this host.
  type: bool
  returned: success
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry, values
from ansible_collections.paddock.batch.plugins.module_utils.defrag import install, settings
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

PARTS = ("agent", "policy")
NEEDS = "htcondor2"
SPEC = {
    "argument_spec": {
        **{name: {"type": "raw"} for name in (*PARTS, "settings")},
        "token": {"type": "str", "no_log": True},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        **entry.BUNDLE_OPTION,
    },
    "supports_check_mode": True,
}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, bool]:
    if params["state"] == "absent":
        return install.converge(dict.fromkeys(PARTS, False), settings.Settings(), "", params["bundle"], outcome)
    wanted = {part: None if values.is_empty(params[part]) else values.boolean(params[part], part) for part in PARTS}
    chosen = settings.parse(params["settings"], "settings")
    parts = install.converge(wanted, chosen, settings.token(params["token"]), params["bundle"], outcome)
    if None in wanted.values() and not any(parts.values()):
        outcome.warnings.append("This host has neither a negotiator nor a startd, so defrag installs nothing on it.")
    return parts


if __name__ == "__main__":
    entry.main(SPEC, work, NEEDS)
