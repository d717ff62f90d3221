"""What the tests of cpusets and of the runner share on v1 and v2."""

import re
from pathlib import Path

import cgroupspy
from ansible_collections.paddock.batch.plugins.module_utils import cpulist

from tests.integration import task_checks

GROUPS = {"batch/tasks": {"owner": "alice", "max_cores": 1, "memory_max": "200M", "swap_max": 0}}
LEFTOVERS = "find /etc /opt /usr/local /sys/fs/cgroup /run/systemd/system* -ipath '*paddock*' -o -name 'batch*'"
# All that a user can write to, but for v1's event_control, which only asks for events, and the broker's socket.
WRITABLE = (
    "find /sys/fs/cgroup /etc/paddock /opt/paddock /run/paddock /var/lib/paddock -name user.slice -prune"
    " -o -writable ! -type l ! -name cgroup.event_control ! -name broker.sock -print 2>/dev/null || true"
)
SLEEPER = "[Service]\nExecStart=sleep 9000\n[Install]\nWantedBy=multi-user.target\n"


def run_checks(host, *kinds, user="root", prefix=""):
    host.write("/usr/local/share/task_checks.py", Path(task_checks.__file__).read_text())
    failures = host.json(f"{prefix} python3 /usr/local/share/task_checks.py {' '.join(kinds)}", user=user, timeout=900)
    assert list(failures) == [check.__name__ for kind in kinds for check in task_checks.CHECKS[kind]]
    assert not any(failures.values()), "\n".join(filter(None, failures.values()))


def main_pid(host, unit):
    return host.sh(f"systemctl show --value -p MainPID {unit}")


def affinity(host, *pids):
    """The CPUs on which each process may run."""
    lines = host.sh(f"grep -h Cpus_allowed_list {' '.join(f'/proc/{pid}/status' for pid in pids)}").splitlines()
    return [cpulist.render(cpulist.parse(line.split()[1])) for line in lines]


def wait_for_affinity(host, pid, cpus):
    host.wait(f"grep -E '^Cpus_allowed_list:.{cpus}$' /proc/{pid}/status")


def background(host, options="", user="root"):
    """Start a task that outlives the login, and return the pid of its command."""
    script = f"paddock run {options} -- sh -c 'echo $$; exec sleep 9000 >/dev/null'"
    return str(int(host.sh(f"setsid --fork {script} </dev/null 2>/tmp/runner-{user} | head -1", user=user)))


def writable(found):
    """WRITABLE's output, with a v1 group's real path for its folder and for the files that move processes."""
    return {re.sub(r"^/sys/fs/cgroup/[^/]+/|/(cgroup\.procs|tasks)$", "", path) for path in found.splitlines()}


def nest(host, real, user):
    """On v1, nest groups with awkward names far past 4,096 bytes, and return the pid of a process in the deepest."""
    code = f"""
import glob, os, subprocess
sleeper = subprocess.Popen(["sleep", "9000"], cwd="/", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
os.umask(0o077)
for top in {{os.stat(top).st_dev: top for top in glob.glob("/sys/fs/cgroup/*/{real}")}}.values():
    os.chdir(top)
    for name in (b"io.pressure", b"cgroup.kill", b"not UTF-8 \\xff"):
        os.mkdir(name)
    for name in [name, *[chr(0x1F600) * 60] * 40, "x" * 4095, "deepest"]:
        if not os.path.isdir(name):
            os.mkdir(name)
        os.chdir(name)
    with open("cgroup.procs", "w") as file:
        file.write(str(sleeper.pid))
print(sleeper.pid)"""
    return host.python(code, user=user)


def refusal(host, script, user="root"):
    done = host.run(script, user=user)
    assert done.returncode, done.stdout
    return done.stderr


def install_cgroupspy(host):
    for file in Path(cgroupspy.__file__).parent.glob("*.py"):
        host.write(f"/tmp/spy/cgroupspy/{file.name}", file.read_text())
