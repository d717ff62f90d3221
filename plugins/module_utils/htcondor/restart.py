"""Which restarts are owed, and doing them without harm to a job."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .. import command, files, kernel, storage, systemd
from ..cgroup import hierarchy, paths, record, services
from ..errors import PaddockError
from ..files import File
from ..outcome import Outcome
from . import bindings, classads, daemons, knobs, schedd
from .bindings import Ad
from .daemons import SERVICE, Running
from .parser import View
from .schedd import MAX_LISTED

FORMAT = 1
STARTED_WITH = f"{storage.RUNTIME}/htcondor-started.json"
# Names a startd that was closed for a restart, so a run that was killed before the restart is finished.
CLOSED = f"{storage.RUNTIME}/htcondor-closed"
REASON = "Paddock restart"
IDLE = 'Activity =?= "Idle" || Activity =?= "Benchmarking"'


@dataclass(frozen=True)
class Pending:
    """`knobs` have changed since their daemon started. `reasons` are the other causes.

    With `whole`, all daemons must restart, and otherwise only the startd.
    """

    knobs: list[str] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    whole: bool = False

    def __bool__(self) -> bool:
        return bool(self.knobs or self.reasons)

    def __str__(self) -> str:
        return ", ".join([*self.knobs, *self.reasons])


def _lives(now: Running) -> dict[str, str]:
    """What tells one life of each scope from the next. A master restarts by exec, so its oldest child stands in."""
    oldest = min(now.children.values(), key=lambda process: process.started, default=None)
    scopes = {"startd": now.children.get("STARTD"), "master": oldest}
    return {scope: f"{process.pid}:{process.started}" for scope, process in scopes.items() if process}


def _started_with(now: Running) -> dict[str, Any]:
    try:
        stored = storage.load(STARTED_WITH, FORMAT)
    except storage.Damaged:
        stored = {}
    return {scope: stored[scope] for scope, life in _lives(now).items() if stored.get(scope, {}).get("life") == life}


def remember(view: View, now: Running) -> None:
    """Note the knobs of daemons that are new. After a reconfig, a daemon reports values that it does not obey."""
    fresh = {scope: {"life": life, "knobs": knobs.needing_restart(view, scope)} for scope, life in _lives(now).items()}
    noted = {**fresh, **_started_with(now)}
    files.converge([File.text(STARTED_WITH, storage.dump(noted, FORMAT) if noted else None)], Outcome())


def _move() -> Iterator[str]:
    groups = record.load()
    home, left = groups.services.get(SERVICE), groups.released.get(SERVICE)
    if (home or left) and systemd.running():
        tree = hierarchy.detect()
        found = services.locate(tree, [SERVICE])
        if SERVICE in found and home and SERVICE in services.waiting(tree, replace(groups, released={}), found):
            yield f"the move into the group {home}"
        elif SERVICE in found and not home and left and paths.within(found[SERVICE], left):
            yield f"the move out of the group {left}"


def pending(view: View, now: Running, before: View | None = None) -> Pending:
    """What the daemons lack of `view`. `before` stands in for what they started with, if that was never noted."""
    if not now.master:
        return Pending()
    noted, changed = _started_with(now), {}
    for scope in _lives(now):
        old = noted[scope]["knobs"] if scope in noted else knobs.needing_restart(before or view, scope)
        new = knobs.needing_restart(view, scope)
        changed[scope] = {name for name in {*old, *new} if old.get(name) != new.get(name)}
    reasons = [*_move(), *(["a new version of HTCondor"] if now.master.outdated else [])]
    whole = bool(reasons or changed.get("master"))
    if kernel.read(CLOSED) == _lives(now).get("startd", ""):
        reasons.append("a restart that was interrupted")
    return Pending(sorted(set().union(*changed.values())), reasons, whole)


def running_jobs(now: Running, submitted: bool = True) -> list[str]:
    """The jobs that run on this host and, with `submitted`, those that run from it."""
    found: list[str] = []
    if now.starters:
        with contextlib.suppress(PaddockError):
            found += [ad["GlobalJobId"] for ad in daemons.slots(["GlobalJobId"]) if ad.get("GlobalJobId")]
        found = found or [f"{now.starters} on this host"]
    if submitted and "SCHEDD" in now.children:
        found += schedd.jobs(schedd.RUNNING)
    return sorted(set(found))


def pool_jobs(constraint: str = "true") -> list[str]:
    """The unfinished jobs of every schedd that the collector knows and that answers."""
    found = []
    for ad in bindings.query("Schedd", ["MyAddress"]):
        with contextlib.suppress(PaddockError):
            found += schedd.jobs(f"{schedd.UNFINISHED} && {constraint}", ad["MyAddress"])
    return found


def refuse_harmful_reconfig(before: View, view: View, now: Running) -> None:
    """The master stops the daemons that are no longer listed, and a schedd knows a job's owner as USER@UID_DOMAIN."""
    if "STARTD" in now.children and "STARTD" not in view.daemons:
        refuse("STARTD cannot leave DAEMON_LIST", running_jobs(now, submitted=False))
    if "SCHEDD" in (*now.children, *before.daemons) and "SCHEDD" not in view.daemons:
        refuse("SCHEDD cannot leave DAEMON_LIST", schedd.unfinished(before, now))
    old, new = (View(each.settings, "SCHEDD").value("UID_DOMAIN") for each in (before, view))
    if old != new:
        jobs = schedd.unfinished(before, now) if "SCHEDD" in view.daemons else []
        # Their schedd refuses too, and here they would then start as nobody.
        if "STARTD" in now.children and before.enabled("TRUST_UID_DOMAIN"):
            with contextlib.suppress(PaddockError):
                jobs += pool_jobs(f"splitUserName(User)[1] == {classads.quote(old)}")
        refuse(f"UID_DOMAIN cannot change from {old} to {new}", sorted(set(jobs)))


