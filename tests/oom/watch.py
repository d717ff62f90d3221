"""Driving the OOM watch on a lab host. Every hog runs in a group with a limit."""

import json
import re
from pathlib import Path

from tests.lab.shell import wait_for

MIB = 2**20
UNIT = "paddock-oomwatch"
HISTORY = "/var/lib/paddock/oom/history.jsonl"
CONFIG = "/etc/paddock/oomwatch.json"
HOG = "/usr/local/bin/hog"


def install_hog(host):
    host.write(HOG, Path(__file__).with_name("hog.py").read_text(), mode="755")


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
    """Plain groups below a root, such as /sys/fs/cgroup/memory/batch."""

    def __init__(self, host, root, name, unified=False):
        self.host, self.root, self.name = host, root, name
        self.limit_file = "memory.max" if unified else "memory.limit_in_bytes"

    def make(self, path, limit=None):
        folder = f"{self.root}/{path}"
        self.host.sh(f"mkdir -p {folder}" + (f"; echo {limit}M > {folder}/{self.limit_file}" if limit else ""))
        return f"{self.name}/{path}"

    def _inside(self, path, command):
        return f"sh -c 'echo $$ > {self.root}/{path}/cgroup.procs && exec {command}'"

    def run(self, path, command, then="true"):
        """Return the command's exit status."""
        return int(self.host.sh(f"{self._inside(path, command)} && code=0 || code=$?; {then}; echo $code"))

    def start(self, path, command):
        self.host.sh(f"setsid -f {self._inside(path, command)} </dev/null >/dev/null 2>&1")

    def pids(self, path):
        return self.host.sh(f"cat {self.root}/{path}/cgroup.procs").split()

    def wait_until_empty(self, path):
        wait_for(lambda: not self.pids(path), f"{path} to be empty")

    def wait_for_usage(self, path, mib):
        self.host.wait(f"awk '/^(total_rss|anon) / {{ exit $2 < {mib * MIB} }}' {self.root}/{path}/memory.stat")

    def clear(self):
        self.host.wait(
            f"find {self.root} -mindepth 2 -name cgroup.procs -exec cat {{}} + | xargs -r kill -9; "
            f"find {self.root} -mindepth 1 -depth -type d -delete"
        )
