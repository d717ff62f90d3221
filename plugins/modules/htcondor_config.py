#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: htcondor_config
short_description: Own one HTCondor configuration file
description:
  - HTCondor's own parser checks the file before it goes live. If another file or a persistent setting
    would win over one of its knobs, the task fails and names it.
  - Running daemons get a reconfig, or a restart if the change needs one and no job is in the way.
    It also works with no daemon running, and in a pool that other tools manage.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
options:
  name:
    description: The file in C(/etc/condor/config.d), such as V(60-site). It gets the ending C(.conf).
    type: str
    required: true
  knobs:
    description: Knobs and their values, each on one line. A list is joined with commas.
    type: raw
  attributes:
    description: Machine attributes, which keep their YAML type. A mapping with the one key C(expr) is an expression.
    type: raw
  start:
    description: Named clauses, all of which must be true for a job to start, as must the site's own C(START).
    type: raw
  content:
    description: Raw configuration text, written last.
    type: raw
  restart:
    description: Whether an idle host restarts HTCondor when it needs to. A busy one never does.
    type: bool
    default: true
  state:
    description: V(absent) removes the file.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Describe a rack, and keep its hosts for short jobs
  paddock.batch.htcondor_config:
    name: 60-rack
    knobs: {CLAIM_WORKLIFE: 600}
    attributes: {Rack: r12, HasScratch: true}
    start: {short: TARGET.MaxHours <= 4}
"""

RETURN = r"""
path:
  description: The file.
  type: str
  returned: success
activation:
  description: What this change needs of the running daemons, which is V(none), V(reconfig) or V(restart).
  type: str
  returned: success
restarted:
  description: Whether this run restarted HTCondor.
  type: bool
  returned: success
restart_pending:
  description: Whether a restart is still owed, for this change or for an earlier one.
  type: bool
  returned: success
restart_knobs:
  description: The knobs that wait for it.
  type: list
  elements: str
  returned: success
restart_reasons:
  description: What else waits for it, such as a new version or a move to another cgroup.
  type: list
  elements: str
  returned: success
jobs_at_stake:
  description: The global ids of the jobs that it would end, 100 at most.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import config, configfile, knobs
from ansible_collections.paddock.batch.plugins.module_utils.htcondor.clauses import Clauses
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {
    "argument_spec": {
        "name": {"type": "str", "required": True},
        **{name: {"type": "raw"} for name in ("knobs", "attributes", "start", "content")},
        "restart": {"type": "bool", "default": True},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    },
    "supports_check_mode": True,
}
NEEDS = "htcondor2"


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    owned = configfile.ConfigFile(configfile.parse_name(params["name"]))
    if params["state"] == "present":
        owned = configfile.ConfigFile(
            owned.name,
            attributes=knobs.attributes(params["attributes"]),
            clauses=Clauses(start=knobs.expressions(params["start"], "start")),
            overrides=knobs.parse(params["knobs"]),
            content=configfile.parse_content(params["content"]),
        )
    with config.locked(outcome):
        return {"path": owned.path, **config.apply([owned], outcome, params["restart"])}


if __name__ == "__main__":
    entry.main(SPEC, work, NEEDS)
