"""One cycle of the live agent: read the pool, learn, plan, write the marks."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from . import marks, planner, records, startd, stops
from .model import Job, Mark, Plan, Rest, Snapshot, Verdict
from .pool import Reader
from .runtimes import Learner
from .settings import Settings


class Report(NamedTuple):
    """`plan.orders` has only the orders that were carried out, and `failed` says why the others were not."""

    snapshot: Snapshot
    plan: Plan
    failed: dict[str, str]


class Cycles:
    def __init__(self, settings: Settings) -> None:
        marks.use_site_token()
        self.settings, self.ledger = settings, records.load_ledger()
        self._reader = Reader(settings)
        self._learner = Learner(records.load_history(), settings.interval)
        self._running: dict[str, list[Job]] = {}
        self._awaited: dict[str, Mark] = {}
        self._seen = 0.0
        self._learnt = False

    def look(self, onlooker: bool = False) -> tuple[Snapshot, Plan]:
        """Change nothing. An `onlooker` plans in the name of whichever agent is at work."""
        snapshot = dataclasses.replace(self._reader.read(), rests=self.ledger.rests, spent=self.ledger.spent)
        if onlooker:
            snapshot = dataclasses.replace(snapshot, agent=planner.agent_at_work(snapshot))
        return snapshot, planner.plan(snapshot, self._learner.outlook, self.settings)

    def _learn(self, snapshot: Snapshot) -> None:
        """Jobs that were vacated, or whose node fell silent, did not end by themselves."""
        before, running, ended = self._running, {}, []
        for node in snapshot.nodes:
            if not node.unfit:
                leaving = node.mark.victims if node.mark else ()
                running[node.name] = [job for job in node.jobs if job.id and job.id not in leaving]
                present = {job.id for job in node.jobs}
                ended += [job for job in before.get(node.name, ()) if job.id not in present and job.id not in leaving]
        if snapshot.now - self._seen < self.settings.lease:
            every = (job for jobs in running.values() for job in jobs)
            self._learnt |= self._learner.observe(every, ended, self._seen, snapshot.now)
        self._running, self._seen = running, snapshot.now

    def _count_starts(self, snapshot: Snapshot) -> None:
        """A schedd shows a start before the collector does, so the mark may be gone by the time that the job shows."""
        before, self._awaited = self._awaited, {}
        for node in snapshot.nodes:
            mark = node.mark if node.mark and node.mark.agent == snapshot.agent else before.get(node.name)
            if mark and planner.taken(node, mark):
                self.ledger.started += 1
            elif mark and mark.until > snapshot.now:
                self._awaited[node.name] = mark

    def _write(self, snapshot: Snapshot, plan: Plan) -> dict[str, str]:
        contacts = self._reader.contacts
        messages = {name: startd.attributes(mark, contacts[name].slot_id) for name, mark in plan.orders.items()}
        for name, posted in stops.orders(snapshot, self.settings.lease).items():
            messages.setdefault(name, {}).update(startd.stop_attributes(posted))
        return marks.write(messages, contacts)

    def act(self) -> Report:
        snapshot, plan = self.look()
        failed = {} if self.settings.observe_only else self._write(snapshot, plan)
        unmarked = {node.name for node in snapshot.nodes if not node.mark}
        for name in failed:
            plan.verdicts[name] = Verdict("skip", f"it did not take its mark: {failed[name]}")
            if name in unmarked:
                plan.rests.append(Rest(snapshot.now + self.settings.lease, name))
        plan.orders = {
            name: mark for name, mark in plan.orders.items() if name not in failed and not self.settings.observe_only
        }
        self._learn(snapshot)
        self._count_starts(snapshot)
        self.ledger.enter(snapshot, plan, self.settings.lease)
        return Report(snapshot, plan, failed)

    def save(self) -> None:
        records.save_ledger(self.ledger)
        if self._learnt:
            records.save_history(self._learner.history)
            self._learnt = False
