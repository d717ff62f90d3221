"""The workloads on which defragmentation is judged. Settings are tuned on first halves, and reported on second."""

import os
from pathlib import Path

from ansible_collections.paddock.batch.plugins.plugin_utils.defrag import traces, workloads

NODES, CORES, DAYS = 24, 32, 6
SEEDS = {"first": 1, "second": 2}
# From the Parallel Workloads Archive, with the people whom each log's header acknowledges.
LOGS = {"LCG": ("LCG.swf.gz", "Hui Li"), "RICC": ("RICC-2010-2.swf.gz", "Motoyoshi Kurokawa")}


def path(log):
    """Where the log is, or None."""
    folder = os.environ.get("PADDOCK_TRACES")
    return Path(folder, LOGS[log][0]) if folder and Path(folder, LOGS[log][0]).is_file() else None


def cases(log, half):
    """Each mix's name and workload. The log "invented" is the simulator's own."""
    tasks = workloads.invented(SEEDS[half]) if log == "invented" else traces.read(str(path(log)))
    tasks = tasks[: len(tasks) // 2] if half == "first" else tasks[len(tasks) // 2 :]
    tasks = [task for task in tasks if task.cpus <= CORES]
    for name, mix in workloads.MIXES.items():
        yield name, workloads.saturated(tasks, mix, NODES, CORES, DAYS, SEEDS[half])
