"""What it would cost to free room on a node, and what that room would be worth.

Everything is in core-seconds. Waste is idle cores plus vacated work. A waiting job costs `price` a second.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import mul
from typing import NamedTuple

from . import victims
from .model import Job, Node, Shape
from .runtimes import HORIZONS, HOUR, Outlook

# Losing this much of a job's work is always better than waiting for it.
TRIFLE = 600
# Lost work is certain and the wait that it saves is a guess, so that wait counts for only this much.
THRIFT = 0.5
STEPS = [high - low for low, high in zip([0, *HORIZONS], HORIZONS)]


class Survey(NamedTuple):
    """A node at a glance: the cores of single-core jobs that should end within an hour, and the other jobs."""

    node: Node
    pace: float
    wide: list[tuple[Shape, float]]
    preemptable: list[Job]


def survey(node: Node, outlook: Outlook, now: float, smallest: Shape) -> Survey:
    """A job that is `smallest` or more is listed apart, with its chance to end within an hour."""
    pace, wide, preemptable = 0.0, [], []
    cpus, memory, gpus = smallest
    for job in node.jobs:
        _, start, shape, kind, evictable = job
        chance = outlook[kind].within_an_hour(now - start)
        if shape[0] >= cpus and shape[1] >= memory and shape[2] >= gpus:
            wide.append((shape, chance))
        else:
            pace += chance * shape[0]
        if evictable:
            preemptable.append(job)
    preemptable.sort(key=lambda job: -job.start)
    return Survey(node, pace, wide, preemptable)


def _spare(seen: Survey, shape: Shape, price: float, now: float) -> tuple[list[Job], Shape]:
    """The preemptable jobs that cost less to vacate than to wait for, and what the node would still lack."""
    if not seen.preemptable:
        return [], seen.node.free.lacks(shape)
    # Vacating a core saves the wait for one more job to end, during which the room is idle and the large job waits.
    oldest = max(HOUR / (seen.pace + 1e-6) * (shape.cpus / 2 + price) * THRIFT, TRIFLE)
    spare = []
    cpus, memory, gpus = seen.node.free.lacks(shape)
    for job in seen.preemptable:
        if now - job.start > oldest or (cpus <= 0 and memory <= 0 and gpus <= 0):
            break
        size = job.shape
        if cpus > 0 or (memory > 0 and size.memory) or (gpus > 0 and size.gpus):
            spare.append(job)
            cpus, memory, gpus = cpus - size.cpus, memory - size.memory, gpus - size.gpus
    return spare, Shape(max(cpus, 0), max(memory, 0), max(gpus, 0))


def rough_cost(seen: Survey, shape: Shape, price: float, now: float) -> float:
    """Cheap enough to work out for every node of a large pool, and good enough to make a shortlist."""
    spare, (cpus, memory, gpus) = _spare(seen, shape, price, now)
    total = seen.node.total
    short = max(cpus, memory * total.cpus / (total.memory or 1), gpus * total.cpus / (total.gpus or 1))
    pace = seen.pace + 1e-6
    if seen.wide:
        pace += sum(size.cpus * chance for size, chance in seen.wide if not size.holds(shape))
    lost = sum(victims.work(job, now) for job in spare) if spare else 0
    return lost + short / pace * HOUR * (max(shape.cpus - short / 2, 0) + price)


class Forecast(NamedTuple):
    """For each step between horizons, the chance that the room is not yet free and the cores wasted meanwhile."""

    node: Node
    pending: Sequence[float] = ()
    idle: Sequence[float] = ()
    lost: float = 0
    victims: tuple[Job, ...] = ()

    @property
    def ready(self) -> bool:
        return not self.pending

    @property
    def waste(self) -> float:
        return self.lost + sum(map(mul, self.idle, STEPS))

    @property
    def duration(self) -> float:
        return sum(map(mul, self.pending, STEPS))

    def ready_within(self, chance: float) -> float:
        """The last horizon by which the room is free with no more than this chance."""
        return max((ahead for ahead, pending in zip(HORIZONS, self.pending) if 1 - pending <= chance), default=0)

    def gain(self, wanted: Sequence[float], price: float) -> float:
        """The wait that this drain saves less its waste, given the chance at each step that it is still wanted."""
        padding = [0.0] * (len(STEPS) - len(self.pending))
        steps = zip(STEPS, wanted, [*self.pending, *padding], [*self.idle, *padding])
        return sum(step * chance * (price * (1 - pending) - idle) for step, chance, pending, idle in steps) - self.lost


def forecast(seen: Survey, shape: Shape, price: float, outlook: Outlook, now: float) -> Forecast:
    node = seen.node
    if node.free.holds(shape):
        return Forecast(node)
    spare, need = _spare(seen, shape, price, now)
    leaving = node.mark.victims if node.mark else ()
    if not any(need) or leaving:
        chosen = victims.cheapest(seen.preemptable, node.free.lacks(shape), now, leaving)
        if chosen is not None:
            lost = sum(victims.work(job, now) for job in chosen if job.id not in leaving)
            return Forecast(node, lost=lost, victims=chosen)
    # A job as large as the shape gives its room to the next one with no drain, and still_wanted() counts on that.
    jobs = [job for job in node.jobs if not job.shape.holds(shape) and job not in spare]
    held = Shape(*map(sum, zip(victims.NOTHING, *(job.shape for job in jobs))))
    if not held.holds(need):
        return Forecast(node, [1.0] * len(STEPS), [min(node.free.cpus, shape.cpus)] * len(STEPS))
    axis = max(range(len(need)), key=lambda axis: need[axis] / (held[axis] or 1))
    usable = min(node.free.cpus, node.free.memory * held.cpus / held.memory if held.memory else math.inf)
    pending, freed = _ends(jobs, axis, need[axis], outlook, now)
    idle = [
        min(usable * chance + amount * held.cpus / held[axis], shape.cpus * chance) + len(spare) * chance
        for chance, amount in zip(pending, freed)
    ]
    return Forecast(node, pending, idle, sum(victims.work(job, now) for job in spare))


def _ends(jobs: list[Job], axis: int, need: int, outlook: Outlook, now: float) -> tuple[list[float], list[float]]:
    """For each step, the chance that less than `need` has come free, and the mean of what has, counted only then."""
    by_size: dict[int, list[list[float]]] = {}
    for job in jobs:
        if size := job.shape[axis]:
            by_size.setdefault(size, []).append(outlook[job.kind].by_horizon(now - job.start))
    count = len(HORIZONS)
    means, variances = [0.0] * count, [1e-9] * count
    for size, rows in by_size.items():
        sums = list(map(sum, zip(*rows)))
        means = [old + size * new for old, new in zip(means, sums)]
        variances = [old + size * size * new for old, new in zip(variances, sums[count:])]
    # The sum of many ends is nearly normal. It comes in whole jobs, so the bar lies half a job below the need.
    bar = need - min(need, *by_size) / 2
    pending, freed, before = [], [], (1.0, 0.0)
    for mean, variance in zip(means, variances):
        spread = math.sqrt(variance)
        z = (bar - mean) / spread
        chance = math.erfc(-z / math.sqrt(2)) / 2
        amount = max(mean * chance - spread * math.exp(-z * z / 2) / math.sqrt(2 * math.pi), 0)
        pending.append((before[0] + chance) / 2)
        freed.append((before[1] + amount) / 2)
        before = chance, amount
        if chance < 0.005:
            break
    return pending, freed


def still_wanted(place: int, rate: float, waited: float) -> list[float]:
    """For each step, the chance that the job at this place in the queue has not been given another large job's room.

    Those rooms come free at `rate` a second. But the negotiator may give them to others: the longer a job has
    already waited, the longer it is taken to go on waiting.
    """
    chances = []
    for step, ahead in zip(STEPS, HORIZONS):
        time = ahead - step / 2
        mean = rate * time + 1e-9
        # Wilson and Hilferty's approximation of a Poisson count below `place`.
        z = ((mean / place) ** (1 / 3) - 1 + 1 / (9 * place)) * 3 * math.sqrt(place)
        chances.append(max(math.erfc(z / math.sqrt(2)) / 2, math.exp(-time / (waited / 2 + 1))))
    return chances
