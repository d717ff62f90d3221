"""The audit and paddock status on a real pool. The tests of this file build on each other."""

import json
import os
import shlex

import pytest

from tests import docs
from tests.lab import machine, pool
from tests.lab.host import Spec
from tests.lab.shell import BIN, run

AWKWARD = "<b id=x>{{ 7 * 7 }}</b> é"
VARIABLES = {
    **pool.VARIABLES,
    "cgroups_groups": {"batch/tasks": {"memory_max": "256M", "pids_max": 100}},
    "cpusets_reservations": {"cache": {"cores": 1}},
    "htcondor_health_checks": {"scratch": {"command": "test ! -e /var/tmp/broken", "period": "2s"}},
}
# Every file but what the daemons, the logins and the log write by themselves.
SNAPSHOT = """
find / /run /tmp -xdev ! -type d ! -type s -printf '%p %m %U %s %T@ %l\\n' | sort -u | grep -Ev \
    '^(/var/(log|spool|lib/(condor|wtmpdb|systemd|paddock/metrics))|/run/(log|lock|systemd|condor|utmp|motd|user|paddock/oomwatch.json))'
find /sys/fs/cgroup/*/batch -name '*limit_in_bytes' -o -name pids.max -o -name cpuset.cpus | sort | xargs -r grep .
systemctl show --property=MainPID condor paddock-cpuset; pgrep --oldest -x condor_startd
"""


@pytest.fixture(scope="module")
def farm(lab):
    lab.up(cm=Spec(pool.MANAGER, "condor", variables=VARIABLES), ep1=Spec(pool.WORKER, "condor", variables=VARIABLES))
    lab.playbook("paddock.batch.site")
    pool.wait_for_workers(lab["cm"], ["ep1"])
    lab["ep1"].wait("paddock status | grep '^Nothing needs attention'")
    return lab


@pytest.fixture
def audit(farm, tmp_path):
    def once(*extra, fails=False, **variables):
        farm.playbook("paddock.batch.audit", {"audit_dir": str(tmp_path), **variables}, extra=extra, fails=fails)
        whole = json.loads((tmp_path / "audit.json").read_text())
        assert whole["passed"] is not fails
        return whole["hosts"], (tmp_path / "audit.html").read_text()

    return once


def texts(host):
    return "\n".join(concern["text"] for concern in host["concerns"])


def test_a_settled_pool_passes(farm, tmp_path):
    env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "INVENTORY": str(farm.inventory)}
    said = run("sh", "-c", docs.example("audit.md", "audit"), env=env, cwd=tmp_path).stdout
    assert f"No drift on 2 hosts. See {tmp_path}/reports/today/audit.html" in said
    hosts = json.loads((tmp_path / "reports/today/audit.json").read_text())["hosts"]
    assert {name: host["verdict"] for name, host in hosts.items()} == {"cm": "ok", "ep1": "ok"}
    worker = hosts["ep1"]["status"]
    (tasks,) = (group for group in worker["groups"] if group["path"] == "batch/tasks")
    assert (tasks["memory_max"], tasks["pids_max"], worker["startd"]["cpus"]) == (256 * 2**20, 100, 8)
    assert {part["owner"] for parts in worker["cpus"]["nodes"].values() for part in parts} == {"shared", "cache"}
    assert {agent["unit"] for agent in worker["agents"]} == {"paddock-cpuset.service", "paddock-oomwatch.service"}
    assert hosts["cm"]["status"]["schedd"] == {"running": 0, "idle": 0, "held": 0}


def test_an_ordinary_user_sees_the_status(farm):
    table, brace, rest = farm["ep1"].sh(docs.example("audit.md", "status"), user="alice").partition("{")
    assert json.loads(brace + rest)["errors"] == {}
    for shown in ("batch/tasks", "256M", "cache", "0 jobs on 0 of 8 CPUs", "paddock-oomwatch"):
        assert shown in table
    assert farm["cm"].module("status_info")["status"]["daemons"] == ["master", "schedd", "collector", "negotiator"]


def test_drift_fails_the_audit_and_is_left_as_it_is(farm, audit):
    worker = farm["ep1"]
    real = worker.module("cgroup_info", {"path": "batch/tasks"})["groups"]["batch/tasks"]["real_path"]
    config = worker.sh("grep -l '^NUM_CPUS *= *8' /etc/condor/config.d/*paddock*")
    worker.sh(f"echo {shlex.quote('# ' + AWKWARD)} >> {config}; systemctl stop paddock-oomwatch")
    worker.sh(f"cd /sys/fs/cgroup; cd pids || true; echo 7 > {real}/pids.max")
    before = worker.sh(SNAPSHOT)
    hosts, page = audit(fails=True)
    assert worker.sh(SNAPSHOT).splitlines() == before.splitlines()
    assert (hosts["ep1"]["verdict"], hosts["cm"]["verdict"]) == ("drifted", "ok")
    assert {change["subject"]: (change["role"], change["diff"]) for change in hosts["ep1"]["drift"]} == {
        "cgroup batch/tasks": ("cgroups", ["-pids_max (pids.max): 7", "+pids_max (pids.max): 100"]),
        config: ("htcondor", [f"-# {AWKWARD}"]),
        "paddock-oomwatch.service": ("oomwatch", ["-inactive", "+restarted"]),
    }
    assert "paddock-oomwatch.service is inactive" in texts(hosts["ep1"])
    assert "&lt;b id=x&gt;{{ 7 * 7 }}" in page
    assert (farm.folder / "secret").read_text() not in page + json.dumps(hosts)

    narrowed, _ = audit("--limit=ep1", "--tags=cgroups", fails=True)
    assert [change["role"] for change in narrowed["ep1"]["drift"]] == ["cgroups"]
    farm.playbook("paddock.batch.site", extra=["--limit=ep1"])


