"""The cgroup modules in containers on v1, with systemd and without."""

import json
import os

import pytest

from tests.docs import example
from tests.integration import cgroup_suite
from tests.integration.cgroup_suite import DECLARATION, GIB, assert_limits
from tests.integration.cpuset_helpers import install_cgroupspy
from tests.lab.host import Spec

MEMORY = "/sys/fs/cgroup/memory"
SLEEPER = "[Service]\nUser=alice\nExecStart=sh -c 'sleep 900 & exec sleep 901'\n[Install]\nWantedBy=multi-user.target\n"


@pytest.fixture(scope="module")
def hosts(lab):
    return lab.up(ep=Spec(), plain=Spec(systemd=False))


@pytest.fixture
def ep(hosts):
    return hosts["ep"]


class TestWithSystemd(cgroup_suite.Suite):
    @pytest.fixture
    def host(self, hosts):
        return hosts["ep"]


class TestWithoutSystemd(cgroup_suite.Suite):
    @pytest.fixture
    def host(self, hosts):
        return hosts["plain"]


def test_check_mode_on_a_bare_host_tells_and_writes_nothing(ep):
    result = ep.module("cgroup", {"groups": {**DECLARATION, "farm/later": {"owner": "nobody-yet"}}}, check=True)
    assert result["changed"]
    assert str(GIB) in json.dumps(result["diff"])
    assert ep.sh("find /sys/fs/cgroup /etc /opt -name 'farm*' -o -name '*paddock*'") == ""


def test_cgroupspy_reads_the_same(ep):
    ep.module("cgroup", {"groups": DECLARATION})
    install_cgroupspy(ep)
    seen = ep.python("""
import sys; sys.path.insert(0, "/tmp/spy")
from cgroupspy import trees
node = lambda controller: trees.Tree().get_node_by_path(f"/{controller}/farm/_tasks/").controller
print(node("memory").limit_in_bytes, node("memory").memsw_limit_in_bytes, node("cpu").shares,
      node("cpu").cfs_quota_us, *node("cpuset").cpus)
""")
    assert seen.split() == [str(GIB), str(GIB), "512", "150000", "1"]


def test_drift_shows_and_is_mended(ep):
    ep.sh(f"cd {MEMORY}/farm/_tasks; echo -1 > memory.memsw.limit_in_bytes; echo 3G > memory.limit_in_bytes")
    ep.sh("cd /sys/fs/cgroup; echo 7 > pids/farm/_tasks/pids.max; echo 200000 > cpu/farm/_tasks/cpu.cfs_period_us")
    (diff,) = ep.module("cgroup", {"groups": DECLARATION}, check=True)["diff"]
    assert diff["before"]["memory_max (memory.limit_in_bytes)"] == str(3 * GIB)
    assert diff["after"]["pids_max (pids.max)"] == "max"
    ep.module("cgroup", {"groups": DECLARATION})
    assert_limits(ep, {"farm/tasks": {"memory_max": GIB, "swap_max": 0, "pids_max": None, "cpu_max": 1.5}})


def test_bad_input_is_refused_by_name_before_any_write(ep):
    cases = {
        "memory_high: cgroup v1 cannot": {"memory_high": "1G"},
        "Did you mean memory_max": {"memory_mx": "1G"},
        "has no unit": {"memory_max": 512},
        "cpus: 999 is not within": {"cpus": 999},
        "swap_max: cgroup v1 limits swap only together": {"swap_max": "1G"},
        "no user 'carol'": {"owner": "carol"},
        "not on a block device": {"io_max": {"/proc": {"riops": 10}}},
    }
    tasks = [
        {"paddock.batch.cgroup": {"groups": {"fine": {}, "wrong": given}}, "ignore_errors": True}
        for given in cases.values()
    ]
    messages = ep.lab.play(tasks, "ep").values("msg")
    assert len(messages) == len(cases)
    assert [message for expected, message in zip(cases, messages) if expected not in message] == []
    assert ep.sh("find /sys/fs/cgroup -name fine") == ""


def test_a_failure_half_way_restores_what_was_there(ep):
    # The kernel refuses a parent's quota below that of a child which is not ours.
    ep.sh("cd /sys/fs/cgroup/cpu/farm; mkdir theirs; echo 120000 > theirs/cpu.cfs_quota_us")
    stored = ep.sh("cat /etc/paddock/cgroups.json")
    change = {"farm": {"cpu_max": 1, "pids_max": 900}, "farm/new": {}}
    assert "farm: cpu_max" in ep.module("cgroup", {"groups": change}, fails=True)["msg"]
    assert_limits(ep)
    assert ep.sh("cat /etc/paddock/cgroups.json; find /sys/fs/cgroup -path '*/farm/new'") == stored
    ep.sh("rmdir /sys/fs/cgroup/cpu/farm/theirs")


