"""site, audit and maintain on a worker, beside a playbook with one ping."""

import itertools
import json

from tests.bench import timing
from tests.lab import pool


def measure(lab):
    pool.start(lab)
    timing.playbook(lab, "paddock.batch.site")()
    if changed := lab.playbook("paddock.batch.site", extra=["--limit=ep1"]).changed:
        raise SystemExit(f"The worker has not settled: {changed}")
    seconds = timing.medians(
        rounds=7,
        ping=timing.ping(lab, "ep1"),
        site=timing.playbook(lab, "paddock.batch.site", "--limit=ep1"),
        audit=timing.playbook(lab, "paddock.batch.audit", "--limit=ep1", "-e", f"audit_dir={lab.folder}/audit"),
    )
    for name in ("site", "audit"):
        yield timing.at_most(f"`{name}` on a worker with nothing to change", seconds[name], "ping", seconds["ping"], 3)
    rounds = itertools.count()

    def declare(playbook, **variables):
        changed = {"htcondor_attributes": {"Round": next(rounds)}, "audit_dir": f"{lab.folder}/audit", **variables}
        lab.ansible("ansible-playbook", playbook, "--limit=ep1", "-e", json.dumps(changed), fails="audit" in playbook)

    changes = timing.medians(site=lambda: declare("paddock.batch.site"), audit=lambda: declare("paddock.batch.audit"))
    ping = f"ping {seconds['ping']:.3g} s"
    yield timing.Figure("`site` with one change", f"{changes['site']:.3g} s; {ping}")
    yield timing.Figure("`audit` with one drift", f"{changes['audit']:.3g} s; {ping}")
    declare("paddock.batch.site", htcondor_knobs={"NUM_CPUS": 6}, htcondor_restart=False)
    restart = timing.medians(1, maintain=timing.playbook(lab, "paddock.batch.maintain"))["maintain"]
    yield timing.Figure("`maintain`, one idle node that owes a restart", f"{restart:.3g} s; {ping}")
