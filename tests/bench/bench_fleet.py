"""site on 1, 10 and 40 workers with nothing to change, also under Mitogen. The cost of a host should stay flat."""

from tests.bench import timing
from tests.bench.bench_cgroup import MITOGEN
from tests.lab import pool
from tests.lab.host import Spec

SIZES = (1, 10, 40)
# Forty startds that report every few seconds would be what is measured.
CALM = {"htcondor_knobs": {"UPDATE_INTERVAL": 300}}


def measure(lab):
    workers = [f"ep{n}" for n in range(SIZES[-1])]
    lab.up(cm=Spec(pool.MANAGER, "condor"), **dict.fromkeys(workers, Spec(pool.WORKER, "condor", variables=CALM)))
    first = timing.medians(1, site=timing.playbook(lab, "paddock.batch.site", "--forks=10"))["site"]
    yield timing.Figure("`site`, first run on 41 hosts with the package in place", f"{first:.3g} s")
    for label, env in (("", None), (" under Mitogen", MITOGEN)):
        per_host = {}
        for size in SIZES:
            hosts = ",".join(workers[:size])
            site = timing.playbook(lab, "paddock.batch.site", "--limit", hosts, env=env)
            ping = timing.play(lab, "ping", hosts, env=env, tasks=[{"ansible.builtin.ping": {}}])
            times = timing.medians(2, site=site, ping=ping)
            per_host[size] = times["site"] / size
            measured = f"{times['site']:.3g} s, {per_host[size]:.2f} s a host; ping {times['ping']:.3g} s"
            flat = ("a host costs at most 1.1x that among 10", per_host[40] <= 1.1 * per_host[10]) if size == 40 else ()
            yield timing.Figure(f"`site`{label}, {size} worker{'s' * (size > 1)}", measured, *flat)
