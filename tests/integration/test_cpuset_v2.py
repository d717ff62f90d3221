"""Cpusets and the runner in the virtual machine: v2, two NUMA nodes, hyperthreads, hotplug and a reboot."""

import pytest
import yaml

from tests import docs
from tests.integration.cpuset_helpers import (
    GROUPS,
    LEFTOVERS,
    SLEEPER,
    affinity,
    background,
    main_pid,
    refusal,
    run_checks,
    wait_for_affinity,
)

BATCH = "/sys/fs/cgroup/batch.slice"
VARIABLES = yaml.safe_load(docs.example("cpusets.md", "declare-cpusets"))
DECLARED = {name.removeprefix("cpusets_"): value for name, value in VARIABLES.items()}
WITH_WORKER = {"batch/tasks": {**GROUPS["batch/tasks"], "services": ["worker"]}}
# Many calls for the price of one Python start.
PRELUDE = """
import os, paddock
from ansible_collections.paddock.batch.plugins.module_utils.cpuset import reservations, view
"""


@pytest.fixture(scope="module")
def host(vm):
    for unit in ("cache", "worker"):
        vm.write(f"/etc/systemd/system/{unit}.service", SLEEPER)
    vm.module("cgroup", {"groups": WITH_WORKER, "built_in": True})
    yield vm
    vm.sh("for cpu in /sys/devices/system/cpu/cpu[1-7]; do echo 1 > $cpu/online; done")
    vm.sh(
        "systemctl disable --now cache worker; rm /etc/systemd/system/cache.service /etc/systemd/system/worker.service"
    )
    vm.module("cpuset", {"state": "absent", "force": True})
    vm.module("cgroup", {"groups": {}, "state": "absent", "purge": True})
    assert vm.sh(LEFTOVERS) == ""


@pytest.fixture(scope="module")
def early_task(host):
    """An owner's task from a login, started before any cpuset is declared."""
    return background(host, "--parent batch/tasks", user="alice")


def test_placement_follows_the_topology(host, early_task):
    result = host.module("cpuset", DECLARED)
    assert (result["system"], result["shared"]) == ("0-1", "2-5")
    assert (result["reservations"]["cache"]["cpus"], result["reservations"]["cache"]["mems"]) == ("6-7", "1")
    host.sh("systemctl enable --now cache worker")
    assert host.module("cpuset", DECLARED)["diff"] == []
    cache, worker = main_pid(host, "cache"), main_pid(host, "worker")
    assert affinity(host, early_task, worker, cache) == ["2-5", "2-5", "6-7"]
    assert host.sh(f"grep Mems_allowed_list /proc/{cache}/status").split()[1] == "1"


def test_a_new_group_follows_the_shared_pool_and_the_others_stay(host):
    result = host.module("cgroup", {"groups": {**WITH_WORKER, "batch/late": {}}, "built_in": True})
    assert not [change for change in result["diff"] if "tasks" in change["after_header"]]
    assert host.sh(f"cat {BATCH}/batch-late.slice/cpuset.cpus {BATCH}/batch-tasks.slice/cpuset.cpus") == "2-5\n2-5"


def test_a_reservation_survives_a_reload_and_a_process_may_linger(host, early_task):
    assert host.sh("paddock cpuset reserve mine --cores 1 --numa-node 0", user="alice") == "2-3"
    inside = background(host, "--parent batch/tasks --reservation mine", user="alice")
    host.sh("systemd-run -u lingerer -p Slice=batch-reserved-mine.slice sleep 9000")
    host.sh(f"kill -9 $(cat {BATCH}/batch-tasks.slice/*.scope/keeper/cgroup.procs)")
    host.sh("systemctl daemon-reload; systemctl restart paddock-cpuset; systemd-run --wait true")
    pids = (early_task, main_pid(host, "worker"), inside, main_pid(host, "lingerer"))
    assert affinity(host, *pids) == ["4-5", "4-5", "2-3", "2-3"]
    assert "Mended" not in host.sh("journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID paddock-cpuset)")
    host.sh("paddock cpuset release mine", user="alice")
    assert affinity(host, *pids) == ["2-5"] * 4
    assert '"reservation": "mine"' not in host.sh("cat /run/paddock/tasks/*")
    host.sh(f"kill {early_task} {inside}; systemctl stop lingerer")
    host.wait('test -z "$(ls /run/paddock/tasks)"')


def test_the_runner_serves_root(host):
    run_checks(host, "python")


def test_the_runner_serves_an_owners_service(host):
    run_checks(host, "python", prefix="systemd-run --quiet --wait --pipe --uid=alice")
    assert "denied" in refusal(host, f"echo max > {BATCH}/batch-tasks.slice/memory.max", user="alice")


def test_cpus_go_offline_and_come_back(host):
    def switch(state, *cpus):
        host.sh("; ".join(f"echo {state} > /sys/devices/system/cpu/cpu{cpu}/online" for cpu in cpus))

    cache, worker = main_pid(host, "cache"), main_pid(host, "worker")
    switch(0, 6, 7, 2)
    host.wait("journalctl -u paddock-cpuset | grep 'cache: CPUs 6-7 are offline'")
    wait_for_affinity(host, cache, "3-5")
    switch(1, 6, 7, 2)
    wait_for_affinity(host, cache, "6-7")
    wait_for_affinity(host, worker, "2-5")


def test_confinement_and_a_partition_survive_a_reboot(host):
    declared = {**DECLARED, "system": {"cores": 1, "partition": True}}
    assert not host.module("cpuset", declared).get("warnings")
    host.python(f"{PRELUDE}reservations.reserve('passing', dict(cores=1))")
    host.reboot()
    pids = [main_pid(host, unit) for unit in ("cache", "worker", "cron")]
    assert affinity(host, *pids, "self") == ["6-7", "2-5", "0-1", "0-1"]
    assert host.sh(f"cat {BATCH}/cpuset.cpus.partition") == "root"
    drawn = host.python(f"""{PRELUDE}
assert paddock.run(['grep', '-q', 'Cpus_allowed_list:.4-5', '/proc/self/status'], cores=1).exit_code == 0
assert reservations.drift() == []
print(view.draw(view.describe()))""")
    assert drawn in docs.example("cpusets.md", "map")
