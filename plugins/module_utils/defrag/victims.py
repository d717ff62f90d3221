"""Choosing the preemptable jobs to vacate."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

from .model import Job, Shape

NOTHING = Shape(0)
# The search is exact unless a node's jobs give more different shortfalls than this.
MAX_STATES = 500


def work(job: Job, now: float) -> float:
    """The core-seconds that are lost if the job is vacated now."""
    return max(now - job.start, 0) * job.shape.cpus


def cheapest(jobs: Iterable[Job], need: Shape, now: float, leaving: Collection[str] = ()) -> tuple[Job, ...] | None:
    """The jobs that free `need` and lose the least work, or None. Those already `leaving` cost nothing."""
    # The extra second makes the smaller of two equal sets win.
    priced = sorted((0 if job.id in leaving else work(job, now) + 1, job) for job in jobs)
    states: dict[Shape, tuple[float, tuple[Job, ...]]] = {need: (0, ())}
    for price, job in priced:
        bound = states.get(NOTHING, (math.inf,))[0]
        if price >= bound:
            break
        for short, (loss, chosen) in list(states.items()):
            if loss + price < bound:
                after = job.shape.lacks(short)
                if after not in states or loss + price < states[after][0]:
                    states[after] = (loss + price, (*chosen, job))
        if len(states) > MAX_STATES:
            nearest = sorted(states, key=lambda short: max(a / b for a, b in zip(short, need) if b))
            states = {short: states[short] for short in nearest[:MAX_STATES]}
    return states[NOTHING][1] if NOTHING in states else None
