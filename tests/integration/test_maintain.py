"""htcondor_startd and paddock.batch.maintain on two nodes with running jobs. The tests build on each other."""

import json
import os
import shlex
import signal
import subprocess

import pytest

from tests import docs
from tests.lab import pool
from tests.lab.shell import BIN

MAINTAIN = "paddock.batch.maintain"
UNTIL_TOLD = "until test -e /run/finish; do sleep .2; done; echo whole"
SLOTS = 'condor_status -direct "$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))"'
PREEMPTABLE = {"+IsPreemptable": "true"}
# After each reconfig, the startd runs a starter with -classad, which has no job.
NO_JOB = "! pgrep -a condor_starter | grep -e ' -a slot'"
MARK = {"name": "Mark", "ansible.builtin.shell": f"echo ran >> /root/marks; {NO_JOB}"}
PACKAGE = """
mkdir -p /srv/lab-repo /tmp/tool/DEBIAN; cd /srv/lab-repo
for version in 1 2; do
  printf 'Package: lab-tool\\nVersion: %s\\nArchitecture: all\\nMaintainer: -\\nDescription: -\\n' $version > Packages
  cp Packages /tmp/tool/DEBIAN/control; dpkg-deb -b /tmp/tool $version.deb
done
dpkg -i 1.deb
{ echo Filename: ./2.deb; echo Size: $(stat -c %s 2.deb); echo SHA256: $(sha256sum < 2.deb | cut -c-64); } >> Packages
rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/srv/lab-repo ./' > /etc/apt/sources.list
"""


@pytest.fixture(scope="module")
def cm(lab):
    return pool.start(lab, ("ep1", "ep2"), {"htcondor_health_checks": {"disk": "test ! -e /run/sick"}})


def shown(node, attribute):
    return node.wait(f"{SLOTS} -af {attribute} -constraint PartitionableSlot | grep .")


def wait_until_only_fillers_run(node):
    node.wait(f"s=$({SLOTS} -af Name -constraint 'DynamicSlot && IsPreemptable =!= true') && test -z \"$s\"")


def start(cm, node, script=UNTIL_TOLD, **commands):
    job = pool.submit(cm, script, requirements=f'Machine == "{node}"', **commands)
    pool.wait(cm, job, "running")
    return job


def finish(cm, node, job):
    node.sh("touch /run/finish")
    assert pool.output(cm, job) == "whole"
    assert pool.wait(cm, job, "completed")["NumJobStarts"] == 1
    node.sh("rm /run/finish")
    # The schedd offers the ended job's claim to a waiting one, and shows that as running until it is refused.
    wait_until_only_fillers_run(node)


def refused(cm, node):
    """Queue an ordinary job, and see that the node does not match it."""
    job = pool.submit(cm, "echo ran", requirements=f'Machine == "{node}"')
    cm.wait(f"condor_q {job} -af LastRejMatchReason | grep 'no match'")
    return job


def command(name):
    return shlex.split(docs.example("maintenance.md", name))


def marks(lab):
    return [len(lab[node].sh("cat /root/marks || true").split()) for node in ("ep1", "ep2")]


def report(play):
    return "\n".join(play.values("report")[-1])


def test_offline_and_attributes_outlast_a_restart(lab, cm):
    node, job = lab["ep1"], start(cm, "ep1")
    assert lab.ansible(*command("offline"), check=True).changed
    assert shown(node, "PaddockOffline") == "undefined"
    assert lab.ansible(*command("offline")).changed
    waiting, text = refused(cm, "ep1"), 'a "b" \\ $(FULL_HOSTNAME) é'
    assert node.module("htcondor_startd", {"attributes": {"Note": text, "Gone": 1}})["jobs"]
    assert "is set by HTCondor" in node.module("htcondor_startd", {"attributes": {"Cpus": 1}}, fails=True)["msg"]
    finish(cm, node, job)
    pool.wait(cm, waiting, "idle")
    node.sh("systemctl restart condor")
    assert shown(node, "PaddockOfflineReason Note Gone") == f"DIMM B2 reports errors {text} 1"
    assert not lab.ansible(*command("offline")).changed
    assert "JobCurrentStartExecutingDate" not in pool.wait(cm, waiting, "idle")
    node.module("htcondor_startd", {"state": "online", "attributes": {"Note": None, "Gone": None}})
    assert pool.output(cm, waiting) == "ran"
    assert shown(node, "PaddockOffline Gone") == "undefined undefined"
    node.sh("test ! -e /etc/condor/config.d/90-paddock-startd.conf")


