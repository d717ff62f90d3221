"""One host's state, for `paddock status` and the audit. It only reads, and docs/audit.md lists its fields."""

from __future__ import annotations

import functools
import glob
import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .. import bundle, cpulist, kernel, systemd, values
from ..cgroup import hierarchy, record, services, usage
from ..cpuset import view
from ..drmaa import record as drmaa_record
from ..errors import PaddockError
from ..htcondor import daemons, knobs, parser, restart
from ..oom import history
from ..oom import state as oomwatch
from . import condor

FORMAT = 1
RECENT_OOMS = 20
RECENT_SECONDS = 7 * 86400


def _groups() -> list[dict[str, Any]]:
    found, rows = hierarchy.detect(), []
    for path, group in sorted(record.load().groups.items(), key=lambda item: item[0].split("/")):
        real = found.real(path)
        exists = any(map(os.path.isdir, found.folders(real)))
        read = {**usage.main_limits(found, real), **usage.main_usage(found, real)}
        shown = read if exists else dict.fromkeys(read)
        rows.append({"path": path, "exists": exists, **shown, "pending_memory_max": group.pending_memory})
    return rows


def cpu_map(described: Mapping[str, Any]) -> dict[str, Any]:
    """Lists for each node and owner, since an entry for each CPU would be most of a large audit."""
    nodes: dict[int, dict[str, list[int]]] = {}
    for cpu in described["cpus"]:
        nodes.setdefault(cpu["node"], {}).setdefault(cpu["owner"], []).append(cpu["id"])
    return {
        "nodes": {
            str(node): [{"owner": owner, "cpus": cpulist.render(ids)} for owner, ids in nodes[node].items()]
            for node in sorted(nodes)
        },
        "problems": list(described["problems"]),
    }


def _ooms() -> list[dict[str, Any]]:
    """The newest records, and the newest in which jobs died of their neighbours, however many came after it."""
    week = [oom for oom in history.newest_first() if oom["time"] > time.time() - RECENT_SECONDS]
    shared = [oom for oom in week[RECENT_OOMS:] if oom["cause"] in ("host", "parent")]
    return [
        {
            **{key: oom[key] for key in ("time", "kind", "cause", "cgroup", "job", "owner")},
            "text": history.sentence(oom),
        }
        for oom in week[:RECENT_OOMS] + shared[:1]
    ]


def _running(now: daemons.Running) -> list[str]:
    return [name.lower() for name in knobs.DAEMONS if now.master and name in ("MASTER", *now.children)]


def _down(now: daemons.Running, config: Callable[[], parser.View]) -> list[str]:
    enabled = os.path.exists(f"{systemd.UNITS}/multi-user.target.wants/{daemons.SERVICE}")
    listed = config().daemons if (now.master or enabled) and parser.installed() else ()
    return [name.lower() for name in knobs.DAEMONS if name in listed and name.lower() not in _running(now)]


def _submit() -> dict[str, Any] | None:
    if not drmaa_record.load():
        return None
    # Workers, which are most hosts, need not load all this.
    from ..drmaa import health

    found = health.describe()
    text = f"{found['engine']} answers" if found["healthy"] else found["message"]
    return {"healthy": found["healthy"], "text": text, "restart_pending": found["restart_pending"]}


def _restarts(now: daemons.Running, config: Callable[[], parser.View]) -> list[dict[str, str]]:
    owed = {}
    groups = record.load()
    if systemd.running() and (homes := groups.services.keys() | groups.released.keys()) - {daemons.SERVICE}:
        found = hierarchy.detect()
        for unit in services.waiting(found, groups, services.locate(found, homes)):
            owed[unit] = "its move to another group"
    if now.master and (pending := restart.pending(config(), now)):
        owed[daemons.SERVICE] = str(pending)
    return [{"service": unit, "reason": reason} for unit, reason in sorted(owed.items())]


def _agent(unit: str, shown: Mapping[str, str]) -> dict[str, Any]:
    running = shown["ActiveState"] in ("active", "reloading")
    stale = running and unit == "paddock-oomwatch.service" and oomwatch.load().get("config_error")
    state = "on an older policy, because its file is bad" if stale else f"{shown['ActiveState']} ({shown['SubState']})"
    return {"unit": unit, "healthy": running and not stale, "state": state, "restarts": int(shown["NRestarts"])}


def _agents() -> list[dict[str, Any]]:
    paths = sorted(glob.glob(f"{systemd.UNITS}/paddock-*.service")) if systemd.running() else []
    units = [os.path.basename(path) for path in paths if "\nType=notify" in (kernel.read(path) or "")]
    return [_agent(*each) for each in systemd.show(units, "ActiveState", "SubState", "NRestarts").items()]


def describe() -> dict[str, Any]:
    """A part that cannot be read is None and named in `errors`, so that it does not hide the others."""
    now, read_once, lock = daemons.running(), functools.cache(parser.read), threading.Lock()

    def config() -> parser.View:
        with lock:
            return read_once()

    parts: dict[str, Callable[[], object]] = {
        "cgroup_mode": lambda: hierarchy.detect().mode,
        "groups": _groups,
        "cpus": lambda: cpu_map(view.describe()),
        "ooms": _ooms,
        "daemons": lambda: _running(now),
        "daemons_down": lambda: _down(now, config),
        "startd": lambda: condor.startd(config()) if "STARTD" in now.children else None,
        "schedd": lambda: condor.schedd() if "SCHEDD" in now.children else None,
        "absence": lambda: condor.absence(now, config),
        "restarts": lambda: _restarts(now, config),
        "agents": _agents,
        "submit": _submit,
    }
    status: dict[str, Any] = {"format": FORMAT, "time": round(time.time()), "name": os.uname().nodename}
    status.update(bundle=bundle.installed(), memory_bytes=values.host_memory(), errors={})
    # Half of the parts wait for a tool, and for its whole time-out if a daemon hangs.
    with ThreadPoolExecutor(len(parts)) as threads:
        answers = {name: threads.submit(read) for name, read in parts.items()}
    for name, answer in answers.items():
        try:
            status[name] = answer.result()
        except (PaddockError, OSError, ValueError, KeyError, TypeError) as error:
            # The last three come of attributes and records that were edited by hand.
            status[name], status["errors"][name] = None, str(error)
    return status
