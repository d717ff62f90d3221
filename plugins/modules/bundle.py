#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: bundle
short_description: Unpack Paddock's host code (internal)
description:
  - Paddock's action plugin calls this when a host lacks the controller's version. Playbooks do not.
author: The Paddock maintainers (!UNKNOWN)
options:
  archive:
    description: The bundle's zip file on the host.
    type: path
    required: true
  version:
    description: The digest that names the version's folder.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Any role of the collection sends the bundle when it differs
  ansible.builtin.import_role:
    name: paddock.batch.cgroups
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import bundle, entry
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {"argument_spec": {"archive": {"type": "path", "required": True}, "version": {"type": "str", "required": True}}}


def work(params: dict[str, Any], outcome: Outcome) -> None:
    outcome.change(bundle.HOME, bundle.installed() or "", params["version"])
    bundle.install(params["archive"], params["version"])


if __name__ == "__main__":
    entry.main(SPEC, work)
