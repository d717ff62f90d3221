#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: audit_report
short_description: Write the audit's JSON and page
description:
  - The last step of the playbook C(paddock.batch.audit). It runs on the controller, once, and reads what the
    playbook registered for each host of the play. It writes in check mode too.
author: The Paddock maintainers (!UNKNOWN)
options:
  dest:
    description: The folder for C(audit.json) and C(audit.html). It is made if need be.
    type: path
    required: true
"""

SPEC = {"argument_spec": {"dest": {"type": "path", "required": True}}}
