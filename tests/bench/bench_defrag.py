"""One cycle for 10,000 nodes and 500,000 jobs, read from a real collector, and the two commands at two sizes."""

import json
import time
from pathlib import Path

from ansible_collections.paddock.batch.plugins.plugin_utils.defrag import workloads

from tests.lab import pool
from tests.lab.shell import BIN, run

from .bench_status import beside_python
from .timing import Figure


def advertise(cm, count):
    cm.sh(f"python3 /root/scale.py advertise {count}")
    cm.wait(f"test $(condor_status -af Name | wc -l) -gt {count}")


def simulation(folder, count):
    """A log that keeps 24 nodes of 32 cores busy, and in which every twentieth job wants 8 cores."""
    lines, at = [], 0
    for number, task in enumerate(workloads.invented(3)[:count]):
        cpus = 1 if number % 20 else 8
        lines.append(f"{number} {at:.0f} 0 {task.runtime:.0f} {cpus} -1 -1 {cpus} -1 -1 1 {task.owner} 1 1 1 1 -1 -1\n")
        at += task.runtime * cpus / (24 * 32)
    (log := folder / "jobs.swf").write_text("".join(lines))
    start = time.perf_counter()
    runs = json.loads(run(BIN / "paddock", "defrag", "simulate", "--trace", log, "--json").stdout)["runs"]
    seconds = time.perf_counter() - start
    each = f"{seconds / len(runs) / count * 1e6:.1f} µs a job"
    return Figure(f"`paddock defrag simulate`, {count} jobs", f"{seconds:.3g} s for {len(runs)} runs; {each}")


def measure(lab):
    cm = pool.start(lab, workers=(), roles=("htcondor",))
    cm.role("defrag")
    # With no negotiator, nothing tries to run a job on the made-up nodes.
    cm.sh("systemctl stop paddock-defrag; condor_off -daemon negotiator")
    cm.wait("! pgrep condor_negotiat")
    for cpus, memory in ((4, 8000), (8, 16000), (8, 32000), (16, 32000), (32, 64000)):
        pool.submit(cm, count=500, request_cpus=cpus, request_memory=memory)
    script = (Path(__file__).parent / "defrag_scale.py").read_text()
    cm.write("/root/scale.py", script)
    for count in (100, 1000):
        advertise(cm, count)
        yield beside_python(f"`paddock defrag plan` over SSH, {count} nodes of 50 jobs", cm, "paddock defrag plan")
    advertise(cm, 10_000)
    found = json.loads(cm.sh("python3 /root/scale.py cycle"))
    size = f"{found['nodes']} nodes and {found['jobs']} jobs"
    planning = f"{found['planning']:.2f} CPU s, for {found['marks']} marks"
    yield Figure(f"Defrag: planning for {size}", planning, "under 2 s", found["planning"] < 2)
    yield Figure(
        "Defrag: the agent's peak memory", f"{found['megabytes']} MB", "under 500 MB", found["megabytes"] < 500
    )
    yield Figure(
        "Defrag: reading that pool",
        f"{found['reading']:.1f} CPU s, in {found['queries']} collector queries",
        "no query per node",
        found["queries"] < 10,
    )
    for count in (2000, 20_000):
        yield simulation(lab.folder, count)
