"""Driving the OOM watch on a lab host. Every hog runs in a group with a limit."""

import json
import re
import shlex
from pathlib import Path

from ansible_collections.paddock.batch.plugins.module_utils.cgroup import paths

from tests.lab import pool
from tests.lab.shell import wait_for

MIB = 2**20
UNIT = "paddock-oomwatch"
HISTORY = "/var/lib/paddock/oom/history.jsonl"
CONFIG = "/etc/paddock/oomwatch.json"
HOG = "/usr/local/bin/hog"


# A job's script can begin with this, so that it does not end before the startd has told the watcher which job it is.
NAMED = "until grep -q \"#$(awk '/^ClusterId/ {print $3}' .job.ad).0#\" /run/paddock/oomwatch.json; do sleep 0.1; done"


def install_hog(host):
    host.write(HOG, Path(__file__).with_name("hog.py").read_text(), mode="755")


def submit_hog(host, arguments, first="true", **commands):
    """HTCondor 23 moves a job into its v1 group a moment after it has begun, so the hog waits for that."""
    placed = "until grep -Eq '(memory|^0:):.*_slot' /proc/$$/cgroup; do sleep 0.1; done"
    return pool.submit(host, f"{placed}\n{first}\nexec {HOG} {arguments}", **commands)


def records(host, **wanted):
    lines = host.sh(f"cat {HISTORY} 2>/dev/null || true").splitlines()
    return [record for record in map(json.loads, lines) if wanted.items() <= record.items()]


def wait_for_records(host, count=1, **wanted):
    def probe():
        found = records(host, **wanted)
        return len(found) >= count and found

    return wait_for(probe, f"{count} records with {wanted}")


def metrics(host):
    text = host.sh("cat /var/lib/paddock/metrics/paddock_oomwatch.prom")
    return {name: float(value) for name, value in re.findall(r"(?m)^paddock_oomwatch_(\S+) (\S+)$", text)}


def wait_for_metric(host, name, least=1):
    wait_for(lambda: metrics(host)[name] >= least, f"{name} to reach {least}")


def configure(host, **settings):
    """Change settings in the stored file and reload, which is much quicker than a play."""
    stored = {**host.json(f"cat {CONFIG}"), **settings}
    host.write(CONFIG, json.dumps(stored))
    host.sh(f"systemctl reload {UNIT}")
    del stored["format"]
    wait_for(lambda: host.json("cat /run/paddock/oomwatch.json")["settings"] == stored, "the reload")


def send(host, name):
    host.sh(f"kill -{name} $(systemctl show -p MainPID --value {UNIT})")


def crash(host):
    """kill -9, and wait for systemd to bring it back."""
    old = host.sh(f"systemctl show -p MainPID --value {UNIT}")
    host.sh(f"kill -9 {old}")
    host.wait(f"systemctl is-active {UNIT} && ! systemctl show -p MainPID --value {UNIT} | grep -x {old}")


class Groups:
    """Groups below `batch`, made by hand under the names that Paddock would give them."""

    def __init__(self, host):
        self.host = host
        self.unified = not host.run("test -e /sys/fs/cgroup/cgroup.controllers").returncode
        self.limit_file = "memory.max" if self.unified else "memory.limit_in_bytes"

    def path(self, path=""):
        mount = "/sys/fs/cgroup" if self.unified else "/sys/fs/cgroup/memory"
        return f"{mount}/{paths.real(f'batch/{path}'.rstrip('/'), self.unified)}"

    def folder(self, path=""):
        return shlex.quote(self.path(path))

    def make(self, path, limit=None):
        """Return the group's name. `limit` is in MiB."""
        steps = [f"mkdir -p {self.folder(path)}"]
        if self.unified:
            above = ["", *paths.lineage(path)[:-1]]
            steps += [f"echo +memory > {self.folder(each)}/cgroup.subtree_control" for each in above]
        if limit:
            steps.append(f"echo {limit}M > {self.folder(path)}/{self.limit_file}")
        self.host.sh("; ".join(steps))
        return f"batch/{path}"

    def inside(self, path, command):
        return shlex.join(["sh", "-c", f"echo $$ > {self.folder(path)}/cgroup.procs && exec {command}"])

    def run(self, path, command, then="true"):
        """Return the command's exit status."""
        return int(self.host.sh(f"{self.inside(path, command)} && code=0 || code=$?; {then}; echo $code"))

    def start(self, path, command):
        """Return once the command is in its group."""
        script = f"echo $$ > {self.folder(path)}/cgroup.procs && echo && exec {command} >/dev/null"
        self.host.sh(f"setsid -f sh -c {shlex.quote(script)} </dev/null 2>/dev/null | cat")

    def overrun_and_remove(self, names, limit):
        """Make each group, run a hog into its limit, and remove the group as soon as the hog has ended.

        On v1 without the log, the watcher must have seen a group. It has once it follows the folder and sleeps again.
        """
        self.host.python(f"""
import os, subprocess, time
watcher = "/proc/" + subprocess.getoutput("systemctl show -p MainPID --value {UNIT}")
def seen(folder):
    follows = " ino:%x " % os.stat(folder).st_ino in subprocess.getoutput("cat " + watcher + "/fdinfo/*")
    return follows and open(watcher + "/stat").read().split()[2] == "S"
for folder in {list(map(self.path, names))}:
    os.mkdir(folder)
    open(folder + "/{self.limit_file}", "w").write("{limit}M")
    while not ({self.unified} or seen(folder)):
        time.sleep(0.02)
    script = 'echo $$ > "$0/cgroup.procs" && exec {HOG} {limit * 3} --rate 200'
    assert subprocess.call(["sh", "-c", script, folder]) == -9
    os.rmdir(folder)
""")

    def pids(self, path):
        return self.host.sh(f"cat {self.folder(path)}/cgroup.procs").split()

    def wait_until_empty(self, path):
        wait_for(lambda: not self.pids(path), f"{path} to be empty")

    def wait_for_usage(self, path, mib):
        self.host.wait(f"awk '/^(total_rss|anon) / {{ exit $2 < {mib * MIB} }}' < {self.folder(path)}/memory.stat")

    def clear(self):
        root = self.folder()
        self.host.wait(
            f"find {root} -name cgroup.procs -exec cat {{}} + | xargs -r kill -9; "
            f"find {root} -depth -type d -delete; test ! -e {root}"
        )