def refuse(what: str, jobs: list[str]) -> None:
    if jobs:
        raise PaddockError(f"{what} while jobs run or wait: {', '.join(jobs[:10])}. Let them end, or remove them.")


def foreign_drain(now: Running) -> str | None:
    """The reason of somebody else's drain, which a restart would cancel."""
    found = daemons.current_drain() if "STARTD" in now.children else None
    return found[1] if found and found[1] != REASON else None


@contextlib.contextmanager
def _closed_startd(now: Running) -> Iterator[bool]:
    if "STARTD" not in now.children:
        yield True
        return
    if daemons.slots(["Name"], "Draining =?= true"):
        yield not daemons.running().starters
        return
    storage.write(CLOSED, _lives(now)["startd"].encode())
    # The startd tests and closes in one step, so a job that races us makes it refuse.
    at, request = daemons.address(), None
    try:
        request = daemons.drain(REASON, IDLE)
        yield request is not None
    except BaseException:
        if request:
            with contextlib.suppress(PaddockError):
                bindings.cancel_drain(at, request)
                storage.remove(CLOSED)
        raise
    finally:
        if not request:
            storage.remove(CLOSED)


@contextlib.contextmanager
def closed(now: Running, whole: bool) -> Iterator[bool]:
    """Yield whether no job runs on this host or, with `whole`, from it. If so, none starts until the block has
    stopped the daemons or has failed.
    """
    try:
        if whole and "SCHEDD" in now.children and schedd.close(schedd.FOR_RESTART, Outcome()):
            yield False
        else:
            with _closed_startd(now) as empty:
                yield empty
    finally:
        schedd.reopen(schedd.FOR_RESTART, Outcome())


def wait_until_up(view: View, logs: daemons.Logs, old: Running | None = None, only: str | None = None) -> Running:
    """Wait until the listed daemons answer, and are others than those in `old`."""
    wanted = [name for name in view.daemons if name in knobs.DAEMONS[1:] and only in (None, name)]

    def probe() -> Running | None:
        logs.check()
        now = daemons.running()
        new = all(
            name in now.children and not (old and now.children[name] == old.children.get(name)) for name in wanted
        )
        if not (now.master and new):
            return None
        for name in wanted:
            if name == "STARTD" and not daemons.slots(["Name"]):
                return None
            if name != "NEGOTIATOR":
                daemons.live(name, "DAEMON_LIST")
        return now

    return daemons.wait(probe, f"HTCondor's {', '.join(wanted).lower() or 'master'} to start")


