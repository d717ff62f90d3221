"""The executor against a bare runJob loop and a qsub loop. docs/submit.md has the method."""

import statistics
from pathlib import Path

from tests.bench.timing import Figure
from tests.lab import grid


def measure(lab):
    grid.up(lab)
    submit = lab["submit"]
    submit.role("drmaa", {"drmaa_master": "ge"})
    submit.write("/srv/bench.py", Path(__file__).with_name("drmaa_on_host.py").read_text())

    def on_host(function):
        submit.wait("qdel -u alice >/dev/null; test -z \"$(qstat -u '*')\"", user="alice")
        return submit.json(f"python3 /srv/bench.py {function}", user="alice")

    rounds = [[on_host(name) for name in ("executor_loop", "run_job_loop", "qsub_loop")] for _ in range(3)]
    ours, bare, qsub = map(statistics.median, zip(*rounds))
    rates = f"{ours:.0f} a second; a `runJob` loop {bare:.0f}; {ours / bare:.0%}"
    yield Figure("Submitting to Grid Engine", rates, "at least 80%", ours >= 0.8 * bare)
    rates = f"{qsub:.0f} a second; {ours / qsub:.0f}x faster"
    yield Figure("The same against a `qsub` loop", rates, "at least 20x faster", ours >= 20 * qsub)
    delays = on_host("delays")
    measured = f"median {statistics.median(delays) * 1000:.2f} ms; worst {max(delays) * 1000:.1f} ms"
    yield Figure("A result, from the library to its future", measured, "at most 50 ms", max(delays) <= 0.05)
    peak, idle = on_host("in_flight")
    yield Figure("10,000 jobs in flight", f"{peak / 1e6:.0f} MB", "under 100 MB", peak < 100e6)
    yield Figure("Waiting for them", f"{idle:.2%} of a CPU", "no busy waiting (under 1%)", idle < 0.01)
