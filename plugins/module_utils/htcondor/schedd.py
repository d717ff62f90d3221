"""This host's schedd: the jobs in its queue, and keeping it from starting more."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable

from .. import files, storage
from ..outcome import Outcome, transaction
from . import bindings, daemons
from .configfile import ConfigFile
from .parser import View

RUNNING = "JobStatus == 2 || JobStatus == 6 || JobStatus == 7"
UNFINISHED = "JobStatus != 3 && JobStatus != 4"
MAX_LISTED = 100
# The schedd tests these as it starts a job, also on a claim that it holds already. MAX_JOBS_RUNNING = 0 would evict.
GATES = ("START_VANILLA_UNIVERSE", "START_LOCAL_UNIVERSE", "START_SCHEDULER_UNIVERSE")
# The configuration files that close them for a while.
FOR_MAINTENANCE, FOR_RESTART = "91-paddock-maintain-schedd", "92-paddock-restart"
CLOSING = (ConfigFile(FOR_MAINTENANCE).path, ConfigFile(FOR_RESTART).path)


def jobs(constraint: str, at: str | None = None) -> list[str]:
    ads = bindings.jobs(at or daemons.address("SCHEDD"), ["GlobalJobId"], constraint, MAX_LISTED)
    return [ad["GlobalJobId"] for ad in ads]


def unfinished_in_log(lines: Iterable[str]) -> list[str]:
    """Replay a queue's log, in which 101 makes an ad, 102 removes it and 103 sets an attribute.

    The keys of ads that are not jobs start with 0. A job without a status has that of its cluster, idle or held.
    """
    entry = re.compile(r"(10[123]) ([1-9]\d*\.\d+)(?: JobStatus (\d+))?\s")
    states = {}
    for found in filter(None, map(entry.match, lines)):
        operation, job, status = found.groups()
        if operation == "101" or (status and job in states):
            states[job] = status
        elif operation == "102":
            states.pop(job, None)
    return [job for job, status in states.items() if status not in ("3", "4")][:MAX_LISTED]


def unfinished(view: View, now: daemons.Running) -> list[str]:
    """The jobs that run or wait. Those of a stopped schedd are in its spool, and may still run on other hosts."""
    if "SCHEDD" in now.children:
        return jobs(UNFINISHED)
    path = View(view.settings, "SCHEDD").value("JOB_QUEUE_LOG")
    with contextlib.suppress(FileNotFoundError), open(path, errors="replace") as log:
        return [f"{job} of the stopped schedd" for job in unfinished_in_log(log)]
    return []


def _converge(config: ConfigFile, outcome: Outcome) -> None:
    wanted = [config.file()]
    if not (config.knobs or files.stale(wanted)):
        return
    if outcome.check:
        files.converge(wanted, outcome)
        return
    owed = os.path.exists(daemons.RECONFIG_OWED)
    storage.write(daemons.RECONFIG_OWED, b"")
    files.converge(wanted, outcome)
    if process := daemons.running().children.get("SCHEDD"):
        daemons.reconfig(process)
    if not owed:
        storage.remove(daemons.RECONFIG_OWED)


def _is_closed() -> bool:
    return all(daemons.live("SCHEDD", knob).raw == "false" for knob in GATES)


def close(name: str, outcome: Outcome) -> list[str]:
    """Start no job until reopen(), also after a reboot. `name` is FOR_MAINTENANCE or FOR_RESTART.

    If jobs run, return them and leave it open: a DAGMan job would wait for ever for the jobs that it submits.
    """
    with transaction() as undo:
        undo.callback(reopen, name, outcome)
        # With the prefix, these win over the site's values in any file.
        _converge(ConfigFile(name, knobs={f"SCHEDD.{knob}": False for knob in GATES}), outcome)
        if "SCHEDD" not in daemons.running().children:
            return []
        daemons.wait(_is_closed, f"the schedd to show false for {', '.join(GATES)}")
        started = jobs(RUNNING)
    if started:
        reopen(name, outcome)
    return started


def reopen(name: str, outcome: Outcome) -> None:
    _converge(ConfigFile(name), outcome)
