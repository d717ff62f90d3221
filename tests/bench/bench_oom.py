"""The OOM watch beside a poller. docs/oomwatch.md has the method."""

import math
import statistics
from pathlib import Path

from tests.bench.timing import Figure
from tests.lab import pool
from tests.lab.host import Spec
from tests.oom import watch

VARIABLES = {
    "oomwatch_policies": {"batch/jobs": {"soft": 0.9}, "batch/condor": {"hard": 1.25}},
    "oomwatch_max_kills_per_minute": 10000,
}


def p99(samples):
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1] * 1000


def spread(samples):
    return f"p99 {p99(samples):.1f} ms, median {statistics.median(samples) * 1000:.1f} ms"


def htcondor_latency(host):
    host.sh("systemctl start condor")
    host.wait("condor_status -af Name | grep slot && condor_q")
    jobs = [watch.submit_hog(host, "200 --rate 200", first=f"sleep {number}") for number in range(3)]
    held = [pool.wait(host, job, "held")["EnteredCurrentStatus"] for job in jobs]
    # HTCondor keeps whole seconds.
    return [at + 0.5 - watch.records(host, job=job)[0]["time"] for job, at in zip(jobs, held)]


def measure(lab):
    host = lab.up(ep1=Spec(image="condor"))["ep1"]
    watch.install_hog(host)
    host.write("/root/rig.py", Path(watch.__file__).with_name("rig.py").read_text())
    host.write("/etc/condor/config.d/50-site.conf", "use role:Personal\nNUM_CPUS = 4\nMEMORY = 2048\n")
    host.role("oomwatch", VARIABLES)

    def stage(name):
        return host.json(f"python3 /root/rig.py {name}")

    full = stage("populate")
    (share, resident), baseline = stage("rest"), stage("poller_cost")
    yield Figure(
        f"OOM watch at rest: 1,000 groups, {full} at their limit",
        f"{share:.2%} of a CPU; poller {baseline:.1%}; 1/{baseline / share:.0f}",
        "at most 1/20",
        share <= baseline / 20,
    )
    yield Figure("Its resident memory", f"{resident / 1e6:.1f} MB", "under 30 MB", resident < 30e6)
    ours = stage("watcher_latency")
    host.sh(f"systemctl stop {watch.UNIT}")
    theirs = stage("poller_latency")
    host.sh(f"systemctl start {watch.UNIT}")
    yield Figure(
        "Threshold to signal, by the one method of v1 and v2",
        f"{spread(ours)}; poller {spread(theirs)}",
        "p99 at most half",
        p99(ours) <= p99(theirs) / 2,
    )
    recorded, at_most = stage("record_latency")
    yield Figure(
        "Kernel kill to record",
        f"{spread(recorded)}; with the kernel's reclaim and report, {spread(at_most)}",
        "p99 under 25 ms",
        p99(recorded) < 25,
    )
    wins = stage("race")
    yield Figure("SIGTERM before the kernel acts", f"{wins} of 200", "at least 99%", wins >= 198)
    stage("grow")
    large, resident = stage("rest")
    yield Figure(
        "At rest with 10,000 groups",
        f"{large:.2%} of a CPU, {large / share:.1f}x; {resident / 1e6:.1f} MB",
        "at most 10x",
        large <= 10 * share,
    )
    seconds = htcondor_latency(host)
    yield Figure("HTCondor, from freezing a job to its hold", f"{max(min(seconds), 0):.0f} to {max(seconds):.0f} s")