def test_a_drain_evicts_only_preemptable_jobs_and_only_its_own_is_cancelled(lab, cm):
    node, drained = lab["ep1"], {"state": "drained", "reason": "new disks"}
    hasty = start(cm, "ep1", max_job_retirement_time=0)
    assert "would evict" in node.module("htcondor_startd", drained, fails=True)["msg"]
    assert pool.ad(cm, hasty)["JobStatus"] == 2
    assert not node.module("htcondor_startd", {**drained, "evict": True, "wait": "2m"})["jobs"]
    cm.sh(f"condor_hold {hasty}")
    # So soon after the last job, a careless end of the drain would leave the node with no retirement.
    node.module("htcondor_startd", {"state": "online"})
    assert shown(node, "MaxJobRetirementTime") != "0"
    pool.clear(cm)
    job, filler = start(cm, "ep1"), start(cm, "ep1", **PREEMPTABLE)
    assert node.module("htcondor_startd", drained)["changed"]
    assert shown(node, "Draining") == "true"
    pool.wait(cm, filler, "idle")
    finish(cm, node, job)
    assert not node.module("htcondor_startd", {**drained, "wait": "2m"})["changed"]
    pool.clear(cm)
    node.module("htcondor_startd", {"state": "online"})
    node.sh('condor_drain -reason theirs "$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))"')
    assert not node.module("htcondor_startd", {"state": "online"})["changed"]
    play = lab.playbook(MAINTAIN, {"maintain_name": "never", "maintain_reboot": True}, extra=["--limit", "ep1"])
    assert "a drain that is not Paddock's (theirs)" in report(play)
    assert shown(node, "DrainReason") == "theirs"
    node.sh('condor_drain -cancel "$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))"')


def test_a_roll_waits_for_jobs_fills_the_node_and_keeps_to_its_share(lab, cm, tmp_path):
    (tmp_path / "firmware.yml").write_text(json.dumps([MARK]))
    first, second = start(cm, "ep1"), start(cm, "ep2")
    assert lab.ansible(*command("roll"), cwd=tmp_path, check=True).changed
    assert shown(lab["ep1"], "PaddockMaintenance") == "undefined"
    assert "ep1: draining; waits for 1 running jobs" in report(lab.ansible(*command("roll"), cwd=tmp_path))
    assert "waits for its turn" in report(lab.ansible(*command("roll"), "--limit", "ep2", cwd=tmp_path))
    waiting, filler = refused(cm, "ep1"), start(cm, "ep1", "sleep 3600", **PREEMPTABLE)
    finish(cm, lab["ep1"], first)
    cm.sh("truncate -s 20 /var/lib/paddock/maintenance-ledger.json")
    assert "ep2: draining" in report(lab.ansible(*command("roll"), cwd=tmp_path))
    assert marks(lab) == [1, 0]
    assert pool.output(cm, waiting) == "ran"
    assert pool.wait(cm, filler, "running")["NumShadowStarts"] >= 2
    lab.playbook(MAINTAIN, {"maintain_cancel": True})
    assert (marks(lab), shown(lab["ep2"], "PaddockMaintenance")) == ([1, 0], "undefined")
    finish(cm, lab["ep2"], second)
    pool.clear(cm)


