"""Times the commands and Python calls in a state of a given size. This program runs on a lab host, as root.

`command_times.py SCALE` prints each one's median seconds. The host has cpusets, the OOM watch with a policy on `batch`,
and the declared groups batch/gN.
"""

import concurrent.futures
import contextlib
import json
import os
import random
import subprocess
import sys
import time

import paddock
import timing
from ansible_collections.paddock.batch.plugins.module_utils.cgroup import info
from ansible_collections.paddock.batch.plugins.module_utils.oom import history

SCALE = int(sys.argv[1])
GROUPS, TASKS, PROCESSES, RECORDS, THREADS = (SCALE * usual for usual in (20, 30, 30, 1000, 4))
NUMBERS = random.Random(SCALE)


def command(*words):
    return lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def fill_history():
    records = [
        history.new("oom", time.time() - 600 * age, cgroup=f"batch/g{age % GROUPS}", kills=1, cause="own")
        for age in range(RECORDS, 0, -1)
    ]
    history.append(records, RECORDS)


def stop_crowded_task():
    script = f"for n in $(seq {PROCESSES}); do sleep 900 & done; echo; wait"
    with paddock.start(["sh", "-c", script], stdout=subprocess.PIPE) as task:
        task.stdout.readline()
        start = time.perf_counter()
    return time.perf_counter() - start


def run_at_once():
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda _: paddock.run(["true"]), range(THREADS)))


def sleeper():
    parent, memory = f"batch/g{NUMBERS.randrange(GROUPS)}", f"{NUMBERS.randrange(50, 900)}M"
    return paddock.start(["sleep", "900"], parent=parent, memory=memory)


@contextlib.contextmanager
def running_tasks():
    """Another process holds them, so that its threads do not slow the calls that are timed."""
    (ready, tell), (stop, order) = os.pipe(), os.pipe()
    if not (holder := os.fork()):
        with contextlib.ExitStack() as tasks:
            for _ in range(TASKS):
                tasks.enter_context(sleeper())
            os.write(tell, b".")
            os.read(stop, 1)
        os._exit(0)
    os.close(tell)
    assert os.read(ready, 1)
    yield
    os.write(order, b".")
    os.waitpid(holder, 0)


fill_history()
with running_tasks():
    commands = (
        *("run -- true", "run --cores 1 -- true", "cpuset reserve bench --cores 1", "cpuset release bench"),
        *("cpuset show", "oom list", "oom list --json", "oom list --last 10", "oom list --since 1d", "oom top"),
    )
    times = timing.medians(
        3,
        python=command(sys.executable, "-c", "import argparse, json, subprocess, dataclasses"),
        **{f"`paddock {words}`": command("paddock", *words.split()) for words in commands},
    )
    times |= timing.medians(
        5,
        **{
            "`paddock.run`": lambda: paddock.run(["true"], memory="50M"),
            "`paddock.run` with `cores`": lambda: paddock.run(["true"], cores=1),
            "`paddock.start`, `poll` and `terminate`": lambda: (task := sleeper()).poll() or task.terminate(),
            "`paddock.run` from many threads at once": run_at_once,
            "`cgroup_info` on the host": info.describe,
        },
    )
    times["`terminate` of a task with many processes"] = sorted(stop_crowded_task() for _ in range(3))[1]
print(json.dumps(times))
