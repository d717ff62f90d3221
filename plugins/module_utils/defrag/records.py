"""What the agent remembers. Drains are not in it: those are read back from the nodes."""

from __future__ import annotations

import contextlib
import math
from dataclasses import asdict, dataclass, field

from .. import storage
from . import victims
from .install import LEDGER, RUNTIMES
from .model import Kind, Plan, Rest, Shape, Snapshot, amount, marks_after
from .runtimes import EDGES, HOUR, History, Record

FORMAT = 1
# Both files only make the agent wiser, so a damaged one is begun anew.
DAMAGE = (storage.Damaged, AttributeError, KeyError, OverflowError, TypeError, ValueError)


@dataclass
class Ledger:
    """Totals in core-hours. `spent` is their sum over about the last day."""

    idled: float = 0
    lost: float = 0
    spent: float = 0
    started: int = 0
    vacated: int = 0
    time: float = 0
    rests: list[Rest] = field(default_factory=list)

    def enter(self, snapshot: Snapshot, plan: Plan, longest: float) -> None:
        """Count the time since the last entry, or `longest` after a gap, and the orders that were carried out."""
        elapsed = max(snapshot.now - self.time, 0)
        marked = [node for node in snapshot.nodes if node.mark and node.mark.agent == snapshot.agent]
        idle = sum(min(node.free.cpus, node.mark.shape.cpus) for node in marked if node.mark)
        idled = idle * min(elapsed, longest) / HOUR
        going = [
            job
            for node, mark in marks_after(snapshot.nodes, plan.orders)
            for job in node.jobs
            if job.id in mark.victims and not (node.mark and job.id in node.mark.victims)
        ]
        lost = sum(victims.work(job, snapshot.now) for job in going) / HOUR
        self.spent = self.spent * math.exp(-elapsed / (24 * HOUR)) + idled + lost
        self.idled, self.lost, self.vacated = self.idled + idled, self.lost + lost, self.vacated + len(going)
        self.time, self.rests = snapshot.now, plan.rests


def load_ledger() -> Ledger:
    with contextlib.suppress(*DAMAGE):
        data = storage.load(LEDGER, FORMAT)
        rests = [
            Rest(amount(until), str(node), Shape(*map(amount, shape)) if shape else None, amount(since))
            for until, node, shape, since in data.pop("rests")
        ]
        return Ledger(rests=rests, **{key: amount(value) for key, value in data.items()})
    return Ledger()


def save_ledger(ledger: Ledger) -> None:
    storage.write(LEDGER, storage.dump(asdict(ledger), FORMAT).encode())


def load_history() -> History:
    with contextlib.suppress(*DAMAGE):
        records = {Kind(*each.pop("kind")): Record(**each) for each in storage.load(RUNTIMES, FORMAT)["kinds"]}
        for each in records.values():
            for number in (*each.ends, *each.seconds, each.stopped, each.overran):
                amount(number)
        if all(len(each.ends) == len(each.seconds) == len(EDGES) for each in records.values()):
            return History(records)
    return History()


def save_history(history: History) -> None:
    kinds = [{"kind": kind, **vars(record)} for kind, record in history.records.items()]
    storage.write(RUNTIMES, storage.dump({"kinds": kinds}, FORMAT).encode())
