"""Paddock against tuned rivals, in the simulator, on the second half of each log."""

import multiprocessing
import statistics

from ansible_collections.paddock.batch.plugins.plugin_utils.defrag import compare, report

from .defrag_cases import LOGS, cases, path
from .timing import Figure

TOLERANCE = 0.05


def judge(case):
    name, workload = case
    runs = compare.compare(workload)
    return name, {policy: compare.best(runs, policy) for policy in ("paddock", *compare.RIVALS)}


def describe(run):
    _, waste, mean, p95, started, work, settings = report.row(run)
    return f"waste {waste} core-h; wait {mean} min, p95 {p95}; started {started}; work {work} core-h; {settings}"


def measure(lab):
    logs = [log for log in LOGS if path(log)]
    for log, (file, person) in LOGS.items():
        credit = f"{file} of the Parallel Workloads Archive, with thanks to {person}"
        yield Figure(log, credit if log in logs else f"**left out**: set PADDOCK_TRACES to a folder with {credit}")
    every = ((f"{log} {mix}", workload) for log in [*logs, "invented"] for mix, workload in cases(log, "second"))
    ratios = {}
    with multiprocessing.Pool(2) as processes:
        for name, best in processes.imap(judge, every):
            ours = best.pop("paddock")
            yield Figure(f"{name}: paddock", describe(ours))
            for rival, theirs in best.items():
                waste, p95, work = (
                    ours[key] / theirs[key] for key in ("waste_core_hours", "large_wait_p95_s", "throughput_core_hours")
                )
                ratios.setdefault((rival, "invented logs" if "invented" in name else "real logs"), []).append(waste)
                yield Figure(
                    f"{name}: {rival}",
                    f"{describe(theirs)}. Paddock's waste {waste:.2f}x, p95 {p95:.2f}x, work {work:.3f}x",
                    "waste 0.5x, p95 1.05x, work 0.95x",
                    waste <= 0.5 and p95 <= 1 + TOLERANCE and work >= 1 - TOLERANCE,
                )
    for (rival, source), found in ratios.items():
        mean = statistics.geometric_mean(found)
        yield Figure(
            f"Waste against {rival}, geometric mean on {source}", f"{mean:.2f}x", "at most 0.33x", mean <= 1 / 3
        )
