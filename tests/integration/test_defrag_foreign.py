"""The role on a pool that was configured by hand, in the manner of a site that runs the RAL script."""

import pytest
import yaml

from tests import docs
from tests.lab import defrag, pool
from tests.lab.defrag import BLOCKED, LEASED, PREEMPTABLE, finish, slot_is, wait_running
from tests.lab.host import Spec
from tests.lab.shell import wait_for

SITE = """\
CONDOR_HOST = $(FULL_HOSTNAME)
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
ALLOW_WRITE = $(ALLOW_WRITE) root@* alice@* defrag@cm
TRUST_DOMAIN = cm
SEC_READ_AUTHENTICATION = REQUIRED
SEC_READ_AUTHENTICATION_METHODS = FS, IDTOKENS
ALLOW_ADVERTISE_SCHEDD = root@* condor@*
NUM_CPUS = 4
MEMORY = 4096
POLLING_INTERVAL = 1
MAXJOBRETIREMENTTIME = 86400
StartJobs = true
Checks = 0
NODE_IS_HEALTHY = Checks == 0
Rack = "r1"
STARTD_ATTRS = $(STARTD_ATTRS) StartJobs Checks NODE_IS_HEALTHY Rack
START = StartJobs && NODE_IS_HEALTHY && TARGET.Banned =!= true
"""
# A mark then outlasts a stall of 20 seconds or more.
QUICK = {"defrag_interval": "4s"}
SECOND = {**QUICK, "defrag_agent": True}
INSTANT = {"executable": "/bin/true", "should_transfer_files": "no", "output": "/dev/null", "error": "/dev/null"}
FILES = "find /etc/condor -type f | sort | xargs sha256sum"


@pytest.fixture(scope="module")
def cm(lab):
    host = lab.up(cm=Spec(image="condor"))["cm"]
    host.write("/etc/condor/config.d/90-site.conf", SITE)
    host.sh("systemctl restart condor")
    pool.wait_for_workers(host, ["cm"])
    host.wait("condor_q")
    defrag.submit(host, 4)
    wait_running(host, 4)
    host.sh(f"{FILES} > /root/before")
    return host


def advertise(cm, text):
    cm.sh(defrag.ADVERTISE, input=text + "\n")


def wait_for_verdict(cm, text):
    cm.wait(f"paddock defrag plan | grep -F '{text}'")


def test_it_refuses_bad_settings_and_an_active_condor_defrag(cm):
    assert "ClassAd expression" in cm.module("defrag", {"settings": {"constraint": "Rack =="}}, fails=True)["msg"]
    cm.write(
        "/etc/condor/config.d/95-defrag.conf",
        "DAEMON_LIST = $(DAEMON_LIST) DEFRAG\nDEFRAG_DRAINING_MACHINES_PER_HOUR = 1\n",
    )
    assert "condor_defrag is active" in cm.module("defrag", fails=True)["msg"]
    cm.sh(f"rm /etc/condor/config.d/95-defrag.conf; {FILES} | diff /root/before -; test ! -e /opt/paddock")


def test_observing_marks_nothing_and_only_real_demand_counts(cm):
    cm.role("defrag", {**yaml.safe_load(docs.example("from-condor-defrag.md", "from-condor-defrag")), **QUICK})
    cm.sh("sha256sum --check --quiet /root/before")
    for hopeless in (
        {"requirements": 'Rack == "r2"'},
        {"+Banned": True},
        {"request_memory": 9000},
        {"request_gpus": 1},
    ):
        defrag.submit(cm, request_cpus=2, **hopeless)
    defrag.submit(cm, request_cpus=2, hold=True)
    wait_for_verdict(cm, "no waiting large job matches it")
    assert [each["matching_nodes"] for each in cm.json("paddock defrag plan --json")["demand"]] == [0] * 4
    cm.sh("condor_rm -constraint 'RequestCpus > 1'")
    defrag.submit(cm, request_cpus=3, requirements='Rack == "r1"', **BLOCKED)
    cm.wait("journalctl -u paddock-defrag | grep 'would drain'")
    cm.sh(slot_is("PaddockDefragUntil is undefined"))


def test_stops_end_a_drain_and_stay(cm):
    cm.role("defrag", {**yaml.safe_load(docs.example("from-ral.md", "from-ral")), **QUICK})
    assert "already runs" in cm.run("paddock defrag run").stderr
    for stop, why, undo in (
        ("StartJobs = false", "stopped", "StartJobs = true"),
        ("Checks = 1", "unhealthy", "Checks = 0"),
        ('RalCluster = "wn-cloud"', "excluded", "RalCluster = undefined"),
    ):
        cm.wait(slot_is(LEASED))
        advertise(cm, stop)
        cm.wait(slot_is(f"PaddockDefragUntil == 0 && {stop.replace('=', '==')}"))
        wait_for_verdict(cm, why)
        advertise(cm, undo)
    cm.wait(slot_is(LEASED))
    cm.sh("touch /etc/nodrain")
    cm.wait(slot_is("PaddockDefragUntil == 0"))
    cm.sh("rm /etc/nodrain")


@pytest.fixture(scope="module")
def other(lab, cm):
    """A second agent, on a host that has no credentials for the pool."""
    host = lab.up(other=Spec(image="condor"))["other"]
    host.write("/etc/condor/config.d/90-site.conf", "CONDOR_HOST = cm\nDAEMON_LIST = MASTER\n")
    host.role("defrag", SECOND)
    return host


