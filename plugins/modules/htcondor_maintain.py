#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: htcondor_maintain
short_description: One step of a rolling maintenance
description:
  - Does the work of the playbook C(paddock.batch.maintain), whose variables its action plugin reads. Use the playbook.
author: The Paddock maintainers (!UNKNOWN)
attributes:
  check_mode:
    description: V(plan) says which nodes would go out, and lets none advance.
    support: partial
options:
  step:
    description:
      - V(survey) asks a node what it needs.
      - V(plan) lets nodes out, on the host that keeps the ledger.
      - V(advance) takes such a node as far as it can go alone.
    type: str
    choices: [survey, plan, advance]
    required: true
  finished:
    description: The step that the playbook has just carried out on the node.
    type: str
    default: ""
  failed:
    description: What has just gone wrong on the node.
    type: str
    default: ""
  request:
    description: The playbook's variables and what the run knows so far. The action plugin sets it.
    type: dict
"""

EXAMPLES = r"""
- name: Ask a node what it needs
  paddock.batch.htcondor_maintain:
    step: survey
"""

RETURN = r"""
node:
  description: The node's cores, needs and phase.
  type: dict
  returned: from V(survey) and V(advance)
complete:
  description: Whether no node of this run needs anything more.
  type: bool
  returned: from V(plan)
report:
  description: Where the roll stands, as lines of text.
  type: list
  elements: str
  returned: from V(plan)
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.maintain import ledger, node
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

STEPS = {"survey": node.survey, "plan": ledger.next_wave, "advance": node.advance}
SPEC = {
    "argument_spec": {
        "step": {"type": "str", "choices": list(STEPS), "required": True},
        **{name: {"type": "str", "default": ""} for name in ("finished", "failed")},
        "request": {"type": "dict"},
    },
    "supports_check_mode": True,
}
NEEDS = "htcondor2"


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    if outcome.check and params["step"] == "advance":
        return node.survey(params["request"], outcome)
    request = {**params["request"], "finished": params["finished"], "failed": params["failed"]}
    return STEPS[params["step"]](request, outcome)


if __name__ == "__main__":
    entry.main(SPEC, work, NEEDS)
