#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: htcondor_info
short_description: Report a host's HTCondor
description:
  - Reads the version, the daemons, knobs with their source, the slots, the running jobs and any restart that is owed.
  - It also answers on a host without HTCondor, or where no daemon runs.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common.info
options:
  knobs:
    description: The knobs to report, as a startd would read them from disk.
    type: raw
    default: [CONDOR_HOST, DAEMON_LIST, NUM_CPUS, MEMORY, BASE_CGROUP, START]
  attributes:
    description: More attributes to report for each slot.
    type: raw
"""

EXAMPLES = r"""
- name: Find where a knob is set
  paddock.batch.htcondor_info:
    knobs: [CLAIM_WORKLIFE]
  register: condor
"""

RETURN = r"""
installed:
  description: Whether HTCondor is installed.
  type: bool
  returned: success
version:
  description: The installed version, or null.
  type: str
  returned: success
running:
  description: Whether the master runs.
  type: bool
  returned: success
roles:
  description: Which of V(manager), V(submit) and V(execute) the host is configured as.
  type: list
  elements: str
  returned: success
daemons:
  description: The daemons that run.
  type: list
  elements: str
  returned: success
knobs:
  description: Each knob's expanded C(value), its C(raw) text and its C(source).
  type: dict
  returned: success
slots:
  description: The startd's slots, with their name, type, state, activity, size and job.
  type: list
  elements: dict
  returned: success
jobs:
  description: The global ids of the jobs that run on the host, and of up to 100 that run from it.
  type: list
  elements: str
  returned: success
health:
  description: Whether each health check passes.
  type: dict
  returned: success
restart_pending:
  description: Whether a restart is owed.
  type: bool
  returned: success
restart_knobs:
  description: The knobs that wait for it.
  type: list
  elements: str
  returned: success
restart_reasons:
  description: What else waits for it.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry, values
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import info
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

USUAL = ["CONDOR_HOST", "DAEMON_LIST", "NUM_CPUS", "MEMORY", "BASE_CGROUP", "START"]
SPEC = {
    "argument_spec": {"knobs": {"type": "raw", "default": USUAL}, "attributes": {"type": "raw"}},
    "supports_check_mode": True,
}
NEEDS = "htcondor2"


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    knobs, attributes = (values.names(params[name], name) for name in ("knobs", "attributes"))
    return info.gather(knobs, attributes, outcome.warnings)


if __name__ == "__main__":
    entry.main(SPEC, work, NEEDS)
