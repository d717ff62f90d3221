"""What the simulator runs: a log as it was submitted, or a saturated pool with a log's run times."""

from __future__ import annotations

import itertools
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils.errors import PaddockError
from .traces import MAX_JOBS, Task

DAY = 86400
LARGE_CPUS = 8
LARGE_LOAD = 0.3
LARGE_SHORTEST = 600
BURST = 24
# Jobs are shuffled in runs of this many, so that a user's similar jobs still come together.
BLOCK = 50


class Mix(NamedTuple):
    bursty: bool = False
    preemptable: float = 0
    memory_bound: bool = False


MIXES = {
    "steady": Mix(),
    "bursty": Mix(bursty=True),
    "steady-preemptable": Mix(preemptable=0.2),
    "bursty-preemptable": Mix(bursty=True, preemptable=0.2),
    "memory-bound": Mix(memory_bound=True),
}


@dataclass(frozen=True)
class Workload:
    """`arrivals` come at their submit times. `running` fill the pool at time 0, and began at their submit times.

    `backlog` is an endless supply of single-core jobs: one joins the queue whenever one leaves it.
    """

    nodes: int
    cores: int
    memory: int
    end: float
    arrivals: Sequence[Task]
    running: Sequence[Task] = ()
    backlog: Sequence[Task] = ()


def replay(log: Sequence[Task], nodes: int, cores: int, memory: int | None, days: float) -> Workload:
    """The log's first days, less the jobs that no node could hold. Without `memory`, none is ever short."""
    fitting = [task for task in log if task.cpus <= cores and task.memory <= (memory or math.inf)]
    if not fitting:
        raise PaddockError(f"No job of the log fits a node of {cores} cores. Raise --cores or --memory.")
    first = fitting[0].submit
    tasks = [
        task._replace(submit=task.submit - first, memory=task.memory if memory else 0)
        for task in fitting
        if task.submit - first < days * DAY
    ]
    packed = sum(task.runtime * task.cpus for task in tasks) / (nodes * cores)
    end = max(tasks[-1].submit, packed) + 2 * max(task.runtime for task in tasks)
    return Workload(nodes, cores, memory or 1, min(end, days * DAY), tasks)


def saturated(log: Sequence[Task], mix: Mix, nodes: int, cores: int, days: float, seed: int) -> Workload:
    """A pool that single-core jobs keep full, while large jobs ask for three tenths of it."""
    rng = random.Random(seed)
    small = _small(log, mix, rng)
    _refuse_too_many(nodes * cores * days * DAY, statistics.fmean(task.runtime for task in small))
    memory = cores * (2560 if mix.memory_bound else 4096)
    # At any moment a pool holds mostly long jobs, each at a random point of its run.
    present = rng.choices(small, weights=[task.runtime for task in small], k=nodes * cores)
    running = [task._replace(submit=-rng.random() * task.runtime) for task in present]
    arrivals = _large(log, mix, nodes * cores, min(LARGE_CPUS, cores), days * DAY, rng)
    return Workload(nodes, cores, memory, days * DAY, arrivals, running, small)


def _refuse_too_many(seconds: float, runtime: float) -> None:
    if seconds > MAX_JOBS * runtime:
        raise PaddockError(
            f"Jobs that run {runtime:g} s on average would number more than {MAX_JOBS}. Lower --days or --nodes."
        )


def _small(log: Sequence[Task], mix: Mix, rng: random.Random) -> list[Task]:
    singles = [task for task in log if task.cpus == 1] or log
    blocks = [singles[index : index + BLOCK] for index in range(0, len(singles), BLOCK)]
    rng.shuffle(blocks)
    tasks = []
    for block in blocks:
        memory = rng.choices((1024, 2048, 4096, 8192), (2, 4, 3, 1))[0] if mix.memory_bound else 2048
        for task in block:
            preemptable = rng.random() < mix.preemptable
            tasks.append(Task(0, task.runtime, 1, memory, task.owner, task.declared, task.enforced, preemptable))
    return tasks


def _large(log: Sequence[Task], mix: Mix, capacity: int, cpus: int, end: float, rng: random.Random) -> list[Task]:
    lasting = [task for task in log if task.runtime >= LARGE_SHORTEST] or log
    models = [task for task in lasting if task.cpus > 1] or lasting
    runtime = statistics.fmean(task.runtime for task in models)
    _refuse_too_many(LARGE_LOAD * capacity * end / cpus, runtime)
    gap = cpus * runtime / (LARGE_LOAD * capacity)
    tasks, now = [], 0.0
    while (now := now + rng.expovariate(1 / (gap * (BURST if mix.bursty else 1)))) < end:
        for task in rng.choices(models, k=rng.randint(BURST // 2, BURST * 3 // 2) if mix.bursty else 1):
            memory = cpus * (rng.choice((2048, 2560)) if mix.memory_bound else 2048)
            tasks.append(task._replace(submit=now, cpus=cpus, memory=memory, preemptable=False))
    return tasks


def invented(seed: int) -> list[Task]:
    """A log of 40 users, each with a typical run time between 10 minutes and a day. Half declare a limit."""
    rng = random.Random(seed)
    users = [(600 * 144 ** rng.random(), rng.uniform(0.2, 1.2), rng.random() < 0.5) for _ in range(40)]
    tasks = []
    for user, _ in itertools.product(rng.choices(range(len(users)), k=600), range(BLOCK)):
        typical, spread, limited = users[user]
        limit = 3600 * math.ceil(3 * typical / 3600) if limited else 0
        runtime = min(typical * rng.lognormvariate(0, spread), limit or 7 * DAY)
        tasks.append(Task(0, runtime, 1, 0, f"user{user}", limit, limited))
    return tasks
