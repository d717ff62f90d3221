"""site and audit on a worker with nothing to change, beside a playbook with one ping."""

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
