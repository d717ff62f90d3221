"""The role htcondor in a pool of two hosts. The tests follow one pool through its life."""

import pytest
import yaml

from tests import docs
from tests.lab import pool

MIB = 2**20
GROUPS = {"batch": {"memory_max": "3G"}, "batch/tasks": {"memory_max": "1G"}}
STARTD = '"$(head -1 "$(condor_config_val STARTD_ADDRESS_FILE)")"'
NEW_SECRET = {"htcondor_secret": "the second secret of this pool"}
ROLE = [{"role": "paddock.batch.htcondor"}]


@pytest.fixture(scope="module")
def cm(lab):
    return pool.start(lab, variables={"cgroups_groups": GROUPS})


@pytest.fixture(scope="module")
def ep1(lab, cm):
    return lab["ep1"]


def apply(host, variables=None, **options):
    """The result of the role's module."""
    results = host.role("htcondor", variables, **options).results
    return next(entry["result"] for entry in reversed(results) if "Converge HTCondor" in entry["task"])


def test_a_job_runs_under_the_declared_group_in_a_slot_sized_from_it(cm, ep1):
    script = f"{pool.SETTLE}; id -un; g=$(grep :memory: /proc/$$/cgroup | cut -d: -f3); echo $g"
    script += "; cat /sys/fs/cgroup/memory$g/memory.limit_in_bytes"
    user, group, limit = pool.output(cm, pool.submit(cm, script, request_memory=256)).split()
    assert (user, int(limit)) == ("alice", 256 * MIB)
    assert group.startswith("/batch/condor/htcondor/")
    assert cm.sh("condor_status -af TotalMemory", user="alice").split()[0] == str(3072 - 1024 - 128)


def test_a_second_run_makes_one_call_changes_nothing_and_shows_no_secret(lab, cm, ep1):
    play = lab.play(ROLE, extra=["-vvv"])
    assert not play.changed
    assert sum("activation" in entry["result"] for entry in play.results) == 2
    secret = (lab.folder / "secret").read_text()
    token = ep1.sh("tail -qn1 /etc/condor/tokens.d/paddock-*")
    assert secret not in play.output and token.rpartition(".")[0][:60] not in play.output
    assert ep1.run(f"grep -rlF -e '{secret}' /etc /var/lib/paddock /run/paddock /root").stdout == ""


def test_enrolled_hosts_need_no_secret(lab, cm):
    assert not lab.play(ROLE, variables={"htcondor_security": "keep", "htcondor_secret": ""}).changed
    assert "htcondor_secret is not set" in apply(cm, {"htcondor_secret": ""}, fails=True)["msg"]


def test_a_worker_holds_no_pool_key_and_speaks_only_for_itself(cm, ep1):
    keys = "md5sum /etc/condor/passwords.d/* | cut -d' ' -f1"
    assert not set(cm.sh(keys).split()) & set(ep1.sh(keys).split())
    allowed = {
        level
        for level in ("ADVERTISE_STARTD", "ADVERTISE_SCHEDD", "WRITE", "ADMINISTRATOR", "DAEMON", "NEGOTIATOR")
        if "succeeded" in ep1.run(f"condor_ping -type collector {level}").stdout
    }
    assert allowed == {"ADVERTISE_STARTD"}
    ad = 'MyType = "Machine"\nName = "{}"\nMachine = "{}"\nMyAddress = "<127.0.0.1:9618>"\nTrial = true\n'
    for name, machine in (("slot9@ep2", "ep2"), ("slot9@ep2", "ep1"), ("slot9@ep10", "ep10"), ("slot9@ep1", "ep1")):
        ep1.sh("condor_advertise UPDATE_STARTD_AD -", input=ad.format(name, machine))
    assert cm.wait("condor_status -constraint Trial -af Name | grep .") == "slot9@ep1"


def test_a_user_on_a_worker_can_neither_write_to_its_startd_nor_read_its_token(ep1):
    update = f"condor_update_machine_ad -name {STARTD}"
    assert ep1.run(update, input="Mine = true\n", user="alice").returncode
    assert ep1.run(update, input="Roots = true\n").returncode == 0
    assert ep1.wait("condor_status -af Mine Roots | grep true", user="alice").startswith("undefined true")
    assert ep1.run("cat /etc/condor/tokens.d/* /etc/condor/passwords.d/*", user="alice").stdout == ""


