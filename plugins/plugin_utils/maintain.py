"""The controller's part of a rolling maintenance: the playbook's variables, and telling runs apart."""

from __future__ import annotations

import difflib
import os
import re
import socket
from collections.abc import Mapping
from typing import Any

from ..module_utils import kernel, values
from ..module_utils.errors import PaddockError
from ..module_utils.htcondor import health
from ..module_utils.maintain import planner

PREFIX = "maintain_"
UNKNOWN = "unknown"
DEFAULTS: dict[str, object] = {
    **dict.fromkeys(("name", "upgrade", "tasks", "max_out", "checks", "forget", "coordinator")),
    **dict.fromkeys(("reboot", "cancel"), False),
    "timeout": "5m",
    "reboot_timeout": "30m",
    "lease": "1h",
}


def _packages(given: object, name: str = "maintain_upgrade") -> list[str]:
    """With true, every package."""
    if str(given).strip().lower() in ("true", "yes", "all", "*", "false", "no"):
        return [] if str(given).strip().lower() in ("false", "no") else ["*"]
    packages = values.names(given, name)
    for package in packages:
        if not re.fullmatch(r"\w[\w.+:*-]{0,199}", package, re.ASCII):
            raise values.invalid(name, package, "is not a package's name. Give names without versions, or true.")
    return packages


def _tasks(given: object, name: str = "maintain_tasks") -> str:
    if values.is_empty(given):
        return ""
    usable = isinstance(given, str) and "\0" not in given
    path = os.path.abspath(os.path.expanduser(str(given).strip())) if usable else ""
    if not os.path.isfile(path):
        raise values.invalid(name, given, f"is not a file. Give a path, absolute or from {os.getcwd()}.")
    return path


def parse(given: Mapping[str, object]) -> dict[str, Any]:
    """`given` has the variables that start with PREFIX, without it. A site's tasks may have such variables too."""
    for key in given.keys() - DEFAULTS.keys():
        for guess in difflib.get_close_matches(key.lower(), DEFAULTS, n=1, cutoff=0.8):
            raise PaddockError(f"{PREFIX}{key} is not a variable of the playbook. Did you mean {PREFIX}{guess}?")
    get = {**DEFAULTS, **{key: value for key, value in given.items() if not values.is_empty(value)}}
    tasks, name = _tasks(get["tasks"]), "" if get["name"] is None else values.word(get["name"], "maintain_name")
    steps = {
        "upgrade": _packages(get["upgrade"]),
        "tasks": bool(tasks),
        "reboot": values.boolean(get["reboot"], "maintain_reboot"),
    }
    cancel = values.boolean(get["cancel"], "maintain_cancel")
    if any(steps.values()) and not name and not cancel:
        raise PaddockError(
            "An upgrade, a reboot or tasks need maintain_name, such as kernel-6.12. "
            "By that name a later run knows which nodes are done."
        )
    if len(name) > 100 or not name.isprintable():
        raise values.invalid("maintain_name", name, "is not one line of at most 100 characters.")
    planner.parse_limit(get["max_out"])
    health.parse(get["checks"], "maintain_checks")
    return {
        "order": {"name": name if any(steps.values()) else "", **steps},
        "tasks": tasks,
        "cancel": cancel,
        "forget": values.names(get["forget"], "maintain_forget"),
        **{key: get[key] for key in ("max_out", "checks", "coordinator")},
        **{key: values.duration(get[key], PREFIX + key) for key in ("timeout", "reboot_timeout", "lease")},
    }


def run_id(pid: int) -> str:
    """PID@HOST, the space in which that pid means something, and its start. Empty if the process has ended."""
    if not os.path.isdir("/proc/self"):
        return f"{pid}@{socket.gethostname()} {UNKNOWN} 0"
    fields = (kernel.read(f"/proc/{pid}/stat") or "").rpartition(") ")[2].split()
    if not fields or fields[0] == "Z":
        return ""
    space = f"{kernel.read('/proc/sys/kernel/random/boot_id')}/{os.stat('/proc/self/ns/pid').st_ino}/{os.getuid()}"
    return f"{pid}@{socket.gethostname()} {space} {fields[19]}"


def is_alive(other: str, own: str) -> bool | None:
    """None unless the other run is the same user's on the same controller."""
    if other.split()[1:2] == own.split()[1:2] != [UNKNOWN]:
        return run_id(int(other.partition("@")[0])) == other
    return None
