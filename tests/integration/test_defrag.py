"""The agent on a manager and the policy on a worker, in a pool that Paddock built."""

import pytest
import yaml

from tests import docs
from tests.lab import defrag, pool
from tests.lab.defrag import BLOCKED, LEASED, PREEMPTABLE, empty_until, finish, slot_is, wait_running

ROLE = [{"role": "paddock.batch.defrag"}]
QUICK = {"defrag_interval": "2s"}
ORDINARY = "isPreemptable =!= true && RequestCpus == 1"


@pytest.fixture(scope="module")
def cm(lab):
    host = pool.start(lab, variables={"htcondor_knobs": {"NUM_CPUS": 8, "POLLING_INTERVAL": 1}}, roles=("htcondor",))
    lab.play(ROLE, "ep1")
    return host


def test_a_large_job_starts_with_the_agent_and_not_without(lab, cm):
    defrag.submit(cm, 40)
    first = wait_running(cm, 8)
    large = defrag.submit(cm, request_cpus=8, priority=1)
    for batch in (first[:4], first[4:]):
        finish(lab["ep1"], batch)
        wait_running(cm, 8, without=batch)
    assert pool.ad(cm, large)["JobStatus"] == 1
    autoclusters = cm.sh("condor_q -allusers -constraint 'JobStatus == 1' -af AutoClusterId | sort -u").split()
    assert len(autoclusters) <= 3, "the policy must not split jobs that are alike"

    lab.play(ROLE, "cm", {**yaml.safe_load(docs.example("defrag.md", "defrag-variables")), **QUICK})
    cm.wait(slot_is(LEASED))
    assert "drain" in cm.sh(docs.example("defrag.md", "defrag-plan"), user="alice")
    empty_until(cm, lab["ep1"], 4, slot_is("Cpus == 4"), ORDINARY)
    empty_until(cm, lab["ep1"], 0, f"test $(condor_q {large} -af JobStatus) = 2", ORDINARY)
    pool.wait(cm, large, "running")
    cm.wait(slot_is(f"!({LEASED})"))
    cm.wait("grep -x 'paddock_defrag_large_jobs_started_total 1' /var/lib/paddock/metrics/defrag.prom")
    assert defrag.evictions(cm) == []
    pool.clear(cm)


def test_a_user_cannot_mark_a_node(lab, cm):
    refused = lab["ep1"].run(defrag.ADVERTISE, input="PaddockDefragUntil = 4000000000\n", user="alice")
    assert refused.returncode
    lab["ep1"].sh(defrag.ADVERTISE, input="PaddockDefragUntil = 0\n")


def kill_agent_at(lab, keep, step, also="true"):
    """Start the agent, end all but `keep` ordinary jobs to bring its mark to this step, and kill it."""
    cm = lab["cm"]
    agent = cm.sh("paddock defrag run >/dev/null 2>&1 & echo $!")
    empty_until(cm, lab["ep1"], keep, f"{slot_is(f'{LEASED} && {step}')} && {also}", ORDINARY)
    cm.sh(f"kill -9 {agent}")


def wait_refilled(cm, count):
    cm.wait(slot_is(f"!({LEASED}) && Cpus == 0"))
    wait_running(cm, count, ORDINARY)


def test_the_pool_recovers_whenever_the_agent_dies(lab, cm):
    cm.sh("systemctl stop paddock-defrag")
    # These outlast SIGTERM until their gate opens, which keeps the agent at the step of vacating.
    defrag.submit(cm, 2, prologue="trap '' TERM", **PREEMPTABLE)
    preemptable = wait_running(cm, 2)
    defrag.submit(cm, 40, priority=1)
    wait_running(cm, 6, ORDINARY)
    defrag.submit(cm, request_cpus=4, **BLOCKED)

    kill_agent_at(lab, 5, "PaddockDefragReady == 0 && Cpus == 1")
    wait_refilled(cm, 6)

    vacating = "test $(condor_status -af Activity | grep -c Vacating) = 2"
    kill_agent_at(lab, 4, "size(PaddockDefragVictims) == 2", vacating)
    finish(lab["ep1"], preemptable)
    wait_refilled(cm, 8)

    kill_agent_at(lab, 4, "PaddockDefragReady > 0 && Cpus == 4")
    wait_refilled(cm, 8)
    assert defrag.evictions(cm, ORDINARY) == []
