"""The host's commands and Python calls, in a usual state and in one ten times as large."""

from pathlib import Path

from tests.bench import timing
from tests.lab.host import Spec

STATE = "20 groups, 30 running tasks, 1,000 records, 30 processes in a task and 4 threads"


def times(host, scale):
    groups = {f"batch/g{number}": {"memory_max": f"{1000 + number}M"} for number in range(20 * scale)}
    host.module("cgroup", {"groups": groups, "built_in": True})
    return host.json(f"python3 /tmp/bench/command_times.py {scale}")


def measure(lab):
    host = lab.up(ep=Spec())["ep"]
    watch = {"policies": {"batch": {"soft": 0.9}}, "history": 10000}
    lab.play([{"paddock.batch.cpuset": {}}, {"paddock.batch.oomwatch": watch}], "ep")
    for name in ("command_times.py", "timing.py"):
        host.write(f"/tmp/bench/{name}", Path(__file__).with_name(name).read_text())
    usual, large = times(host, 1), times(host, 10)
    for work in usual:
        measured = f"{usual[work] * 1000:.1f} ms; at ten times the state {large[work] * 1000:.1f} ms"
        yield timing.Figure(f"A Python start, beside {STATE}" if work == "python" else work, measured)
