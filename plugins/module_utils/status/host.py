"""One host's state, for `paddock status` and the audit. It only reads, and docs/audit.md lists its fields."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Callable
from typing import Any

from .. import bundle, kernel, systemd, values
from ..cgroup import hierarchy, info, record, services
from ..errors import PaddockError
from ..htcondor import daemons, knobs, parser, restart
from . import condor

FORMAT = 1


def _groups() -> list[dict[str, Any]]:
    found, rows = hierarchy.detect(), []
    for path, group in sorted(record.load().groups.items(), key=lambda item: item[0].split("/")):
        shown = info.describe_group(found, path, group)
        limits, usage = shown.get("limits", {}), shown.get("usage", {})
        rows.append(
            {
                "path": path,
                "exists": shown["exists"],
                **{key: limits.get(key) for key in ("memory_max", "cpu_max", "cpus", "pids_max")},
                **{key: usage.get(key) for key in ("memory_bytes", "unreclaimable_bytes", "cpu_seconds", "pids")},
                "pending_memory_max": group.pending_memory,
            }
        )
    return rows


def _restarts(now: daemons.Running) -> list[dict[str, str]]:
    owed = {}
    groups = record.load()
    if systemd.running() and (homes := groups.services.keys() | groups.released.keys()) - {daemons.SERVICE}:
        found = hierarchy.detect()
        for unit in services.waiting(found, groups, services.locate(found, homes)):
            owed[unit] = "its move to another group"
    if now.master and (pending := restart.pending(parser.read(), now)):
        owed[daemons.SERVICE] = str(pending)
    return [{"service": unit, "reason": reason} for unit, reason in sorted(owed.items())]


def _agents() -> list[dict[str, Any]]:
    paths = sorted(glob.glob(f"{systemd.UNITS}/paddock-*.service")) if systemd.running() else []
    units = [os.path.basename(path) for path in paths if "\nType=notify" in (kernel.read(path) or "")]
    return [
        {
            "unit": unit,
            "healthy": shown["ActiveState"] in ("active", "reloading"),
            "state": f"{shown['ActiveState']} ({shown['SubState']})",
            "restarts": int(shown["NRestarts"]),
        }
        for unit, shown in systemd.show(units, "ActiveState", "SubState", "NRestarts").items()
    ]


def describe() -> dict[str, Any]:
    """A part that cannot be read is None and named in `errors`, so that it does not hide the others."""
    now = daemons.running()
    parts: dict[str, Callable[[], object]] = {
        "cgroup_mode": lambda: hierarchy.detect().mode,
        "groups": _groups,
        "cpus": lambda: None,
        "ooms": lambda: None,
        "daemons": lambda: [name.lower() for name in knobs.DAEMONS if now.master and name in ("MASTER", *now.children)],
        "startd": lambda: condor.startd() if "STARTD" in now.children else None,
        "schedd": lambda: condor.schedd() if "SCHEDD" in now.children else None,
        "restarts": lambda: _restarts(now),
        "agents": _agents,
        "submit": lambda: None,
    }
    status: dict[str, Any] = {"format": FORMAT, "time": round(time.time()), "name": os.uname().nodename}
    status.update(bundle=bundle.installed(), memory_bytes=values.host_memory(), errors={})
    for name, read in parts.items():
        try:
            status[name] = read()
        except (PaddockError, OSError, ValueError) as error:
            status[name], status["errors"][name] = None, str(error)
    return status
