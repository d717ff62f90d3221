#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: htcondor_startd
short_description: Take a node offline, drain it, bring it back, or set a live attribute
description:
  - Changes what it is given and leaves the rest. All of it outlasts a restart and a reboot, and no role undoes it.
  - Works in any pool, and never cancels a drain that is not its own.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
options:
  state:
    description:
      - With V(offline), the node starts no job and its running jobs go on.
      - V(drained) adds a graceful drain, which evicts preemptable jobs. It is refused if it could evict another job.
      - V(online) undoes both.
    type: str
  reason:
    description: Why the node is out, in at most 500 characters. Slots show it as C(PaddockOfflineReason).
    type: str
  attributes:
    description:
      - Typed attributes for every slot. A mapping with the one key C(expr) is an expression. Null removes one.
      - They replace values from the site's own files. One that a role declares is refused.
    type: dict
  evict:
    description: Whether a drain may evict ordinary jobs when their retirement ends.
    type: bool
    default: false
  wait:
    description: How long to wait for the last job to end, such as V(2h). Then the task fails; the node stays out.
    type: str
"""

EXAMPLES = r"""
- name: Let the jobs end, and start no more
  paddock.batch.htcondor_startd:
    state: offline
    reason: DIMM B2 reports errors

- name: Bring the node back, with a note for jobs
  paddock.batch.htcondor_startd:
    state: online
    attributes:
      HasNewMemory: true
"""

RETURN = r"""
state:
  description: V(online), V(offline) or V(drained).
  type: str
  returned: success
attributes:
  description: The attributes that this module has set, as ClassAd text.
  type: dict
  returned: success
jobs:
  description: The C(GlobalJobId) of up to 100 jobs that still run.
  type: list
  elements: str
  returned: success
"""

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import startd

SPEC = {
    "argument_spec": {
        **{name: {"type": "str"} for name in ("state", "reason", "wait")},
        "attributes": {"type": "dict"},
        "evict": {"type": "bool", "default": False},
    },
    "supports_check_mode": True,
}
NEEDS = "htcondor2"
work = startd.converge

if __name__ == "__main__":
    entry.main(SPEC, work, NEEDS)
