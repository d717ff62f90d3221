"""The cgroup modules in the virtual machine: slices, reloads and a real reboot."""

import json

import pytest

from tests.integration import cgroup_suite
from tests.integration.cgroup_suite import DECLARATION, GIB, assert_limits

FARM = "/sys/fs/cgroup/farm.slice"
ONLY_V2 = {
    "memory_high": "1G",
    "memory_low": "64M",
    "io_weight": 300,
    "io_max": {"/dev/vda": {"wbps": "10M", "riops": 500}},
    "services": ["sleeper"],
}
WHOLE = {**DECLARATION, "farm/web": ONLY_V2}
# Stands in front of systemctl, and notes each call.
COUNTER = '#!/bin/sh\necho "$*" >> /run/calls\nexec /usr/bin/systemctl "$@"\n'
# A Python that finds no sign of systemd.
WITHOUT_SYSTEMD = """#!/bin/sh
exec unshare --mount sh -c 'mount -t tmpfs none /run/systemd; exec /usr/bin/python3 "$@"' - "$@"
"""


class TestWithSystemd(cgroup_suite.Suite):
    @pytest.fixture
    def host(self, vm):
        return vm


def test_slices_survive_drift_reloads_and_a_reboot(vm):
    def assert_all():
        disk = vm.sh("cat /sys/block/vda/dev")
        web = {"memory_high": GIB, "memory_low": 64 << 20, "io_weight": 300}
        web["io_max"] = {disk: {"wbps": 10 << 20, "riops": 500}}
        assert_limits(vm, {**cgroup_suite.LIMITS, "farm/web": web})

    unit = "[Service]\nExecStart=sleep 9000\n[Install]\nWantedBy=multi-user.target\n"
    vm.write("/etc/systemd/system/sleeper.service", unit)
    vm.sh("systemctl enable --now sleeper")
    assert vm.module("cgroup", {"groups": WHOLE})["restart_pending"] == ["sleeper.service"]
    vm.sh(f"systemctl set-property farm-tasks.slice MemoryMax=2G CPUWeight=7; echo 99 > {FARM}/pids.max")
    drift = json.dumps(vm.module("cgroup", {"groups": WHOLE}, check=True)["diff"])
    assert "50-MemoryMax.conf" in drift
    assert '"pids_max (pids.max)": "99"' in drift
    vm.module("cgroup", {"groups": WHOLE})
    vm.sh("systemctl daemon-reload; systemctl restart sleeper; systemd-run --wait -p Slice=farm-tasks.slice true")
    assert_all()
    vm.reboot()
    assert_all()
    result = vm.module("cgroup", {"groups": WHOLE})
    assert (result["diff"], result["restart_pending"]) == ([], [])
    found = vm.module("cgroup_info")
    assert (found["mode"], found["topology"]["cores"]) == ("v2", 4)
    assert found["topology"]["numa_nodes"] == {"0": "0-3", "1": "4-7"}
    assert found["groups"]["farm/web"]["usage"]["processes"] == 1
    assert "avg10" in found["groups"]["farm/web"]["pressure"]["memory"]["some"]


def test_memory_high_below_what_a_group_holds_is_refused(vm):
    hog = cgroup_suite.populate(vm, "farm.slice/farm-tasks.slice/job", cgroup_suite.HOG)
    assert "cannot give back" in vm.module("cgroup", {"path": "farm", "memory_high": "20M"}, fails=True)["msg"]
    vm.sh(f"kill {hog}")


def test_a_drop_in_that_is_not_ours_is_named(vm):
    vm.write("/etc/systemd/system/farm-.slice.d/site.conf", "[Slice]\nMemoryMax=1G\n")
    assert "site.conf sets MemoryMax" in vm.module("cgroup", {"groups": WHOLE}, fails=True)["msg"]
    vm.sh("rm -r /etc/systemd/system/farm-.slice.d")


def test_removing_a_slice_stops_no_service_that_was_to_join_it(vm):
    pid = vm.sh("systemctl show --value -p MainPID sleeper")
    vm.module("cgroup", {"groups": {"farm/web": {}, "next": {"services": "sleeper"}}})
    vm.module("cgroup", {"path": "next", "state": "absent"})
    assert vm.sh("systemctl show --value -p MainPID sleeper") == pid
    vm.sh("systemctl disable --now sleeper; rm /etc/systemd/system/sleeper.service")


def test_200_groups_take_few_calls_and_at_most_one_reload(vm):
    def calls(groups, **options):
        vm.sh(": > /run/calls")
        vm.module("cgroup", {"groups": groups, **options})
        return [line.split()[1] for line in vm.sh("cat /run/calls").splitlines()]

    vm.write("/usr/local/bin/systemctl", COUNTER, mode="755")
    few = {"farm/g0": {"memory_max": "1G", "services": "idle"}}
    many = {**{f"farm/g{n}": {"memory_max": "1G", "cpu_weight": n} for n in range(1, 200)}, **few}
    calls(few)
    at_rest = calls(few)
    assert 0 < len(at_rest) <= 3
    assert set(at_rest) == {"show"}
    for change in (many, {path: {**given, "memory_max": "2G"} for path, given in many.items()}):
        made = calls(change)
        assert made.count("daemon-reload") == 1
        assert len(made) <= len(at_rest) + 2
    assert calls(change) == at_rest
    assert vm.sh(f"cat {FARM}/farm-g*/memory.max | sort | uniq -c").split() == ["200", str(2 * GIB)]
    assert calls({}, purge=True).count("daemon-reload") == 1
    vm.sh(f"rm /usr/local/bin/systemctl; test ! -e {FARM}")


def test_without_systemd_groups_are_plain_folders(vm):
    vm.write("/root/python", WITHOUT_SYSTEMD, mode="755")
    plain = {"extra": ["-e", "ansible_python_interpreter=/root/python"]}
    assert vm.module("cgroup", {"groups": DECLARATION}, **plain)["paths"]["farm/tasks"] == "farm/_tasks"
    shown = vm.sh("cd /sys/fs/cgroup/farm/_tasks; cat memory.max memory.swap.max cpu.weight cpuset.cpus.effective")
    assert shown.split() == [str(GIB), "0", "50", "1"]
    assert not vm.module("cgroup", {"groups": DECLARATION}, **plain)["changed"]
    vm.module("cgroup", {"path": "farm", "state": "absent"}, **plain)
    assert vm.sh("find /sys/fs/cgroup /etc /opt -name 'farm*' -o -name '*paddock*'") == ""