def under_systemd() -> bool:
    return systemd.running() and systemd.show([SERVICE], "MainPID")[SERVICE].get("MainPID", "0") != "0"


def start(view: View) -> None:
    logs = daemons.Logs(view)
    if systemd.running():
        # A start would wait out the minute that the unit pauses after a failure.
        systemd.systemctl("restart", SERVICE)
    else:
        command.run(["condor_master"])
    remember(view, wait_until_up(view, logs))


def _slots(now: Running) -> list[Ad]:
    return daemons.slots(["Name", "MyAddress", "SlotBrokenReason"]) if "STARTD" in now.children else []


def _breakages(slots: list[Ad]) -> set[str]:
    return {str(ad["SlotBrokenReason"]) for ad in slots if ad.get("SlotBrokenReason")}


def has_broken_slots(now: Running) -> bool:
    """From 24.2 on, a layout that does not fit gives those, where the startd used to exit."""
    return bool(_breakages(_slots(now)))


def restart_if_idle(view: View, whole: bool) -> bool:
    """Restart and wait, unless a job is in the way. This cancels any drain. Hold config.LOCK."""
    now = daemons.running()
    if running_jobs(now, submitted=whole):
        return False
    logs, before = daemons.Logs(view), _slots(now)
    with closed(now, whole) as empty:
        if not empty:
            return False
        if whole and under_systemd():
            systemd.systemctl("restart", SERVICE)
        elif whole:
            command.run(["condor_restart", "-fast", "-addr", daemons.address("MASTER"), "-master"])
        else:
            # The master starts it again in any case, but only after a pause that grows with each exit.
            startd = now.children["STARTD"]
            os.kill(startd.pid, signal.SIGQUIT)
            daemons.wait(lambda: not os.path.exists(f"/proc/{startd.pid}"), "the startd to stop")
            daemons.turn_on("STARTD")
        # A schedd that is just starting dies of the signal that reopens it.
        now = wait_until_up(view, logs, now, None if whole else "STARTD")
    remember(view, now)
    storage.remove(CLOSED)
    after = _slots(now)
    names = {ad["Name"] for ad in after}
    daemons.withdraw({ad["Name"]: ad["MyAddress"] for ad in before if ad["Name"] not in names})
    if reasons := _breakages(after) - _breakages(before):
        raise PaddockError(f"HTCondor's startd came back with a broken slot: {'; '.join(sorted(reasons))}.")
    return True


def settle(view: View, outcome: Outcome, allowed: bool, before: View | None = None) -> dict[str, Any]:
    """Do the restart that is owed if that harms nothing, and otherwise say what it waits for."""
    # Only a run that was killed leaves it closed.
    schedd.reopen(schedd.FOR_RESTART, outcome)
    # Maintenance no longer comes to a host that has lost its startd.
    if "STARTD" not in view.daemons:
        schedd.reopen(schedd.FOR_MAINTENANCE, outcome)
    now = daemons.running()
    owed, jobs, restarted = pending(view, now, before), [], False
    if owed:
        jobs = running_jobs(now, submitted=owed.whole)
        drain = None if jobs else foreign_drain(now)
        if allowed and not jobs and not drain:
            restarted = outcome.check or restart_if_idle(view, owed.whole)
        if restarted:
            outcome.change("HTCondor", f"waiting for a restart: {owed}", "restarted")
        else:
            obstacle = f"a drain ({drain})" if drain else f"{len(jobs)} running jobs" if jobs else "a later run"
            outcome.warnings.append(f"HTCondor needs a restart for {owed}. It waits for {obstacle}.")
    left = Pending() if restarted else owed
    return {
        "restarted": restarted,
        "restart_pending": bool(left),
        "restart_knobs": left.knobs,
        "restart_reasons": left.reasons,
        "jobs_at_stake": jobs[:MAX_LISTED],
    }
