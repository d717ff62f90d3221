"""What the cgroup module must do on every kind of host. Each test file subclasses it with its own `host`."""

import json

GIB = 1024**3
HOG = "import time; hog = bytearray(b'x') * (96 << 20); print(flush=True); time.sleep(900)"
DECLARATION = {
    "farm": {"memory_max": "50%", "cpu_max": 1.5, "cpus": "0, 1", "pids_max": "500"},
    "farm/tasks": {"memory_max": "1 gb", "swap_max": 0, "cpu_weight": 50, "cpu_max": 4, "cpus": [1], "mems": 0},
    "farm/odd-name/memory": {"memory_max": "1000000000B"},
}
LIMITS = {
    "farm": {"cpu_max": 1.5, "cpus": "0-1", "pids_max": 500, "cpu_weight": 100},
    "farm/tasks": {"memory_max": GIB, "swap_max": 0, "cpu_weight": 50, "cpus": "1", "mems": "0"},
    "farm/odd-name/memory": {"memory_max": 999997440, "cpus": "0-1", "pids_max": None},
}
# The library on the host, without the cost of a module call.
LIBRARY = """
import json, os, subprocess, sys
import paddock
from ansible_collections.paddock.batch.plugins.module_utils.cgroup import hierarchy, info
"""


def describe(host):
    return json.loads(host.python(f"{LIBRARY}print(json.dumps(info.describe()))"))


def assert_limits(host, expected=LIMITS):
    groups = describe(host)["groups"]
    found = {path: {key: groups[path]["limits"][key] for key in keys} for path, keys in expected.items()}
    assert found == expected, found


def populate(host, real, code="import time; print(flush=True); time.sleep(900)", limit=None):
    """Start a process in a group, making the group if need be, and return its pid."""
    return host.python(f"""{LIBRARY}
mounted = hierarchy.detect()
folders = mounted.folders({real!r})
for folder in folders:
    os.makedirs(folder, exist_ok=True)
if {limit!r}:
    if mounted.unified:
        open(os.path.dirname(folders[0]) + "/cgroup.subtree_control", "w").write("+memory")
    open(folders[0] + ("/memory.max" if mounted.unified else "/memory.limit_in_bytes"), "w").write({limit!r})
def join():
    for folder in folders:
        open(folder + "/cgroup.procs", "w").write("0")
child = subprocess.Popen([sys.executable, "-c", {code!r}], preexec_fn=join, start_new_session=True,
                         stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
assert child.stdout.readline()
print(child.pid)
""")


def alive(host, pid):
    return host.run(f"grep -q . /proc/{pid}/cmdline").returncode == 0


class Suite:
    """The tests run in order, and leave the host as they found it."""

    def test_one_declaration_gives_the_limits_once(self, host):
        assert host.module("cgroup", {"groups": DECLARATION})["changed"]
        assert_limits(host)
        found = describe(host)
        assert abs(found["groups"]["farm"]["limits"]["memory_max"] - found["topology"]["memory_bytes"] / 2) < 65536
        assert not host.module("cgroup", {"groups": DECLARATION})["changed"]

    def test_an_ad_hoc_call_changes_only_what_it_names(self, host):
        host.module("cgroup", {"path": "/farm/tasks/", "cpu_weight": "200"})
        assert_limits(host, {"farm/tasks": {**LIMITS["farm/tasks"], "cpu_weight": 200}})

    def test_populated_groups_move_to_other_cpus_and_dropped_settings_return(self, host):
        pid = populate(host, describe(host)["groups"]["farm/tasks"]["real_path"] + "/job")
        host.module("cgroup", {"groups": {"farm": {"cpus": 0, "cpu_max": 0.5}, "farm/tasks": None}})
        assert host.sh(f"grep Cpus_allowed_list /proc/{pid}/status").split()[1] == "0"
        defaults = {"memory_max": None, "swap_max": None, "cpu_weight": 100, "cpu_max": None, "cpus": "0"}
        assert_limits(host, {"farm": {"cpu_max": 0.5, "pids_max": None}, "farm/tasks": defaults})
        host.module("cgroup", {"groups": DECLARATION})
        assert host.sh(f"grep Cpus_allowed_list /proc/{pid}/status").split()[1] == "1"
        assert_limits(host)
        host.sh(f"kill {pid}")

    def test_a_lower_limit_waits_for_jobs_that_were_promised_more(self, host):
        real = describe(host)["groups"]["farm/tasks"]["real_path"]
        pid = populate(host, f"{real}/promised", limit="600M")
        lower = {"path": "farm/tasks", "memory_max": "500M"}
        assert "farm/tasks" in host.module("cgroup", lower)["pending"]
        assert_limits(host, {"farm/tasks": {"memory_max": GIB}})
        host.sh(f"kill {pid}; while grep -qs . /proc/{pid}/cmdline; do sleep 0.1; done")
        assert host.module("cgroup", lower)["pending"] == {}
        assert_limits(host, {"farm/tasks": {"memory_max": 500 * 1024**2}})

    def test_processes_are_killed_only_by_force(self, host):
        real = describe(host)["groups"]["farm/tasks"]["real_path"]
        hog = populate(host, f"{real}/job", HOG)
        lower = {"path": "farm/tasks", "memory_max": "48M"}
        assert "cannot give back" in host.module("cgroup", lower, fails=True)["msg"]
        assert "processes" in host.module("cgroup", {"path": "farm", "state": "absent"}, fails=True)["msg"]
        assert alive(host, hog)
        host.module("cgroup", {**lower, "force": True})
        assert not alive(host, hog)
        assert_limits(host, {"farm/tasks": {"memory_max": 48 * 1024**2}})

    def test_absent_leaves_nothing(self, host):
        pid = populate(host, describe(host)["groups"]["farm/tasks"]["real_path"] + "/job")
        assert host.module("cgroup", {"path": "farm", "state": "absent", "force": True})["changed"]
        assert not alive(host, pid)
        assert host.sh("find /sys/fs/cgroup /etc /opt /usr/local -name 'farm*' -o -name '*paddock*'") == ""
