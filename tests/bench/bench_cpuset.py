"""How soon a reservation is in force, and how long placement takes."""

from ansible_collections.paddock.batch.plugins.module_utils.cpuset import placement

from tests.bench import timing
from tests.lab.host import Spec
from tests.topologies import topology

IN_FORCE = """
import os, statistics, time, paddock
from ansible_collections.paddock.batch.plugins.module_utils.cpuset import reservations
times = []
with paddock.start(["sleep", "900"]) as task:
    before = os.sched_getaffinity(task.pid)
    for _ in range(31):
        start = time.perf_counter()
        reservations.reserve("bench", {"cores": 1})
        assert os.sched_getaffinity(task.pid) < before
        times.append(time.perf_counter() - start)
        reservations.release("bench")
print(statistics.median(times))
"""


def under_50_ms(work, seconds):
    return timing.Figure(work, f"{seconds * 1000:.1f} ms", "under 50 ms", seconds < 0.05)


def measure(lab):
    cpus = topology(8, 8, 8, 2, interleaved=True)
    wants = {f"r{n}": placement.Want(1 + n % 2, "", n % 8 if n % 5 == 0 else None, n % 7 == 0) for n in range(256)}
    planned = timing.medians(11, plan=lambda: placement.place(cpus, (), wants))["plan"]
    yield under_50_ms("Planning 256 reservations on 1,024 CPUs", planned)
    host = lab.up(ep=Spec())["ep"]
    host.role("cgroups")
    host.role("cpusets")
    yield under_50_ms("A reservation is in force", float(host.python(IN_FORCE)))
