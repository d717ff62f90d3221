"""Calling a module in the bundle that a host already has.

Ansible's usual way parses, zips, sends and compiles all that a module imports, which takes longer than the work.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils.bundle import SYSTEM_HOME
from ..module_utils.entry import DECLINED


def plain(args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as a module receives them, without Ansible's own types."""
    return json.loads(json.dumps(args, default=str))


def call(
    action: Any, version: str, name: str, spec: Mapping[str, Any], args: Mapping[str, Any], task_vars: Mapping[str, Any]
) -> dict[str, Any] | None:
    """The module's result, or None if it must be called in the usual way. Nothing has happened then."""
    task = action._task
    # A path is expanded where it is validated, and that would be the controller.
    has_paths = any(option.get("type") == "path" for option in spec["argument_spec"].values())
    # Mitogen can always feed a command's input, and forbids the question.
    pipelines = "mitogen" in type(action._connection).__module__ or action._is_pipelining_enabled("new")
    if has_paths or task.delegate_to or not pipelines:
        return None
    rules = {key: value for key, value in spec.items() if key != "supports_check_mode"}
    checked = ArgumentSpecValidator(**rules).validate(plain(args))
    if checked.error_messages or (task.check_mode and not spec.get("supports_check_mode")):
        return None
    launcher = f"{SYSTEM_HOME}/{version}/bin/paddock"
    python = str(action._templar.template(task_vars.get("ansible_python_interpreter", "")))
    argv = shlex.join([*([*python.split(), "-I"] if python.startswith("/") else []), launcher, "module", name])
    environment = action._compute_environment_string()
    script = f"if test -O {launcher}; then {environment} {argv}; else cat >/dev/null; exit {DECLINED}; fi"
    request = {"params": checked.validated_parameters, "check": task.check_mode, "diff": task.diff}
    done = action._low_level_execute_command(script, in_data=json.dumps(request).encode())
    if done["rc"] == DECLINED:
        return None
    if done["rc"]:
        return wrap_var({"failed": True, "msg": f"The module {name} exited {done['rc']}: {done['stderr'][-2000:]}"})
    # A login script may have printed lines of its own.
    return wrap_var(json.loads(next(line for line in reversed(done["stdout"].splitlines()) if line.startswith("{"))))
