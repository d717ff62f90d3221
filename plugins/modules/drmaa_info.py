#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: drmaa_info
short_description: Describe a DRMAA submit host's health
description:
  - Imports C(drmaa) and opens a session in a child process, and asks the master whether it knows the host.
  - It runs no job, and does not fail for an unhealthy host.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common.info
  - paddock.batch.drmaa
"""

EXAMPLES = r"""
- name: Ask whether Galaxy could open a session
  paddock.batch.drmaa_info:
    service: galaxy
  register: host
  failed_when: not host.healthy
"""

RETURN = r"""
configured:
  description: Whether the role has been applied.
  type: bool
  returned: success
healthy:
  description: Whether a session opened and the master is not known to refuse the host.
  type: bool
  returned: success
problem:
  description: The failure's name, such as V(library_missing) or V(master_down). Null if healthy.
  type: str
  returned: success
message:
  description: The failure and its mend.
  type: str
  returned: success
engine:
  description: The role's engine.
  type: str
  returned: success
master:
  description: The role's master.
  type: str
  returned: success
registered:
  description: Whether the master lists the host. Null if it could not be asked.
  type: bool
  returned: success
library:
  description: The library's path.
  type: str
  returned: success
binding:
  description: The path of the Python binding.
  type: str
  returned: success
system:
  description: The engine's name and version, as the library gives them.
  type: str
  returned: success
environment:
  description: The variables.
  type: dict
  returned: success
proved:
  description: Whether the role's proof passed after its last change.
  type: bool
  returned: success
restart_pending:
  description: The services that run without the variables.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.drmaa import health, proof
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {
    "argument_spec": proof.OPTIONS,
    "mutually_exclusive": [("user", "service")],
    "supports_check_mode": True,
}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    return health.describe(proof.Subject.parse(params))


if __name__ == "__main__":
    entry.main(SPEC, work)
