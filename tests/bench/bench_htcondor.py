"""The role htcondor with nothing to change, on a worker of a running pool."""

from tests.bench import timing
from tests.lab import pool

SETTINGS = {
    "htcondor_knobs": {"NUM_CPUS": 8, "CLAIM_WORKLIFE": 600},
    "htcondor_attributes": {"Rack": "r12", "HasScratch": True},
    "htcondor_health_checks": {"scratch": "test -d /tmp"},
    "htcondor_start": {"users": 'TARGET.Owner =!= "guest"'},
}


def measure(lab):
    pool.start(lab, variables=SETTINGS)
    role = timing.play(lab, "role", "ep1", roles=["paddock.batch.htcondor"])
    if "changed=0" not in role():
        raise SystemExit("The role changed something on its second run.")
    seconds = timing.medians(role=role, ping=timing.ping(lab, "ep1"))
    yield timing.at_most("The role `htcondor`, nothing to change", seconds["role"], "ping", seconds["ping"], 2)
