"""Running every policy on one workload, and finding each rival's best settings."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Union

from .agent import Agent
from .pool import Pool
from .rivals import RANKS, CondorDefrag, Idle, Ral
from .workloads import Workload

Run = dict[str, Any]
Rival = Union[CondorDefrag, Ral]
NAMES = {Idle: "none", CondorDefrag: "condor_defrag", Ral: "ral", Agent: "paddock"}
RIVALS = ("condor_defrag", "ral")
# Concurrency is swept in this many steps, from one node to all.
RUNGS = 24
# Noise can hide a good setting from a bisection, so this many below a rival's best are also run.
NEIGHBOURS = 4


def simulate(workload: Workload, policy: Idle | Rival | Agent) -> Run:
    source = policy.settings if isinstance(policy, Agent) else policy
    settings = dataclasses.asdict(source) if dataclasses.is_dataclass(source) else {}
    figures = {name: round(value, 3) for name, value in Pool(workload, policy).run()._asdict().items()}
    return {"policy": NAMES[type(policy)], "settings": settings, **figures}


def ladders(workload: Workload) -> Iterator[list[Rival]]:
    """Each way to set up a rival, as a list from its gentlest setting to its most eager."""
    counts = sorted({max(round(rung * workload.nodes / RUNGS), 1) for rung in range(RUNGS + 1)})
    widths = Counter(task.cpus for task in workload.arrivals if task.cpus > 1) or Counter([workload.cores])
    tasks = [*workload.backlog, *workload.arrivals]
    backfills = ["none"]
    backfills += ["preemptable"] * any(task.preemptable for task in tasks)
    backfills += ["short"] * any(task.enforced and task.declared <= 3600 for task in tasks)
    targets = {widths.most_common(1)[0][0], max(widths)}
    for cpus in sorted(targets):
        memory = max((task.memory for task in workload.arrivals if task.cpus == cpus), default=0)
        for rank in RANKS:
            for backfill in backfills:
                # Below one drain at a time only the hourly rate can go. Above, the rate must not be what binds.
                slow = [CondorDefrag(rate, 1, cpus, memory, rank, backfill) for rate in (1 / 24, 1)]
                rate = 60 * max(workload.nodes // 100, 1)
                yield [*slow, *(CondorDefrag(rate, count, cpus, memory, rank, backfill) for count in counts)]
        # Wider backfill, and drains paced by the hourly rate alone, under the rank that most often wins.
        for backfill in ["both-1h"] * (len(backfills) == 3) + ["both-4h"]:
            yield [CondorDefrag(rate, count, cpus, memory, "most-jobs", backfill) for count in counts]
        yield [CondorDefrag(count, workload.nodes, cpus, memory, "most-jobs") for count in counts]
    if sum(task.memory for task in tasks) * workload.cores > sum(task.cpus for task in tasks) * workload.memory:
        # The script counts only cores. Where memory runs out first, it must free more of them.
        targets.add(min(3 * min(targets) // 2, workload.cores))
    for cpus in sorted(targets):
        # The script's own proportions, then thresholds that follow demand more closely than it was written to.
        share = workload.nodes * workload.cores // (4 * cpus)
        yield [Ral(count, -(-count // 3), min(count, 2), 20, 300, cpus) for count in [*counts, 60]]
        yield [Ral(count, -(-count // 3), 0, 0, share, cpus) for count in counts]
        yield [Ral(count, count, 0, 0, 0, cpus) for count in counts]
        yield [Ral(count, count, -(-count // 4), 4, 0, cpus) for count in counts]


def best(runs: Sequence[Run], policy: str) -> Run:
    """A rival's least waste among the settings whose mean wait is no longer than Paddock's, or else its quickest."""
    wait = next(run["large_wait_mean_s"] for run in runs if run["policy"] == "paddock")
    own = [run for run in runs if run["policy"] == policy]
    if quick := [run for run in own if run["large_wait_mean_s"] <= wait]:
        return min(quick, key=lambda run: run["waste_core_hours"])
    return min(own, key=lambda run: (run["large_wait_mean_s"], run["waste_core_hours"]))


def compare(workload: Workload, progress: Callable[[int, int], object] = lambda done, steps: None) -> list[Run]:
    """Bisect each ladder for the gentlest setting as quick as Paddock, then look around each rival's best."""
    families = list(ladders(workload))
    steps = 1 + len(families) + len(RIVALS)
    progress(0, steps)
    runs = {"none": simulate(workload, Idle()), "paddock": simulate(workload, Agent())}

    def wait(rival: Rival) -> float:
        if repr(rival) not in runs:
            runs[repr(rival)] = simulate(workload, rival)
        return runs[repr(rival)]["large_wait_mean_s"]

    for done, ladder in enumerate(families, 1):
        progress(done, steps)
        low, high = 0, len(ladder)
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if wait(ladder[middle]) <= runs["paddock"]["large_wait_mean_s"] else (middle + 1, high)
            )
    for done, name in enumerate(RIVALS, 1 + len(families)):
        progress(done, steps)
        winner = best(list(runs.values()), name)
        for ladder in families:
            for index, rung in enumerate(ladder):
                if runs.get(repr(rung)) is winner:
                    for rival in ladder[max(index - NEIGHBOURS, 0) : index + 2]:
                        wait(rival)
    progress(steps, steps)
    return list(runs.values())
