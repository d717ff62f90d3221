"""Ways to run one task in fresh groups. This program runs on a lab host, and prints the named ones' medians."""

import json
import os
import subprocess
import sys

import paddock
from cgroupspy import trees
from timing import medians

ROOT, LIMIT = "/sys/fs/cgroup", 64 << 20
MOUNTS = {os.path.realpath(f"{ROOT}/{name}") for name in ("memory", "cpu", "cpuacct", "pids", "freezer")}


def write(path, value):
    descriptor = os.open(path, os.O_WRONLY)
    os.write(descriptor, b"%d" % value)
    os.close(descriptor)


def bare(mounts=MOUNTS):
    folders = [f"{mount}/batch/_tasks/bare" for mount in mounts]
    for folder in folders:
        os.mkdir(folder)
    write(f"{ROOT}/memory/batch/_tasks/bare/memory.limit_in_bytes", LIMIT)
    write(f"{ROOT}/cpu/batch/_tasks/bare/cpu.shares", 512)
    if not (pid := os.fork()):
        for folder in folders:
            write(f"{folder}/tasks", 0)
        os.execv("/bin/true", ["true"])
    os.waitpid(pid, 0)
    for folder in folders:
        os.rmdir(folder)


def bare_two():
    bare([f"{ROOT}/memory", f"{ROOT}/cpu"])


def ours():
    assert paddock.run(["/bin/true"], parent="batch/tasks", memory="64M", cpu_weight=50).exit_code == 0


def call(line):
    subprocess.run(line.split(), check=True)


def scope():
    call("systemd-run -q --scope -p MemoryMax=64M -p CPUWeight=50 /bin/true")


def spy():
    def parent(controller):
        return trees.Tree().get_node_by_path(f"/{controller}/batch/_tasks/")

    parent("memory").create_cgroup("spy").controller.limit_in_bytes = LIMIT
    parent("cpu").create_cgroup("spy").controller.shares = 512
    call("cgexec -g cpu,memory:batch/_tasks/spy /bin/true")
    for controller in ("memory", "cpu"):
        parent(controller).delete_cgroup("spy")


def command():
    call("paddock run --parent batch/tasks --memory 64M --cpu-weight 50 /bin/true")


def python():
    subprocess.run([sys.executable, "-c", "import argparse, json, subprocess, dataclasses"], check=True)


def batch(action, size=10):
    """Tasks come in runs, so that one contender's late work in the kernel falls mostly on itself."""
    return lambda: [action() for _ in range(size)]


timed = medians(int(sys.argv[1]), **{name: batch(globals()[name]) for name in sys.argv[2:]})
print(json.dumps({name: seconds / 10 for name, seconds in timed.items()}))
