"""Health checks: commands that the startd runs, and that close it to new jobs while they fail."""

from __future__ import annotations

import glob
import shlex
from typing import NamedTuple

from .. import files, storage, values
from ..files import File
from . import classads, configfile
from .knobs import entries
from .parser import View

FOLDER = f"{storage.CONFIG}/health"
ATTRIBUTE = "PaddockHealthy_"


class Check(NamedTuple):
    name: str
    command: str
    period: int
    timeout: int

    @property
    def script(self) -> File:
        """A startd cron job speaks in attributes, and a check in its exit status."""
        run = f"timeout --kill-after=5 {self.timeout} /bin/sh -c {shlex.quote(self.command)} </dev/null >&2"
        text = f"#!/bin/sh\n{files.HEADER}PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin\nexport PATH\n"
        text += f"if {run}; then ok=true; else ok=false; fi\necho {ATTRIBUTE}{self.name} = $ok\n"
        return File.text(f"{FOLDER}/{self.name}", text, 0o755)


def parse(given: object, name: str = "htcondor_health_checks") -> list[Check]:
    """Each is a command, or a mapping with `command`, `period` and `timeout`."""
    result = []
    for key, value in entries(given, name):
        label = f"{name}: {key}"
        if values.is_empty(value):
            continue
        check = values.options({"command": value} if isinstance(value, str) else value, label, Check._fields[1:])
        if not isinstance(check.get("command"), str):
            raise values.invalid(label, value, "has no command. Give one as text, like `test -d /scratch`.")
        period, timeout = (
            max(1, int(values.duration(check.get(field, default), f"{label}: {field}")))
            for field, default in (("period", "1m"), ("timeout", "30s"))
        )
        text = configfile.parse_content(check["command"], label).strip()
        result.append(Check(classads.attribute_name(key, name), text, period, timeout))
    return result


def knobs(checks: list[Check]) -> dict[str, object]:
    result: dict[str, object] = {}
    for check in checks:
        job = f"STARTD_CRON_PADDOCK_{check.name}"
        result.update({f"{job}_EXECUTABLE": check.script.path, f"{job}_PERIOD": f"{check.period}s"})
        result.update({f"{job}_MODE": "Periodic", f"{job}_RECONFIG_RERUN": True})
    if checks:
        result["STARTD_CRON_JOBLIST"] = " ".join(["$(STARTD_CRON_JOBLIST)", *(f"PADDOCK_{c.name}" for c in checks)])
        result["STARTD_CRON_AUTOPUBLISH"] = "If_Changed"
    return result


def start_clauses(checks: list[Check]) -> dict[str, str]:
    """Until its first answer, a check counts as failed."""
    return {f"healthy_{check.name}": f"MY.{ATTRIBUTE}{check.name} =?= true" for check in checks}


def scripts(checks: list[Check]) -> list[File]:
    wanted = {check.script.path: check.script for check in checks}
    return [*wanted.values(), *(File(path) for path in sorted(glob.glob(f"{FOLDER}/*")) if path not in wanted)]


def declared(view: View) -> dict[str, str]:
    """Each configured check's name, and the machine attribute that is true while it passes."""
    jobs = view.value("STARTD_CRON_JOBLIST").replace(",", " ").split()
    names = [job.removeprefix("PADDOCK_") for job in jobs if job.startswith("PADDOCK_")]
    return {name: ATTRIBUTE + name for name in names}
