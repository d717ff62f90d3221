"""The frame around every module: call the library, and turn its answer or its refusal into a result.

A module has SPEC, which holds AnsibleModule's arguments, and work(parameters, outcome). It may name in NEEDS a
Python package that only the system's Python has. Nothing else on a host imports Ansible, so the same module also
runs from the bundle.
"""

from __future__ import annotations

import glob
import importlib.util
import os
from collections.abc import Callable, Mapping
from typing import Any

from . import bundle
from .errors import PaddockError
from .outcome import Outcome

Work = Callable[[dict[str, Any], Outcome], "Mapping[str, Any] | None"]
# For modules whose action plugin sends the bundle.
BUNDLE_OPTION = {"bundle": {"type": "str"}}
# The exit status with which the bundle leaves a call to Ansible's usual way.
DECLINED = 127


def result_of(work: Work, params: dict[str, Any], check: bool, diff: bool) -> dict[str, Any]:
    outcome = Outcome(check=check)
    try:
        result = work(params, outcome) or {}
    except bundle.Missing:
        return {"changed": False, "bundle_missing": True}
    except PermissionError as error:
        return {"failed": True, "msg": f"{error}. This needs root: set become, or pass --become."}
    except (PaddockError, OSError) as error:
        return {"failed": True, "msg": str(error)}
    return {
        "changed": outcome.changed,
        # Ansible names no host beside a warning, and prints equal ones once.
        "warnings": [f"{os.uname().nodename}: {warning}" for warning in outcome.warnings],
        **({"diff": outcome.diff} if diff else {}),
        **result,
    }


def main(spec: Mapping[str, Any], work: Work, needs: str | None = None) -> None:
    from ansible.module_utils.basic import AnsibleModule
    from ansible.module_utils.common import respawn

    module = AnsibleModule(**spec)
    if needs and not respawn.has_respawned() and not importlib.util.find_spec(needs):
        candidates = ["/usr/bin/python3", *sorted(glob.glob("/usr/bin/python3.*[0-9]"))]
        if found := respawn.probe_interpreters_for_module(candidates, needs):
            respawn.respawn_module(found)
    result = result_of(work, module.params, module.check_mode, module._diff)
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    (module.fail_json if result.pop("failed", False) else module.exit_json)(**result)
