"""The OOM watch on cgroup v2, with the kernel's log and a host that runs out of memory."""

import pytest

from tests.lab import pool
from tests.oom import watch
from tests.oom.watch import HOG, MIB, UNIT

POLICIES = {"batch/soft": {"soft": 0.4, "grace": "1s"}}
# A Python starts slowly here.
QUICK_HOG = "dd if=/dev/zero of=/dev/null bs=64M count=1 status=none"


@pytest.fixture(scope="module")
def groups(vm):
    watch.install_hog(vm)
    vm.role("oomwatch", {"oomwatch_policies": POLICIES})
    made = watch.Groups(vm)
    yield made
    errors = watch.metrics(vm)["errors_total"], vm.sh(f"journalctl -u {UNIT} -p err")
    made.clear()
    vm.role("oomwatch", {"oomwatch_state": "absent"})
    vm.sh(f"rm {HOG}")
    assert errors[0] == 0, errors[1]


def test_the_log_names_the_process_and_whose_limit_it_was(vm, groups):
    own = groups.make("own", 24)
    groups.make("shared", 24)
    child = groups.make("shared/child", 200)
    assert groups.run("own", QUICK_HOG) == groups.run("shared/child", QUICK_HOG) == 137
    (second,), (first,) = watch.wait_for_records(vm, cgroup=child), watch.records(vm, cgroup=own)
    assert (first["cause"], first["kills"], first["limit_bytes"]) == ("own", 1, 24 * MIB)
    assert first["peak_bytes"] >= 24 * MIB
    assert (second["cause"], second["cause_cgroup"]) == ("parent", "batch/shared")
    for record in (first, second):
        assert (record["process"]["name"], record["process"]["uid"]) == ("dd", 0)
        assert f"Killed process {record['process']['pid']} " in vm.sh("dmesg")


def test_a_group_that_goes_whole_gives_one_record_with_its_count(vm, groups):
    name = groups.make("whole", 24)
    vm.sh(f"echo 1 > {groups.folder('whole')}/memory.oom.group")
    for _ in range(2):
        groups.start("whole", "sleep 600")
    groups.run("whole", QUICK_HOG)
    assert [record["kills"] for record in watch.wait_for_records(vm, cgroup=name)] == [3]


def test_a_group_that_came_and_went_while_the_watcher_was_down_is_explained_once(vm, groups):
    earlier = watch.records(vm)
    vm.sh(f"systemctl stop {UNIT}")
    name = groups.make("brief", 24)
    groups.run("brief", QUICK_HOG, then=f"rmdir {groups.folder('brief')}")
    vm.sh(f"systemctl start {UNIT}")
    (record,) = watch.wait_for_records(vm, cgroup=name)
    assert (record["cause"], record["limit_bytes"], record["process"]["name"]) == ("own", 24 * MIB, "dd")
    assert watch.records(vm) == [*earlier, record]


def test_the_parents_totals_count_every_kill_when_the_log_is_rate_limited(vm, groups):
    groups.make("burst/first")
    script = f"""
for n in $(seq 14); do
  folder={groups.folder("burst")}/g$n; mkdir $folder; echo 4M > $folder/memory.max
  sh -c "echo 0 > $folder/cgroup.procs && exec {QUICK_HOG}" || true; rmdir $folder
done"""
    vm.sh(script)
    watch.wait_for_records(vm, cgroup="batch/burst/g14")
    found = [(r["cgroup"], r["kills"], r["cause"]) for r in watch.records(vm) if r["cgroup"].startswith("batch/burst")]
    assert found == [(f"batch/burst/g{number}", 1, "own") for number in range(1, 15)]


def test_a_policy_asks_and_then_kills(vm, groups):
    name = groups.make("soft/deaf", 100)
    groups.start("soft/deaf", f"{HOG} 50 --term ignore --log /tmp/deaf --forks")
    assert [record["trigger"] for record in watch.wait_for_records(vm, 2, cgroup=name)] == ["soft", "grace"]
    groups.wait_until_empty("soft/deaf")
    assert vm.sh("cat /tmp/deaf; rm /tmp/deaf") == "TERM"


def test_the_watcher_outlives_and_explains_a_host_wide_oom(vm, groups):
    pid = vm.sh(f"systemctl show -p MainPID --value {UNIT}")
    # The limit is above the virtual machine's memory, so the host runs out first.
    name = groups.make("huge", 4096)
    assert groups.run("huge", "choom -n 1000 -- dd if=/dev/zero of=/dev/null bs=2900M count=2 iflag=fullblock") == 137
    (record,) = watch.wait_for_records(vm, cgroup=name)
    assert (record["cause"], record["cause_cgroup"], record["process"]["name"]) == ("host", None, "dd")
    assert vm.sh(f"systemctl show -p MainPID --value {UNIT}") == pid
    assert vm.sh(f"cat /proc/{pid}/oom_score_adj") == "-1000"
    assert int(vm.sh(f"awk '/VmLck/ {{ print $2 }}' /proc/{pid}/status")) > 0


def test_a_job_in_the_declared_slice_is_frozen_and_held(vm, groups):
    groups.clear()
    roles = [{"role": f"paddock.batch.{role}"} for role in ("cgroups", "htcondor", "oomwatch")]
    policies = {"batch/condor": {"hard": 1.1}}
    try:
        vm.lab.play(roles, vm.name, {**pool.ALONE, "oomwatch_policies": policies})
        pool.wait_for_workers(vm, [vm.name])
        job = watch.submit_hog(vm, "200")
        ad = pool.wait(vm, job, "held")
        assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (21, 102)
        (record,) = watch.records(vm, job=job)
        assert (record["kind"], record["owner"], record["request_bytes"]) == ("hard", "alice", 128 * MIB)
        assert record["cgroup"].startswith("batch/condor/")
        vm.wait(f"test ! -e '/sys/fs/cgroup/{record['real_path']}'")
    finally:
        pool.clear(vm)
        absent = {"htcondor_state": "absent", "htcondor_install": "none", "cgroups_state": "absent"}
        vm.lab.play([roles[2], roles[1], roles[0]], vm.name, {**pool.ALONE, **absent})