def test_a_busy_worker_keeps_its_job_through_every_change(lab, cm, ep1):
    job = pool.submit(cm, request_memory=512)
    running = pool.wait(cm, job, "running")["GlobalJobId"]
    smaller = {"htcondor_knobs": {"NUM_CPUS": 6, "MEMORY": 1024}}
    for changed in (True, False):
        result = apply(ep1, smaller)
        assert (result["changed"], result["restart_pending"]) == (changed, True)
        assert (result["restart_knobs"], result["jobs_at_stake"]) == (["MEMORY", "NUM_CPUS"], [running])

    too_large = pool.submit(cm, "true", request_memory=640)
    assert pool.output(cm, pool.submit(cm, "echo fits", request_memory=512)) == "fits"
    assert "JobStartDate" not in pool.ad(cm, too_large)
    cm.sh(f"condor_rm {too_large}")

    ep1.sh("dpkg --install /srv/debs/condor_*.deb")
    info = ep1.module("htcondor_info")
    assert (info["restart_reasons"], info["jobs"]) == (["a new version of HTCondor"], [running])
    refusals = lab.play(ROLE, variables={"htcondor_state": "absent"}, fails=True).values("msg")
    assert sum(running in message for message in refusals) == 2
    assert running in apply(ep1, {"htcondor_roles": ["submit"]}, fails=True)["msg"]
    assert pool.wait(cm, job, "running")["NumShadowStarts"] == 1

    pool.clear(cm)
    ep1.wait("! pgrep condor_starter")
    result = apply(ep1, smaller)
    assert (result["restarted"], result["restart_pending"]) == (True, False)
    cm.wait("condor_status -af TotalCpus TotalMemory | grep -x '6.0 1024'")


def test_the_manuals_worker(cm, ep1):
    settings = yaml.safe_load(docs.example("htcondor.md", "worker"))
    ep1.sh("touch /tmp/broken")
    assert apply(ep1, {**settings, "htcondor_gpus": True})["activation"] == "restart"
    ep1.wait("condor_status -af PaddockHealthy_scratch | grep false")
    info = ep1.module("htcondor_info", {"attributes": "Rack HasScratch licence", "knobs": "MaxJobRetirementTime"})
    shapes = [(slot["SlotType"], slot["Cpus"], slot["Memory"], slot["licence"]) for slot in info["slots"]]
    assert shapes == [("Static", 1, 512, 0), ("Static", 1, 512, 0), ("Partitionable", 6, 896, 3)]
    assert (info["slots"][0]["Rack"], info["slots"][0]["HasScratch"], info["health"]) == (
        "r12",
        True,
        {"scratch": False},
    )
    assert "259200" in info["knobs"]["MaxJobRetirementTime"]["value"]
    assert set(ep1.sh("condor_status -constraint HasScratch -af START").split()) == {"false"}
    guest, job = pool.submit(cm, "true", user="bob"), pool.submit(cm, "echo healthy")
    ep1.sh("rm /tmp/broken")
    assert pool.output(cm, job) == "healthy"
    assert "JobStartDate" not in pool.ad(cm, guest)
    pool.clear(cm)
    too_many = {"htcondor_slots": [{"count": 9, "cpus": 1}]}
    assert "need 9 of cpus" in apply(ep1, too_many, fails=True)["msg"]


def test_the_role_fails_where_jobs_would_have_no_cgroups(ep1):
    assert "BASE_CGROUP is empty" in apply(ep1, {"htcondor_knobs": {"BASE_CGROUP": ""}}, fails=True)["msg"]
    ep1.sh("mount -o remount,bind,ro /sys/fs/cgroup/freezer")
    try:
        assert "/sys/fs/cgroup/freezer" in apply(ep1, fails=True)["msg"]
    finally:
        ep1.sh("mount -o remount,bind,rw /sys/fs/cgroup/freezer")


def test_a_new_secret_cuts_no_host_off(lab, cm, ep1):
    advertises = "condor_ping -type collector ADVERTISE_STARTD | grep succeeded"
    retiring = {**NEW_SECRET, "htcondor_retire_old_keys": True}
    ep1.sh("cp -r /etc/condor/tokens.d /tmp/old")
    assert "ep1 still lack the new one" in " ".join(cm.role("htcondor", retiring).output.split())
    ep1.sh(advertises)
    apply(ep1, NEW_SECRET)
    cm.wait('test "$(condor_status -master -af PaddockGeneration | sort -u | wc -l)" = 1')
    assert len(lab.play(ROLE, variables=retiring).changed) == 2
    ep1.sh(advertises)
    assert ep1.run(f"_CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY=/tmp/old {advertises}").returncode
    assert len(ep1.sh("ls /etc/condor/tokens.d/paddock-* /etc/condor/passwords.d/paddock-*").split()) == 2
    assert pool.output(cm, pool.submit(cm, "echo rotated")) == "rotated"


def test_a_worker_known_by_an_alias_gets_a_token_in_its_own_name(ep1):
    def named(name):
        return {**NEW_SECRET, "htcondor_knobs": {"NETWORK_HOSTNAME": name}}

    assert "which is the name of cm" in apply(ep1, named("cm"), fails=True)["msg"]
    assert "node7@execute.paddock" not in ep1.sh("condor_token_list")
    apply(ep1, {**named("node7"), "htcondor_restart": False})
    assert "node7@execute.paddock" in ep1.sh("condor_token_list")


def test_absent_keeps_the_spool_and_a_package_that_it_found(lab, cm, ep1):
    pool.clear(cm)
    lab.play(ROLE, variables={"htcondor_state": "absent"})
    for host in (cm, ep1):
        assert (
            host.sh("find /etc/condor /usr/sbin/policy-rc.d /etc/paddock -ipath '*condor*paddock*' 2>/dev/null || true")
            == ""
        )
        host.sh("test ! -e /usr/sbin/policy-rc.d; test -x /usr/sbin/condor_master; ! pgrep condor_")
    cm.sh('test -s "$(condor_config_val SPOOL)/job_queue.log"')
