"""Faults while a job runs. Each time the job lives, no file is half-written, and the next run converges."""

import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import pool
from tests.lab.host import Spec
from tests.lab.shell import BIN

SEED = 2027
AGENTS = {"ep1": ("paddock-cpuset", "paddock-oomwatch"), "cm": ("paddock-defrag",)}
FOLDERS = "/etc/paddock /var/lib/paddock /run/paddock"
WORKER = {**pool.VARIABLES, "cpusets_system": {"cores": 1}, "defrag_state": "present"}


def declaration(n):
    """Each n changes something of every role on the worker."""
    return {
        "cgroups_groups": {"batch": {"memory_max": "90%", "pids_max": 5000 + n}, f"side/g{n}": {"cpu_weight": 1 + n}},
        "htcondor_attributes": {"Round": n},
        "oomwatch_policies": {"batch/condor": {"soft": 1.25, "hard": 2, "grace": f"{30 + n}s"}},
    }


class Farm:
    def __init__(self, lab):
        self.lab, self.cm, self.ep1, self.round = lab, lab["cm"], lab["ep1"], 0
        lab.playbook("paddock.batch.site", declaration(0))
        self.job = pool.submit(self.cm)
        pool.wait(self.cm, self.job, "running")
        self.pid = self.ep1.wait("pgrep -u alice -x sleep")

    def next(self):
        self.round += 1
        return declaration(self.round)

    def site(self, variables, hosts="ep1", **options):
        return self.lab.playbook("paddock.batch.site", variables, extra=["--limit", hosts], **options)

    def assert_whole(self):
        stored = self.ep1.sh(f"find {FOLDERS} -name '*.json' -exec cat {{}} +")
        assert stored.count('"format"') >= 5
        assert json.loads("[" + stored.replace("}\n{", "},{") + "]")

    def assert_recovers(self, hosts="ep1"):
        wanted = declaration(self.round)
        self.site(wanted, hosts)
        assert self.site(wanted, hosts).changed == []
        self.assert_whole()
        assert self.ep1.sh("cat /sys/fs/cgroup/pids/batch/pids.max") == str(5000 + self.round)
        self.cm.wait(f"condor_status -af Round | grep -x {self.round}")
        assert self.ep1.sh("pgrep -u alice -x sleep") == self.pid
        ad = pool.wait(self.cm, self.job, "running")
        assert ad["NumShadowStarts"] == 1
        for name in hosts.split(","):
            self.lab[name].wait(" && ".join(f"systemctl is-active {unit}" for unit in AGENTS[name]))


@pytest.fixture(scope="module")
def farm(lab):
    manager = Spec(pool.MANAGER, "condor", variables={**pool.VARIABLES, "defrag_state": "present"})
    return Farm(lab.up(cm=manager, ep1=Spec(pool.WORKER, "condor", variables=WORKER)))


def test_ansible_and_its_modules_are_killed_at_random_points(farm):
    start = time.monotonic()
    farm.site(farm.next())
    whole_run, chance = time.monotonic() - start, random.Random(SEED)
    for _ in range(int(os.environ.get("PADDOCK_FAULT_ROUNDS", 6))):
        command = [BIN / "ansible-playbook", "-i", farm.lab.inventory, "paddock.batch.site", "--limit", "ep1"]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen([*command, "-e", json.dumps(farm.next())], start_new_session=True, **quiet) as ansible:
            time.sleep(whole_run * chance.uniform(0.2, 1))
            os.killpg(ansible.pid, signal.SIGKILL)
        farm.ep1.run("kill -9 $(pgrep -f 'bin/paddock modul[e]')")
        farm.assert_whole()
    farm.assert_recovers()


def test_two_converges_at_once(farm):
    with ThreadPoolExecutor() as threads:
        plays = list(threads.map(farm.site, [farm.next(), farm.next()]))
    assert all(play.changed for play in plays)
    farm.assert_recovers()


@pytest.mark.parametrize("folder", ["/etc/paddock", "/etc/condor/config.d"])
def test_a_full_disk(farm, folder):
    snapshot = f"find {folder} -type f ! -name ballast | sort | xargs sha256sum"
    farm.ep1.sh(f"cp -a {folder} /tmp/copy; mount -t tmpfs -o size=256k none {folder}; cp -a /tmp/copy/. {folder}")
    farm.ep1.run(f"rm -r /tmp/copy; cat /dev/zero > {folder}/ballast")
    farm.ep1.sh(f"mkdir {folder}/.full; mv {folder}/ballast {folder}/.full")
    before = farm.ep1.sh(snapshot)
    assert "No space left on device" in farm.site(farm.next(), fails=True).output
    assert farm.ep1.sh(snapshot) == before
    farm.ep1.sh(f"rm -r {folder}/.full; umount --lazy {folder}")
    farm.assert_recovers()


def test_each_agent_is_killed(farm):
    for name, units in AGENTS.items():
        for unit in units:
            pid = farm.lab[name].sh(f"systemctl show --value -p MainPID {unit}")
            farm.lab[name].sh(f"kill -9 {pid}")
            farm.lab[name].wait(
                f"systemctl is-active {unit} && systemctl show -p MainPID {unit} | grep -vx MainPID={pid}"
            )
    farm.assert_recovers("cm,ep1")


def test_the_collector_is_cut_off(farm):
    route = f"unreachable {farm.cm.address}"
    farm.ep1.sh(f"ip route add {route}")
    try:
        assert farm.site(farm.next()).changed
    finally:
        farm.ep1.sh(f"ip route del {route}")
    farm.assert_recovers()


def test_each_state_file_is_truncated(farm):
    for name, units in AGENTS.items():
        halve = 'for f; do truncate -s $(($(stat -c %s "$f") / 2)) "$f"; done'
        farm.lab[name].sh(f"find {FOLDERS} -type f -exec sh -c '{halve}' - {{}} +")
        farm.lab[name].run(f"systemctl kill --signal=KILL {' '.join(units)}")
    farm.assert_recovers("cm,ep1")