def test_an_interrupted_roll_goes_on_and_a_failing_node_stops_it(lab, cm, tmp_path):
    tasks, node = tmp_path / "tasks.yml", lab["ep1"]
    stall = {"ansible.builtin.shell": "test -e /run/seen || { touch /run/seen /run/sick; sleep 600; }"}
    tasks.write_text(json.dumps([{**stall, "when": "inventory_hostname == 'ep1'"}, MARK]))
    for name in ("ep1", "ep2"):
        lab[name].sh(f"rm -f /root/marks; {PACKAGE}")
    roll = {"maintain_name": "second", "maintain_tasks": str(tasks), "maintain_upgrade": "lab-tool"}
    argv = [BIN / "ansible-playbook", "-i", lab.inventory, MAINTAIN, "-e", json.dumps(roll)]
    with (tmp_path / "log").open("w") as log:
        other = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    try:
        node.wait("test -e /run/sick", timeout=400)
        assert f"waits for the run {other.pid}@" in report(lab.playbook(MAINTAIN, roll))
    finally:
        os.killpg(other.pid, signal.SIGKILL)
        other.wait()
        node.run("kill $(pgrep -xf 'sleep 600')")
    # Nobody can see whether a run on another controller lives, so its claim holds for the lease.
    node.sh("""sed -i 's/"claim": "[^"]*"/"claim": "7@elsewhere its-boot 1"/' /var/lib/paddock/maintenance.json""")
    assert "waits for the run 7@elsewhere" in report(lab.playbook(MAINTAIN, roll))
    lapsed = {"maintain_lease": "1s", "maintain_timeout": "1s", "maintain_max_out": "8 cores"}
    stopped = lab.playbook(MAINTAIN, {**roll, **lapsed}, fails=True)
    assert "The roll has stopped. ep1: the health check disk fails" in stopped.output
    assert (marks(lab), shown(node, "PaddockMaintenance Start")) == ([1, 0], "failed false")
    node.sh("rm /run/sick")
    assert lab.playbook(MAINTAIN, roll).values("complete")[-1]
    assert marks(lab) == [1, 1]
    assert {lab[name].sh("dpkg-query -Wf '${Version}' lab-tool") for name in ("ep1", "ep2")} == {"2"}
    assert not lab.playbook(MAINTAIN, roll).changed


def test_a_pending_restart_is_carried_out_once_the_job_has_ended(lab, cm):
    node, job = lab["ep2"], start(cm, "ep2")
    slots = {"htcondor_knobs": {"NUM_CPUS": 6}, "htcondor_resources": {"Licence": 2}}
    assert node.role("htcondor", slots).values("restart_pending") == [True]
    assert "less than ep2 alone" in lab.playbook(MAINTAIN, {"maintain_max_out": "25%"}, fails=True).output
    assert not lab.playbook(MAINTAIN).values("complete")[-1]
    finish(cm, node, job)
    assert lab.playbook(MAINTAIN).values("complete")[-1]
    assert shown(node, "Cpus Licence PaddockMaintenance") == "6 2 undefined"
    cm.sh("test ! -e /var/lib/paddock/maintenance-ledger.json")


def test_a_node_that_loses_the_collector_stops_the_roll_until_it_is_forgotten(lab, cm, tmp_path):
    (tmp_path / "tasks.yml").write_text(json.dumps([{"ansible.builtin.shell": "rm /etc/condor/tokens.d/*"}]))
    roll = {"maintain_name": "third", "maintain_tasks": str(tmp_path / "tasks.yml"), "maintain_timeout": "1s"}
    lab.playbook(MAINTAIN, roll, extra=["--limit", "ep2"], fails=True)
    rest = ["--limit", "ep1"]
    assert "the collector does not have this node" in lab.playbook(MAINTAIN, extra=rest, fails=True).output
    assert lab.playbook(MAINTAIN, {"maintain_forget": "ep2"}, extra=rest).values("complete")[-1]
    cm.sh("test ! -e /var/lib/paddock/maintenance-ledger.json")


def test_a_node_that_leaves_the_pool_keeps_its_record_only_while_it_is_out(lab, cm):
    lab.play([{"role": "paddock.batch.htcondor"}], "ep1,ep2", {"htcondor_state": "absent"})
    lab["ep1"].sh("test ! -e /var/lib/paddock/maintenance.json")
    lab["ep2"].sh("test -e /var/lib/paddock/maintenance.json")