def test_an_owner_makes_children_but_cannot_raise_the_limit(ep):
    ep.module("cgroup", {"path": "farm/tasks", "owner": "alice"})
    ep.sh(f"cd {MEMORY}/farm/_tasks; mkdir mine; sh -c 'echo $$ > mine/cgroup.procs'; rmdir mine", user="alice")
    assert ep.run(f"echo 512M > {MEMORY}/farm/_tasks/memory.limit_in_bytes", user="alice").returncode
    assert ep.run(f"mkdir {MEMORY}/farm/_tasks/theirs", user="bob").returncode


def test_services_and_limits_survive_reloads_restarts_and_a_reboot(ep):
    def homes():
        script = "for p in $(pgrep -u alice sleep); do grep -E ':(memory|cpu|cpuset|pids|blkio):' /proc/$p/cgroup; done"
        return {line.rpartition(":")[2] for line in ep.sh(script).splitlines()}

    ep.write("/etc/systemd/system/sleeper.service", SLEEPER)
    ep.sh("systemctl enable --now sleeper")
    pid = ep.sh("systemctl show --value -p MainPID sleeper")
    assert ep.module("cgroup", {"path": "farm/tasks", "services": "sleeper"})["restart_pending"] == ["sleeper.service"]
    assert ep.sh("systemctl show --value -p MainPID sleeper") == pid
    ep.module("cgroup", {"path": "brief", "persistent": False})
    ep.sh("systemctl restart sleeper")
    for disturb in (
        "systemctl daemon-reload; systemd-run --wait true",
        "systemd-run --wait -p CPUQuota=50% -p IOWeight=50 true; systemctl daemon-reexec; systemd-run --wait true",
    ):
        ep.sh(disturb)
        assert homes() == {"/farm/_tasks"}
        assert_limits(ep)
    ep.reboot()
    assert homes() == {"/farm/_tasks"}
    assert_limits(ep)
    assert ep.run(f"test -e {MEMORY}/brief").returncode
    result = ep.module("cgroup", {"path": "farm/tasks", "services": "sleeper", "owner": "alice"})
    assert (result["changed"], result["restart_pending"]) == (False, [])


def test_purge_waits_on_every_run_for_a_service_that_is_to_move(ep):
    for _ in range(2):
        result = ep.module("cgroup", {"groups": {"next": {"services": "sleeper"}}, "purge": True})
        assert (result["restart_pending"], list(result["pending"])) == (["sleeper.service"], ["farm/tasks"])
    ep.module("cgroup", {"groups": {"farm/tasks": {"services": "sleeper"}}, "purge": True})


def test_removal_waits_for_a_service_to_leave(ep):
    remove = {"path": "farm", "state": "absent"}
    result = ep.module("cgroup", remove)
    assert (result["restart_pending"], list(result["pending"])) == (["sleeper.service"], ["farm/tasks"])
    assert not ep.module("cgroup", remove)["changed"]
    ep.sh("systemctl is-active sleeper; systemctl restart sleeper")
    assert ep.module("cgroup", remove)["restart_pending"] == []
    assert ep.sh("find /sys/fs/cgroup -name farm; systemctl list-units --no-legend 'paddock*'") == ""


def test_a_service_that_the_host_lacks_gets_a_warning(ep):
    (warning,) = ep.module("cgroup", {"path": "web", "services": "squidd, cron"}, check=True)["warnings"]
    assert "has no squidd.service" in warning


def test_purge_and_absent_touch_only_what_is_ours(ep):
    ep.sh(f"mkdir {MEMORY}/theirs")
    ep.module("cgroup", {"groups": {"old/child": {}, "theirs/ours": {}, "kept": {"pids_max": 9}, "kept/child": {}}})
    assert "did not make" in ep.module("cgroup", {"path": "theirs", "state": "absent"}, fails=True)["msg"]
    ep.module("cgroup", {"groups": {"kept/child": {}}, "purge": True})
    left = ep.sh(f"cd {MEMORY}; find old theirs kept -type d 2>/dev/null || true")
    assert left.split() == ["theirs", "kept", "kept/child"]
    assert_limits(ep, {"kept": {"pids_max": None}})


def test_the_manuals_declaration_and_cgroup_info(ep, tmp_path):
    variables = tmp_path / "variables.yml"
    variables.write_text(example("cgroups.md", "declaration"))
    ep.sh("useradd airflow")
    ep.role("cgroups", extra=["-e", f"@{variables}"])
    found = ep.module("cgroup_info")
    tasks = found["groups"]["batch/tasks"]
    assert (tasks["owner"], tasks["limits"]["memory_max"], tasks["usage"]["processes"]) == ("airflow", 16 * GIB, 0)
    assert {"memory", "cpu", "cpuset"} <= set(found["controllers"])
    assert len(found["topology"]["threads"]) == os.cpu_count()


def test_without_systemd_cron_restores_the_groups(hosts):
    plain = hosts["plain"]
    assert "systemd does not run" in plain.module("cgroup", {"path": "a", "services": "x"}, fails=True)["msg"]
    plain.module("cgroup", {"groups": DECLARATION})
    plain.reboot()
    plain.sh(f"test ! -e {MEMORY}/farm; cron")
    plain.wait("grep -x 500 /sys/fs/cgroup/pids/farm/pids.max && ! pgrep -f 'cgroup restor[e]'")
    assert_limits(plain)
