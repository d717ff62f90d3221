"""The roles go on and come off a pool that was configured by hand, while its jobs run."""

import secrets

import pytest

from tests import docs
from tests.lab import pool
from tests.lab.host import Spec

COMMON = "CONDOR_HOST = cm\nUID_DOMAIN = lab\nTRUST_UID_DOMAIN = true\n"
WORKER = """\
use role:get_htcondor_execute
NUM_CPUS = 8
ENABLE_PERSISTENT_CONFIG = true
PERSISTENT_CONFIG_DIR = /etc/condor/persistent
STARTD.SETTABLE_ATTRS_ADMINISTRATOR = StartJobs
StartJobs = false
STARTD_ATTRS = $(STARTD_ATTRS) StartJobs
"""
# As after get_htcondor, every host has the key of the pool and a token for condor.
JOIN = """
umask 077; mkdir -p /etc/condor/passwords.d /etc/condor/tokens.d; cat > /etc/condor/passwords.d/POOL
condor_token_create -identity condor@cm > /etc/condor/tokens.d/condor@cm
systemctl restart condor
"""
STARTD = '"$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))"'
# All but what HTCondor, the jobs, systemd, Python and Ansible write as they run.
FILES = """
find / -xdev \\( -path /home -o -path /root -o -path /var/log -o -path /var/tmp -o -path /var/lib/condor \
  -o -path /var/spool/condor -o -path /var/lib/systemd -o -path /var/lib/wtmpdb -o -name __pycache__ \\) -prune \
  -o -type d -printf '%p %m %U\\n' -o -printf '%p %m %U %s %T@ %l\\n'
"""


@pytest.fixture(scope="module")
def cm(lab):
    lab.up(cm=Spec(pool.MANAGER, "condor"), ep1=Spec(pool.WORKER, "condor"))
    password, node = secrets.token_hex(), lab["ep1"]
    node.sh("mkdir /etc/condor/persistent")
    node.write("/etc/condor/condor_config.local", 'START = StartJobs && TARGET.Owner =!= "bob"\n')
    manager = "use role:get_htcondor_central_manager\nuse role:get_htcondor_submit\n"
    for host, text in ((lab["cm"], manager), (node, WORKER)):
        host.write("/etc/condor/config.d/99-site.config", COMMON + text)
        host.sh(JOIN, input=password)
    pool.wait_for_workers(lab["cm"], ["ep1"])
    node.sh(f"condor_config_val -address {STARTD} -startd -set 'StartJobs = true'; systemctl reload condor")
    return lab["cm"]


def files(lab):
    return {f"{name}:{line}" for name in ("cm", "ep1") for line in lab[name].sh(FILES).split("\n")}


def start(cm, name):
    job = pool.submit(cm, f"until test -e /run/{name}; do sleep .2; done; echo whole")
    pool.wait(cm, job, "running")
    return job


def finish(cm, job, name):
    cm.lab["ep1"].sh(f"touch /run/{name}")
    assert pool.output(cm, job) == "whole"
    assert pool.wait(cm, job, "completed")["NumJobStarts"] == 1
    # The starter outlives its job for a moment, and the node is not empty until it has gone.
    cm.lab["ep1"].wait("! pgrep condor_starter")


def test_on_and_off_loses_no_job_and_leaves_every_file_as_it_was(lab, cm, tmp_path):
    adopt, leave, node = tmp_path / "adopt.yml", tmp_path / "leave.yml", lab["ep1"]
    adopt.write_text(docs.example("adoption.md", "adopt"))
    leave.write_text(docs.example("adoption.md", "leave"))
    group = "cat /proc/$(systemctl show -P MainPID condor)/cgroup"
    older, before = start(cm, "older"), files(lab)

    assert lab.playbook(adopt, check=True).changed
    assert files(lab) ^ before == set()
    assert any(lab.playbook(adopt).values("restart_pending"))
    assert before <= files(lab)
    node.sh("systemctl is-active paddock-oomwatch")
    cm.sh("systemctl is-active paddock-defrag")
    barred = pool.submit(cm, user="bob")
    cm.wait(f"condor_q {barred} -af LastRejMatchReason | grep 'no match'")
    # The pool has HTCondor's default retirement, with which a drain would evict this job at once.
    assert not lab.playbook("paddock.batch.maintain").values("complete")[-1]
    finish(cm, older, "older")
    assert lab.playbook("paddock.batch.maintain").values("complete")[-1]
    assert "batch" in node.sh(group)

    newer = start(cm, "newer")
    assert any(lab.playbook(leave).values("restart_pending"))
    finish(cm, newer, "newer")
    assert lab.playbook("paddock.batch.maintain").values("complete")[-1]
    last = start(cm, "last")
    assert not any(lab.playbook(leave).values("restart_pending"))
    finish(cm, last, "last")
    assert "batch" not in node.sh(group)
    assert "JobCurrentStartExecutingDate" not in pool.wait(cm, barred, "idle")
    assert files(lab) ^ before == set()
