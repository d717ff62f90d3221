"""The role htcondor in a pool of two hosts. The tests follow one pool through its life."""

import json

import pytest
import yaml

from tests import docs
from tests.lab import pool

MIB = 2**20
GROUPS = {"batch": {"memory_max": "3G"}, "batch/tasks": {"memory_max": "1G"}}
SMALLER = {"cgroups_groups": {**GROUPS, "batch": {"memory_max": "2G"}}, "cpusets_system": {"cpus": "0"}}
STARTD = '"$(head -1 "$(condor_config_val STARTD_ADDRESS_FILE)")"'
EMPTY = {"htcondor_gpus": None, "htcondor_firewall": ""}
NEW_SECRET = {"htcondor_secret": "the second secret of this pool"}
# JobStartDate is set also when the schedd tries a claim that the startd then refuses.
BEGUN = "JobCurrentStartExecutingDate"
SECRETS = """
import glob, itertools
for path in glob.glob("/etc/condor/passwords.d/paddock-*") + glob.glob("/etc/paddock/htcondor-seed-*"):
    print(bytes(a ^ b for a, b in zip(open(path, "rb").read(), itertools.cycle(bytes.fromhex("deadbeef")))).decode())
for path in glob.glob("/etc/condor/tokens.d/paddock-*"):
    print(open(path).read().rpartition(".")[2])
"""
# The lab has one version of the package, so the installed one poses as an earlier.
SEEM_OLD = """
sed -i '/^Package: condor$/,/^$/s/^Version: .*/Version: 23.0.1-1/' /var/lib/dpkg/status
printf '#!/bin/sh\\necho CondorVersion: 23.0.1\\n' > /usr/bin/condor_version
"""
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


def assert_no_secret(play, *hosts):
    """Keys and seeds as the controller sends them, the tokens' signatures, and both secrets of the pool."""
    held = [word for host in hosts for word in host.python(SECRETS).split()]
    assert len(held) >= 2 * len(hosts) and "SSH: EXEC" in play.output
    secrets = [*held, (hosts[0].lab.folder / "secret").read_text(), *NEW_SECRET.values()]
    assert [secret for secret in secrets if secret in play.output] == []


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
    assert_no_secret(play, cm, ep1)
    assert ep1.run(f"grep -rlF -e '{secret}' /etc /var/lib/paddock /run/paddock /root").stdout == ""


def test_a_run_that_fails_shows_no_secret(lab, cm, ep1):
    """In the role's specification, the action, the module's specification and the library, by both ways of calling."""
    wrong = [{"htcondor_state": "on"}, {"htcondor_managers": "a/b"}, {"htcondor_knobs": {"START": "("}}]
    tasks = [{"ansible.builtin.include_role": {"name": "paddock.batch.htcondor"}, "vars": each} for each in wrong]
    tasks.append({"paddock.batch.htcondor": {"secret": "{{ htcondor_secret }}", "unknown": 1}})
    tasks.append({**tasks[2], "vars": {**wrong[2], "paddock_piped": False}})
    steps = [{"block": [task], "rescue": [{"ansible.builtin.meta": "noop"}]} for task in tasks]
    play = lab.play(steps, "cm", {"ansible_ssh_pipelining": "{{ paddock_piped | default(true) }}"}, extra=["-vvv"])
    assert play.output.count("FAILED!") == len(tasks) and "SSH: EXEC sftp" in play.output
    assert_no_secret(play, cm)


def test_check_mode_sizes_the_startd_from_groups_that_are_yet_to_change(lab, ep1):
    roles = [{"role": "paddock.batch.cgroups"}, {"role": "paddock.batch.cpusets"}, *ROLE]
    play = lab.play(roles, "ep1", check=True, extra=["-e", json.dumps(SMALLER)])
    assert f"+MEMORY = {2048 - 1024 - 128}" in play.output and "+NUM_CPUS = " in play.output
    assert play.values("activation") == ["restart"]
    assert "need 9 of cpus" in apply(ep1, {"htcondor_slots": [{"count": 9, "cpus": 1}]}, check=True, fails=True)["msg"]


def test_where_strangers_may_not_read_a_worker_still_finds_itself_in_the_collector(cm, ep1):
    code = """import paddock
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import daemons
print(daemons.absence('Machine == "ep1"') or "found")"""
    apply(cm, {"htcondor_allow_read": []})
    try:
        assert ep1.python(code, user="alice") == "the node cannot ask the collector"
        assert ep1.python(code) == "found"
    finally:
        apply(cm)


def test_a_submit_host_has_the_command(cm):
    assert "submit" in cm.sh("python3 -c 'import paddock'; paddock --help", user="alice")