def test_what_waits_or_hurts_is_shown_and_is_no_drift(farm, audit):
    worker, manager, smaller = farm["ep1"], farm["cm"], {"htcondor_knobs": {"NUM_CPUS": 6}}
    job = pool.submit(manager, request_cpus=2)
    pool.wait(manager, job, "running")
    farm.playbook("paddock.batch.site", smaller, extra=["--limit=ep1"])
    address = '"$(head -1 "$(condor_config_val STARTD_ADDRESS_FILE)")"'
    worker.sh(f"touch /var/tmp/broken; condor_drain -graceful -reason {shlex.quote(AWKWARD)} {address}")
    worker.sh("cp /usr/bin/tail '/var/tmp/<i>{{7*7}}'")
    assert worker.run("paddock run --memory 32M -- '/var/tmp/<i>{{7*7}}' /dev/zero").returncode == 137
    worker.wait("paddock status | grep 'The kernel killed' && paddock status | grep 'check scratch fails'")

    hosts, page = audit("--limit=ep1", **smaller)
    found = hosts["ep1"]
    assert (found["verdict"], found["drift"]) == ("attention", [])
    assert f"Draining: {AWKWARD}" in texts(found)
    assert found["status"]["restarts"] == [{"service": "condor.service", "reason": "NUM_CPUS"}]
    assert (found["status"]["startd"]["jobs"], found["status"]["startd"]["busy_cpus"]) == (1, 2)
    assert [oom["cause"] for oom in found["status"]["ooms"]] == ["own"]
    for shown in (
        "needs a restart for NUM_CPUS",
        "The health check scratch fails",
        "The kernel killed",
        "Draining: &lt;b",
    ):
        assert shown in page
    assert "<b id=x>" not in page
    assert "<i>{{" not in page
    assert pool.wait(manager, job, "running")["NumShadowStarts"] == 1


def test_a_refused_declaration_is_reported_with_the_hosts_status(audit):
    hosts, page = audit("--limit=ep1", cgroups_groups={"batch": {"memory_max": "lots"}}, fails=True)
    assert hosts["ep1"]["verdict"] == "error"
    assert "memory_max" in hosts["ep1"]["error"]
    assert "Could not be checked" in page
    assert hosts["ep1"]["status"]["startd"]["cpus"] == 8


@pytest.mark.parametrize("limit", ["cm,gone", "gone"])
def test_a_host_that_does_not_answer_fails_the_audit_and_is_listed(audit, tmp_path, limit):
    more = tmp_path / "more.ini"
    more.write_text(f"[htcondor_execute]\ngone ansible_host=127.0.0.1 ansible_port={machine.free_port()}\n")
    hosts, page = audit("-i", more, f"--limit={limit}", fails=True)
    assert hosts.keys() == set(limit.split(","))
    assert (hosts["gone"]["verdict"], hosts["gone"]["status"]) == ("unreachable", None)
    assert "Connection refused" in page


def test_a_bare_host_has_drifted_in_every_role_and_stays_bare(farm, audit):
    groups = (*pool.WORKER, "drmaa_submit")
    bare = farm.up(new=Spec(groups, variables={**VARIABLES, "drmaa_master": "ge"}))["new"]
    snapshot = SNAPSHOT.strip().split("\nfind /sys")[0]
    before = bare.sh(snapshot)
    hosts, _ = audit("--limit=new", fails=True)
    assert bare.sh(snapshot).splitlines() == before.splitlines()
    assert (hosts["new"]["verdict"], hosts["new"]["error"]) == ("drifted", None)
    assert {change["role"] for change in hosts["new"]["drift"]} == {
        "cgroups",
        "cpusets",
        "htcondor",
        "oomwatch",
        "drmaa",
    }


def test_an_empty_inventory_and_a_folder_that_cannot_be_made_fail(farm, tmp_path):
    (tmp_path / "hosts.ini").write_text("[web]\n")
    empty = run(BIN / "ansible-playbook", "-i", tmp_path / "hosts.ini", "paddock.batch.audit", check=False)
    assert (empty.returncode, "No host is in htcondor_manager" in empty.stdout) == (2, True)
    variables = {"audit_dir": str(tmp_path / "hosts.ini/audit")}
    play = farm.playbook("paddock.batch.audit", variables, extra=["--limit=cm", "--tags=cgroups"], fails=True)
    assert "Cannot write the audit's report" in play.output


def test_a_worker_that_the_pool_does_not_see_needs_attention(farm):
    farm["cm"].write("/etc/condor/config.d/99-refuse.conf", "COLLECTOR_REQUIREMENTS = false\n")
    farm["cm"].sh("systemctl restart condor")
    farm["ep1"].wait('paddock status | grep "^! The collector .* has no ad of this host\'s startd"')


def test_a_dead_htcondor_needs_attention(farm):
    farm["cm"].sh("systemctl stop condor")
    assert "does not answer" in farm["ep1"].json("paddock status --json")["absence"]
    assert farm["cm"].module("status_info")["status"]["daemons_down"] == ["master", "schedd", "collector", "negotiator"]
