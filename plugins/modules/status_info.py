#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: status_info
short_description: Describe a host as C(paddock status) does
description:
  - Reads the groups, the CPU map, recent OOMs, the startd, the schedd, pending restarts and the agents.
  - It needs nothing of Paddock's on the host.
author: The Paddock maintainers (!UNKNOWN)
options: {}
extends_documentation_fragment:
  - paddock.batch.common.info
"""

EXAMPLES = r"""
- name: Read the host
  paddock.batch.status_info:
  register: host

- name: Show the restarts that it waits for
  ansible.builtin.debug:
    var: host.status.restarts
"""

RETURN = r"""
status:
  description: What C(paddock status --json) prints. The manual's page on the audit lists the fields.
  type: dict
  returned: success
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {"argument_spec": {}, "supports_check_mode": True}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    # The controller imports this file for SPEC, once for each host, and needs none of the library.
    from ansible_collections.paddock.batch.plugins.module_utils.status import host

    return {"status": host.describe()}


if __name__ == "__main__":
    entry.main(SPEC, work)