def metric(host, name):
    return host.sh(f"sed -n 's/^paddock_defrag_{name} //p' /var/lib/paddock/metrics/defrag.prom")


def test_with_a_token_an_inhibit_file_on_one_host_stops_both_agents(cm, other):
    other.wait("journalctl -u paddock-defrag | grep 'Cannot read the pool'")
    cm.wait(slot_is(LEASED))
    token = cm.sh("condor_token_create -identity defrag@cm -authz READ -authz WRITE")
    # With no defrag_token, the host's own will do. The agent is stopped, so that its log stays free of this.
    other.sh("systemctl stop paddock-defrag")
    other.write("/etc/condor/tokens.d/own", token + "\n", mode="600")
    assert "slot1@cm" in other.sh("paddock defrag plan; rm /etc/condor/tokens.d/own")
    play = other.role("defrag", {**SECOND, "defrag_token": f"# Saved on Windows\r\n{token}\r\n"}, extra=["-vvv"])
    assert token.rpartition(".")[2] not in play.output
    assert "denied" in other.run("cat /etc/paddock/defrag-tokens/site", user="alice").stderr
    other.wait("journalctl -u paddock-defrag | grep 'the agent on cm is at work'")

    other.sh("touch /etc/nodrain")
    cm.wait(slot_is("PaddockDefragUntil == 0"))
    wait_for_verdict(cm, "/etc/nodrain exists on other")


def test_two_agents_that_are_free_to_act_do_not_fight(cm, other):
    def cycle(host):
        seen = metric(host, "last_cycle_timestamp_seconds")
        wait_for(lambda: metric(host, "last_cycle_timestamp_seconds") != seen, "a cycle")

    def settled():
        mark = cm.sh("condor_status -constraint PartitionableSlot -af PaddockDefragAgent PaddockDefragSince")
        active = [host.name for host in (cm, other) if metric(host, "halted") == "0"]
        return active == mark.split()[:1] and not cm.run(slot_is(LEASED)).returncode and mark

    other.sh("rm /etc/nodrain")
    mark = wait_for(settled, "one agent to stand by")
    for host in (cm, other) * 2:
        cycle(host)
        assert settled() == mark

    other.sh("touch /etc/nodrain")
    cm.wait(slot_is("PaddockDefragUntil == 0"))
    cm.sh("systemctl stop paddock-defrag")
    other.sh("rm /etc/nodrain")
    cm.wait(slot_is(f'{LEASED} && PaddockDefragAgent == "other"'))
    other.role("defrag", {"defrag_state": "absent"})
    assert other.sh("find /etc /var/lib -ipath '*paddock*'") == ""
    advertise(cm, "PaddockDefragUntil = 0")
    cm.sh("systemctl start paddock-defrag")
    cm.wait(slot_is(f'{LEASED} && PaddockDefragAgent == "cm"'))


def test_only_preemptable_and_short_jobs_fill_the_gap(cm):
    cm.wait(slot_is(f"{LEASED} && PaddockDefragFill > time() + 120"))
    originals = defrag.running(cm)
    defrag.submit(cm, 2, priority=9)
    defrag.submit(cm, priority=9, allowed_execute_duration=10**7)
    # This one mostly ends within the second in which it starts, so its claim shows no run time.
    short = pool.submit(cm, allowed_execute_duration=100, **INSTANT)
    finish(cm, originals[:1])
    pool.wait(cm, short, "completed")
    filler = defrag.submit(cm, **PREEMPTABLE)
    pool.wait(cm, filler, "running")

    finish(cm, originals[1:3])
    cm.wait(slot_is(f"{LEASED} && PaddockDefragReady > 0 && Cpus == 3"))
    pool.wait(cm, filler, "idle")
    assert defrag.running(cm) == originals[3:]


def test_small_jobs_get_what_the_room_does_not_need(cm):
    last = defrag.running(cm)
    finish(cm, last)
    wait_running(cm, 1, without=last)
    cm.wait(slot_is(f"{LEASED} && Cpus == 3"))


def test_a_schedd_that_does_not_answer_is_unknown(cm):
    schedd = cm.sh("pgrep -x condor_schedd")
    cm.sh(f"kill -STOP {schedd}")
    try:
        plan = cm.json("paddock defrag plan --json")
    finally:
        cm.sh(f"kill -CONT {schedd}")
    assert plan["silent_schedds"] == ["cm"]


def test_damaged_records_are_begun_anew(cm):
    cm.sh("systemctl stop paddock-defrag")
    for name in ("ledger", "runtimes"):
        cm.write(f"/var/lib/paddock/defrag-{name}.json", '{"form')
    cm.sh("paddock defrag run --once; python3 -m json.tool /var/lib/paddock/defrag-ledger.json")


def test_removal_frees_the_node_and_leaves_the_site_as_it_was(cm):
    cm.role("defrag", {"defrag_state": "absent"})
    cm.sh(f"{FILES} | diff /root/before -")
    assert cm.sh("find /etc /opt /var/lib /usr/local -ipath '*paddock*'") == ""
    wait_running(cm, 3, "JobPrio == 9")
    assert defrag.evictions(cm, "isPreemptable =!= true") == []
