"""One node's way through maintenance: draining, emptying, working, returning.

The record on the node says where it is, and each call first makes the startd agree with it. So any run can go on.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .. import files, kernel, storage
from ..errors import PaddockError
from ..htcondor import classads, config, daemons, health, preemptable, restart, schedd, startd
from ..htcondor.clauses import Clauses
from ..htcondor.configfile import ConfigFile
from ..htcondor.parser import View
from ..outcome import Outcome
from . import fitness
from .planner import UNTOUCHED, Node

PATH = f"{storage.STATE}/maintenance.json"
# Has the record while it holds no more than the last ticket, so that a pending restart leaves no file behind.
PASSING = f"{storage.RUNTIME}/maintenance.json"
FORMAT = 1
NAME = "91-paddock-maintain"
# The steps that the playbook carries out, in their order.
STEPS = ("upgrade", "tasks", "reboot")
MAX_NAMES = 200


@dataclass
class Record:
    """`order` is the roll's name and steps, and `done` those behind us. `rolls` are the names of finished ones.

    `claim` is the run that was handed a step, at the time `claimed` and in the boot `boot`.
    """

    phase: str = ""
    ticket: str = ""
    order: dict[str, Any] = field(default_factory=dict)
    done: list[str] = field(default_factory=list)
    checks: dict[str, Any] = field(default_factory=dict)
    failure: str = ""
    cores: int = 0
    resources: dict[str, float] = field(default_factory=dict)
    claim: str = ""
    claimed: float = 0
    boot: str = ""
    rolls: list[str] = field(default_factory=list)

    @property
    def step(self) -> str:
        return next((step for step in STEPS if self.order.get(step) and step not in self.done), "")


def _load() -> Record:
    with contextlib.suppress(storage.Damaged):
        if stored := storage.load(PATH, FORMAT) or storage.load(PASSING, FORMAT):
            return Record(**stored)
    # Nobody knows how far it got, so it starts over.
    return Record(phase="draining" if os.path.exists(ConfigFile(NAME).path) else "")


def forget(outcome: Outcome) -> None:
    """For a node that leaves the pool. One that is out keeps its record, and so is still out if it comes back."""
    if not _load().phase:
        files.converge(map(files.File, (PATH, PASSING)), outcome)


def _boot() -> str:
    return kernel.read("/proc/sys/kernel/random/boot_id") or ""


def _policy(record: Record) -> ConfigFile:
    if record.phase in ("", "returning"):
        return ConfigFile(NAME)
    yields, filling = preemptable.JOB, record.phase == "draining"
    shown = "failed" if record.failure else "draining" if filling else "working"
    attributes = {
        "PaddockMaintenance": classads.quote(shown),
        "PaddockMaintenanceReason": classads.quote(record.failure or record.order.get("name") or "a pending restart"),
    }
    clauses = Clauses(start={"filling": yields}) if filling else Clauses({"closed": "false"}, {"closed": yields})
    return ConfigFile(NAME, knobs=preemptable.KNOBS, attributes=attributes, clauses=clauses)


def _foreign_drain() -> str:
    """A restart would cancel it. That of htcondor_startd is kept by its file."""
    reason = restart.foreign_drain(daemons.running())
    return (
        f"the end of a drain that is not Paddock's ({reason})" if reason and not reason.startswith(startd.DRAIN) else ""
    )


def _status(record: Record, request: Mapping[str, Any]) -> Node:
    view, now, order = startd.configuration(), daemons.running(), request["order"]
    owed = restart.pending(view, now)
    work = [step for step in STEPS if order[step] and order["name"] not in record.rolls]
    work += [f"a restart ({owed})"] if owed else []
    node = Node(
        view.value("FULL_HOSTNAME"),
        record.cores,
        ", ".join(work),
        record.phase,
        record.ticket,
        record.failure,
        jobs=now.starters,
        claim=record.claim,
    )
    if "STARTD" not in now.children:
        return replace(node, note="its startd to run", idle=True)
    slot = daemons.wait(lambda: daemons.slots(["Machine", "TotalCpus", "Draining"]), "the startd's slots", 60)[0]
    idle = bool(slot.get("Draining")) or startd.read().state != "online"
    note = _foreign_drain() if slot.get("Draining") else ""
    return replace(node, machine=slot["Machine"], cores=int(slot["TotalCpus"]), idle=idle, note=note)


def survey(request: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    return {"node": asdict(_status(_load(), request))}


class Waiting(Exception):
    """The node can go no further in this run."""


class Visit:
    """One call on a node that the ledger has let out. Each change of the record is on disk before its effect."""

    def __init__(self, request: Mapping[str, Any], outcome: Outcome) -> None:
        self.request, self.outcome, self.record = request, outcome, _load()
        self.rebooted = False

    def update(self, **changes: Any) -> None:
        old, new = self.record, replace(self.record, **changes)
        if new != old:
            self.outcome.change("maintenance", *({"phase": each.phase, "done": each.done} for each in (old, new)))
            path, other = (PATH, PASSING) if new.phase or new.rolls else (PASSING, PATH)
            storage.write(path, storage.dump(asdict(new), FORMAT).encode())
            storage.remove(other)
            files.remove_empty_folders(storage.STATE)
        self.record = new

    def enter(self, phase: str) -> None:
        self.update(phase=phase)
        config.converge(_policy(self.record), self.outcome)

    def fail(self, failure: str) -> None:
        if self.record.phase and self.record.claim in ("", self.request["run"]):
            self.update(failure=self.record.failure or " ".join(failure.split())[:500], claim="")
            # The failure may be that HTCondor's configuration is broken.
            with contextlib.suppress(PaddockError):
                self.enter(self.record.phase)

    def advance(self) -> str:
        """Go as far as the node can alone, and return the step that the playbook must do next."""
        request, record = self.request, self.record
        if not record.phase:
            node = _status(record, request)
            if record.ticket == request["ticket"] or request["cancel"] or not node.work or node.note:
                self.update(ticket=request["ticket"])
                return ""
            resources = fitness.discovered(startd.configuration())
            self.update(phase="draining" if node.jobs else "emptying", cores=node.cores, resources=resources)
        self._take_over()
        given_up = request["cancel"] and (self.record.phase in UNTOUCHED or startd.read().state != "online")
        if self.record.phase != "returning" and not given_up:
            self._empty()
            if self.record.step:
                return self._hand_out()
            self._restart_and_check()
        name = self.record.order.get("name")
        rolls = [*self.record.rolls, name] if name and name not in self.record.rolls else self.record.rolls
        self.update(phase="returning", rolls=rolls[-MAX_NAMES:])
        self.enter("returning")
        with storage.lock(config.LOCK):
            schedd.reopen(schedd.FOR_RESTART, self.outcome)
        schedd.reopen(schedd.FOR_MAINTENANCE, self.outcome)
        self.update(**asdict(Record(ticket=self.record.ticket, rolls=self.record.rolls, cores=self.record.cores)))
        return ""

    def _claim_holds(self) -> bool:
        """The lease decides only where the controller cannot see whether the other run lives."""
        alive = self.request["alive"].get(self.record.claim)
        return time.time() - self.record.claimed < self.request["lease"] if alive is None else alive

    def _take_over(self) -> None:
        """Note the step that has ended, and what this run wants of the node."""
        request, record = self.request, self.record
        order, asked, done = record.order, request["order"], list(record.done)
        if record.step == "reboot" and record.boot not in ("", _boot()):
            done.append("reboot")
            self.rebooted = not record.failure
        elif record.claim == request["run"] and request["finished"]:
            if request["finished"] == "reboot":
                raise PaddockError("it did not reboot")
            done.append(request["finished"])
        elif record.claim not in ("", request["run"]) and self._claim_holds():
            raise Waiting(f"the run {record.claim.partition(' ')[0]}, which is at the step {record.step}")
        if record.phase != "returning" and request["cancel"]:
            order, done = {}, []
        elif record.phase != "returning" and asked["name"] not in record.rolls:
            order = asked if order.get("name", "") in ("", asked["name"]) else order
        checks = {**record.checks, **(request["checks"] or {})}
        self.update(ticket=request["ticket"], order=order, done=done, checks=checks, claim="", boot="", failure="")

    def _whole(self, view: View) -> bool:
        """Whether every daemon restarts, and not only the startd."""
        now = daemons.running()
        shared = "STARTD" in now.children and bool(now.children.keys() & {"SCHEDD", "COLLECTOR", "NEGOTIATOR"})
        return not shared or bool(self.record.order.get("name")) or restart.pending(view, now).whole

    def _empty(self) -> None:
        view = startd.configuration()
        if self.rebooted and daemons.running().master:
            restart.wait_until_up(view, daemons.Logs(view))
        self.enter(self.record.phase)
        if self.record.phase in UNTOUCHED and daemons.running().starters:
            ordinary = daemons.slots(["Name"], f"!({restart.IDLE}) && !{preemptable.SLOT}")
            if ordinary:
                # It is in another phase if one started just before the node closed.
                if self.record.phase != "draining":
                    self.enter("draining")
                raise Waiting(f"{len(ordinary)} running jobs")
        if drain := _foreign_drain():
            raise Waiting(drain)
        if self.record.phase == "draining":
            self.enter("emptying")
        with contextlib.suppress(PaddockError):
            daemons.wait(lambda: not daemons.running().starters, "preemptable jobs", self.request["timeout"])
        whole = self._whole(view)
        jobs = restart.running_jobs(daemons.running(), submitted=whole)
        if not jobs and whole and "SCHEDD" in view.daemons:
            jobs = schedd.close(schedd.FOR_MAINTENANCE, self.outcome)
        if jobs:
            schedd.reopen(schedd.FOR_MAINTENANCE, self.outcome)
            raise Waiting(f"{len(jobs)} jobs that run on it or from it")
        self.update(phase="working")

    def _hand_out(self) -> str:
        record = self.record
        if record.step == "tasks" and record.order != self.request["order"]:
            raise Waiting(f"a run with the tasks of {record.order['name']}")
        boot = _boot() if record.step == "reboot" else ""
        self.update(claim=self.request["run"], claimed=time.time(), boot=boot)
        return record.step

    def _restart_and_check(self) -> None:
        """A fresh startd counts its resources and runs its health checks anew."""
        view = startd.configuration()
        with storage.lock(config.LOCK):
            whole, running = self._whole(view), daemons.running().master
            # The node is closed already, so systemd may restart it, and root needs no rights in the pool.
            if not running or (not self.rebooted and whole and restart.under_systemd()):
                restart.start(view)
            elif not self.rebooted and not restart.restart_if_idle(view, whole):
                raise Waiting("a job that has just started")
        self.outcome.change("HTCondor", "", "restarted")
        if owed := restart.pending(view, daemons.running()):
            raise PaddockError(f"a restart did not bring {owed}")
        checks = health.parse(self.record.checks, "maintain_checks")
        fitness.require(view, checks, self.record.resources, self.request["timeout"])


def advance(request: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    with storage.lock("maintenance"):
        visit, step, note = Visit(request, outcome), "", ""
        try:
            if request["failed"]:
                visit.fail(request["failed"])
            else:
                step = visit.advance()
        except Waiting as reason:
            note = str(reason)
        except PaddockError as error:
            visit.fail(str(error))
            raise
        record = visit.record
    try:
        node = _status(record, request)
    except PaddockError:
        if not record.failure:
            raise
        node = Node(**{**request["node"], "phase": record.phase, "failure": record.failure})
    node = replace(node, visited=True, note=note or node.note, failure=record.failure or request["failed"])
    return {"node": asdict(node), "next": step, "upgrade": record.order.get("upgrade")}
