"""Finding the Python that has HTCondor's bindings, which need not be the one that Ansible chose."""

from __future__ import annotations

import glob
import importlib.util
from typing import Any

from . import parser


def with_bindings(respawn: Any) -> None:
    """Pass ansible.module_utils.common.respawn, after the AnsibleModule is made. It may not return."""
    if respawn.has_respawned() or importlib.util.find_spec("htcondor2") or not parser.installed():
        return
    candidates = ["/usr/bin/python3", *sorted(glob.glob("/usr/bin/python3.*[0-9]"))]
    found = respawn.probe_interpreters_for_module(candidates, "htcondor2")
    if found:
        respawn.respawn_module(found)
