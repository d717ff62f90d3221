"""The executor against a bare runJob loop and a qsub loop, and all on larger inputs. docs/submit.md has the method."""

import statistics
from pathlib import Path

from ansible_collections.paddock.batch.plugins.filter.native_specification import native_specification

from tests.bench.timing import Figure, medians
from tests.lab import grid, pool

ROUNDS = 21
SCRIPT = Path(__file__).with_name("drmaa_on_host.py").read_text()


def on_grid(host, arguments):
    host.wait("qdel -u alice >/dev/null; test -z \"$(qstat -u '*')\"", user="alice")
    return host.json(f"python3 /srv/bench.py {arguments}", user="alice")


def on_pool(host, arguments):
    pool.clear(host)
    return host.json(f"python3 /srv/bench.py {arguments}", user="alice")


def targets(submit):
    names = ("executor_loop", "run_job_loop", "qsub_loop")
    rounds = [[on_grid(submit, name) for name in names] for _ in range(ROUNDS)]
    # The library now and then sleeps through an answer for a second, which is longer than a whole round.
    smooth = [[rate for rate in rates if rate > max(rates) / 2] for rates in zip(*rounds)]
    ours, bare, qsub = map(statistics.median, smooth)
    rates = f"{ours:.0f} a second; a `runJob` loop {bare:.0f}; {ours / bare:.0%}"
    yield Figure("Submitting to Grid Engine, rounds without a stall", rates, "at least 80%", ours >= 0.8 * bare)
    whole, bare_whole, _ = map(statistics.harmonic_mean, zip(*rounds))
    stalls = f"{ROUNDS - len(smooth[0])} and {ROUNDS - len(smooth[1])} of {ROUNDS} stalled"
    rates = f"{whole:.0f} a second; a `runJob` loop {bare_whole:.0f}; {whole / bare_whole:.0%}; {stalls}"
    yield Figure("The same over all rounds", rates, "at least 80%", whole >= 0.8 * bare_whole)
    rates = f"{qsub:.0f} a second; {ours / qsub:.0f}x faster"
    yield Figure("Rounds without a stall, against a `qsub` loop", rates, "at least 20x faster", ours >= 20 * qsub)
    delays = on_grid(submit, "delays")
    measured = f"median {statistics.median(delays) * 1000:.2f} ms; worst {max(delays) * 1000:.1f} ms"
    yield Figure("A result, from the library to its future", measured, "at most 50 ms", max(delays) <= 0.05)
    peak, idle = on_grid(submit, "in_flight")
    yield Figure("10,000 jobs in flight", f"{peak / 1e6:.0f} MB", "under 100 MB", peak < 100e6)
    yield Figure("Waiting for them", f"{idle:.2%} of a CPU", "no busy waiting (under 1%)", idle < 0.01)


def tenfold(work, usual, larger):
    return Figure(work, f"{usual * 1000:.3g} ms; ten times the input {larger * 1000:.4g} ms; {larger / usual:.1f}x")


def scaling(run, host, engine):
    usual, larger = (run(host, f"scaling {engine} {scale}") for scale in (1, 10))
    return [tenfold(f"{work}, on {engine}", usual[work], larger[work]) for work in usual]


def translation(count):
    job = {"cores": 4, "memory": "8G", "walltime": "12h", "after": list(range(1, count + 1))}
    return lambda: native_specification(job, "slurm")


def measure(lab):
    grid.up(lab)
    submit = lab["submit"]
    submit.role("drmaa", {"drmaa_master": "ge"})
    submit.write("/srv/bench.py", SCRIPT)
    yield from targets(submit)
    yield from scaling(on_grid, submit, "gridengine")
    cm = pool.start(lab, ())
    cm.write("/srv/bench.py", SCRIPT)
    yield from scaling(on_pool, cm, "htcondor")
    yield tenfold("The filter: after 100 jobs", **medians(21, usual=translation(100), larger=translation(1000)))
