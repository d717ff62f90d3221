"""Asking the local startd which job a slot runs, and having it hold one. A job's own files are never read."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import command
from ..htcondor import classads, daemons
from .policy import KILL, MIB, REASON
from .tree import Group
from .workers import Pool

ATTRIBUTES = ("Name", "Memory", "JobId", "GlobalJobId", "JobStart", "RemoteUser", "State")
TIMEOUT = 20
Job = dict[str, Any]


def jobs() -> dict[str, Job]:
    """What runs in each slot, by the slot's name."""
    argv = ["condor_status", "-direct", daemons.address(), "-json", "-attributes", ",".join(ATTRIBUTES)]
    return {
        ad["Name"]: {
            "slot": ad["Name"],
            "job": ad["JobId"],
            "global_id": ad["GlobalJobId"],
            "started": ad["JobStart"],
            "owner": ad["RemoteUser"].partition("@")[0],
            "request_bytes": ad["Memory"] * MIB,
            "leaving": ad["State"] == "Preempting",
        }
        for ad in json.loads(command.run(argv, timeout=TIMEOUT).stdout or "[]")
        if ad.keys() >= set(ATTRIBUTES) and isinstance(ad["Memory"], int)
    }


def job_in(real: str, running: Mapping[str, Job]) -> Job | None:
    """A slot's group is named after the execute folder and the slot."""
    slots = [slot for slot in running if real.removesuffix(".slice").endswith(f"_{slot}")]
    return running[max(slots, key=len)] if slots else None


def hold_reason(job: Job, peak: int, short: bool) -> str:
    """For the job's owner. The suggestion leaves a quarter more than the peak, in HTCondor's steps of 128 MB."""
    used, suggested = math.ceil(peak / MIB), math.ceil(peak * 1.25 / MIB / 128) * 128
    why = " while the node was short of memory" if short else ""
    return (
        f"Job used more memory than it requested{why}: peak {used} MB, request {job['request_bytes'] // MIB} MB. "
        f"Resubmit with request_memory = {suggested} or more."
    )


def orders(holds: Sequence[tuple[Job, str, bool]]) -> dict[str, str]:
    """The startd's attributes for each (job, reason, whether to kill). They match one run of a job, not its next."""
    reasons, kills = [], []
    for job, reason, kill in holds:
        run = (
            f"(MY.Name =?= {classads.quote(job['slot'])} && MY.JobStart =?= {int(job['started'])}"
            f" && {classads.SLOT_JOB} =?= {classads.quote(job['global_id'])})"
        )
        reasons.append(f"{run} ? {classads.quote(reason)} : ")
        kills += [run] * kill
    return {REASON: "".join(reasons) + "undefined", KILL: " || ".join(kills) or "false"}


def publish(attributes: Mapping[str, str]) -> None:
    daemons.update_machine_ad({name: {"expr": text} for name, text in attributes.items()})


class Startd:
    """Names the job in each new slot group and delivers orders, one call at a time, until the startd has answered.

    `answered` gets each answer, and `named` each group whose job has become known.
    """

    def __init__(self, pool: Pool, failed: Callable[[object], None]) -> None:
        self._pool, self._failed = pool, failed
        self.answered: Callable[[Mapping[str, Job]], None] = lambda running: None
        self.named: Callable[[Group], None] = lambda group: None
        # Each group without a job, and how many answers had none for it.
        self.unnamed: dict[Group, int] = {}
        self._wanted = self._published = self._idle = orders([])
        self._busy, self._next_at, self._pause = False, 0.0, 0.0

    def resolving(self, group: Group) -> bool:
        """Whether a record should wait for the job's name."""
        return self.unnamed.get(group, 2) < 2

    def look_up(self, group: Group) -> None:
        self.unnamed[group] = 0
        self._next_at = self._pause = 0

    def order(self, holds: Sequence[tuple[Job, str, bool]]) -> None:
        if (wanted := orders(holds)) != self._wanted:
            self._wanted, self._next_at, self._pause = wanted, 0, 0

    def withdraw(self) -> None:
        """Take back what an earlier watcher ordered."""
        self._published = {}

    def step(self) -> float | None:
        """Return the seconds after which to call again."""
        if self._busy or not (self.unnamed or self._idle != self._wanted or self._idle != self._published):
            return None
        if (left := self._next_at - time.monotonic()) > 0:
            return left
        self._busy, wanted, groups = True, self._wanted, list(self.unnamed)
        stale = wanted != self._published
        self._pause = min(max(self._pause * 2, 0.1), 1 if wanted != self._idle else 10)
        self._next_at = time.monotonic() + self._pause

        def call() -> dict[str, Job]:
            if stale:
                publish(wanted)
            return jobs()

        def done(answer: dict[str, Job] | Exception) -> None:
            self._busy = False
            if isinstance(answer, Exception):
                self._failed(answer)
                # Orders that name a finished run do no harm, so a startd that is down is not pursued for them.
                self._published = self._idle if wanted == self._idle and self._published else self._published
                self._name(groups, {})
            else:
                self._published = wanted
                self._name(groups, answer)
                self.answered(answer)

        self._pool.submit(call, done)
        return None

    def _name(self, groups: Sequence[Group], running: Mapping[str, Job]) -> None:
        for group in groups:
            job = job_in(group.real, running)
            # A slot's next job gets a group of the same name, but starts after this group was seen.
            if job and job["started"] <= group.seen + 1:
                group.job = job
                self.named(group)
            if group.job or group.gone:
                del self.unnamed[group]
            else:
                self.unnamed[group] += 1
