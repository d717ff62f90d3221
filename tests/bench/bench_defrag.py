"""One cycle for 10,000 nodes and 500,000 jobs, read from a real collector."""

import json
from pathlib import Path

from tests.lab import pool

from .timing import Figure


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
    cm.sh("python3 /root/scale.py advertise")
    cm.wait("test $(condor_status -af Name | wc -l) -gt 10000")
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