def test_a_schedd_shows_users_no_private_attribute(cm):
    code = """import htcondor2 as h
(ad,) = h.Collector(open(h.param["SCHEDD_ADDRESS_FILE"]).readline().strip()).query(h.AdType.Schedd)
print([name for name in ad if name.startswith("_condor_Priv")])"""
    assert cm.python(code, user="alice") == "[]"


def test_enrolled_hosts_need_no_secret(lab, cm):
    assert not lab.play(ROLE, variables={"htcondor_security": "keep", "htcondor_secret": "", **EMPTY}).changed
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
    assert BEGUN not in pool.ad(cm, too_large)
    cm.sh(f"condor_rm {too_large}")

    ep1.sh("dpkg --install /srv/debs/condor_*.deb")
    info = ep1.module("htcondor_info")
    assert (info["restart_reasons"], info["jobs"]) == (["a new version of HTCondor"], [running])
    version = ep1.sh("condor_version").split()[1]
    ep1.sh(SEEM_OLD)
    upgrade = {"htcondor_version": version, "htcondor_install": "distribution"}
    assert apply(ep1, {**smaller, **upgrade})["jobs_at_stake"] == [running]
    assert ep1.sh("dpkg-query -Wf '${Version}' condor").startswith(version)
    refusals = lab.play(ROLE, variables={"htcondor_uid_domain": "new"}, fails=True).values("msg")
    assert sum("UID_DOMAIN cannot change from lab to new" in message for message in refusals) == 2
    refusals = lab.play(ROLE, variables={"htcondor_state": "absent"}, fails=True).values("msg")
    assert sum(running in message for message in refusals) == 2
    assert running in apply(ep1, {"htcondor_roles": ["submit"]}, fails=True)["msg"]
    assert pool.wait(cm, job, "running")["NumShadowStarts"] == 1

    pool.clear(cm)
    ep1.wait("! pgrep condor_starter")
    result = apply(ep1, smaller)
    assert (result["restarted"], result["restart_pending"]) == (True, False)
    cm.wait("condor_status -af TotalCpus TotalMemory | grep -x '6.0 1024'")


def test_a_custom_memory_limit_is_the_jobs(cm, ep1):
    own = "/sys/fs/cgroup/memory$(sed -n 's/.*:memory://p' /proc/$$/cgroup)"
    script = f"{pool.SETTLE}; cat {own}/memory.limit_in_bytes"
    apply(ep1, {"htcondor_memory_policy": "none"})
    assert int(pool.output(cm, pool.submit(cm, script))) > 2**40
    apply(ep1, {"htcondor_memory_limit": "100 * 3"})
    assert int(pool.output(cm, pool.submit(cm, script))) == 300 * 2**20
    ep1.wait("! pgrep condor_starter")


def test_the_manuals_worker(cm, ep1):
    settings = yaml.safe_load(docs.example("htcondor.md", "worker"))
    ep1.sh("touch /tmp/broken")
    play = ep1.role("htcondor", {**settings, "htcondor_gpus": True})
    assert play.values("restarted") == [True] and "found no GPU" in " ".join(play.output.split())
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
    assert BEGUN not in pool.ad(cm, guest)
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
    play = cm.role("htcondor", retiring, extra=["-vvv"])
    assert "ep1 still lack the new one" in " ".join(play.output.split()) and "+(a new secret)" in play.output
    assert_no_secret(play, cm)
    ep1.sh(advertises)
    assert_no_secret(ep1.role("htcondor", NEW_SECRET, extra=["-vvv"]), ep1)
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
    held = pool.submit(cm, hold="true")
    cm.sh("systemctl stop condor")
    assert f"{held} of the stopped schedd" in apply(cm, {"htcondor_state": "absent"}, fails=True)["msg"]
    cm.sh("systemctl start condor")
    cm.wait(f"condor_rm {held}")
    pool.clear(cm)
    cm.sh("systemctl stop condor; echo 'not a knob' >> /etc/condor/config.d/50-paddock.conf")
    ep1.wait("! pgrep condor_starter")
    lab.play(ROLE, variables={"htcondor_state": "absent"})
    for host in (cm, ep1):
        assert (
            host.sh("find /etc/condor /usr/sbin/policy-rc.d /etc/paddock -ipath '*condor*paddock*' 2>/dev/null || true")
            == ""
        )
        host.sh("test ! -e /usr/sbin/policy-rc.d; test -x /usr/sbin/condor_master; ! pgrep condor_")
    cm.sh('test ! -e /opt/paddock; test -s "$(condor_config_val SPOOL)/job_queue.log"')
