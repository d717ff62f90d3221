"""The benchmark's side on the lab host: python3 rig.py STAGE prints that stage's figures as JSON."""

import json
import mmap
import os
import random
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

MIB, STEP, RATE = 2**20, 2**18, 200 * 2**20
UNIFIED = Path("/sys/fs/cgroup/cgroup.controllers").exists()
ROOT = Path("/sys/fs/cgroup/batch.slice" if UNIFIED else "/sys/fs/cgroup/memory/batch")
LIMIT, KEYS = ("memory.max", ("anon", "shmem")) if UNIFIED else ("memory.limit_in_bytes", ("total_rss", "total_shmem"))
TASKS, PLAIN = (ROOT / (f"batch-{name}.slice" if UNIFIED else name) for name in ("jobs", "plain"))
HISTORY = Path("/var/lib/paddock/oom/history.jsonl")
SOFT = 0.9


def make(folder, limit):
    for parent in (ROOT, folder.parent):
        if not parent.exists():
            parent.mkdir()
            if UNIFIED:
                (parent / "cgroup.subtree_control").write_text("+memory")
    folder.mkdir()
    (folder / LIMIT).write_text(str(limit))
    return folder


def used(folder):
    with open(f"{folder}/memory.stat") as file:
        stat = dict(map(str.split, file))
    return sum(int(stat[key]) for key in KEYS)


def fork(work, folder=None):
    if pid := os.fork():
        return pid
    try:
        if folder:
            (folder / "cgroup.procs").write_text("0")
        work()
    finally:
        os._exit(0)


def populate():
    """1,000 groups with a process each. Their limits are small, which leaves the watcher little room to skip them."""
    with open("/var/tmp/cache", "wb") as file:
        file.truncate(12 * 1000 * MIB)

    def idle(number):
        os.closerange(0, 3)
        # A shell has next to no memory of its own to give back when the reading is done.
        read = f"dd if=/var/tmp/cache of=/dev/null bs=64k skip={number * 192} count=192 status=none"
        os.execv("/bin/sh", ["sh", "-c", f"sleep 3600 & {read if number % 3 == 0 else ':'}"])

    for first in range(0, 1000, 50):
        numbers = range(first, first + 50)
        for pid in [fork(lambda n=number: idle(n), make(TASKS / f"idle{number}", 8 * MIB)) for number in numbers]:
            os.waitpid(pid, 0)
    current = "memory.current" if UNIFIED else "memory.usage_in_bytes"
    return sum(int((TASKS / f"idle{number}" / current).read_text()) > 6 * MIB for number in range(1000))


def grow():
    for number in range(1000, 10000):
        make(TASKS / f"idle{number}", 8 * MIB)


def poll():
    """The baseline. It starts a pass each 100 ms, and sends SIGUSR1 where the watcher sends SIGTERM."""
    limits = {}
    while True:
        start = time.monotonic()
        for entry in os.scandir(TASKS):
            try:
                if entry.is_dir():
                    if not limits.get(entry.name, 2**63) < 2**62:
                        limits[entry.name] = int(Path(entry.path, LIMIT).read_text())
                    if used(entry.path) > SOFT * limits[entry.name]:
                        for pid in Path(entry.path, "cgroup.procs").read_text().split():
                            os.kill(int(pid), signal.SIGUSR1)
            except (OSError, ValueError):
                pass
        time.sleep(max(start + 0.1 - time.monotonic(), 0))


def watcher():
    return int(subprocess.check_output(["systemctl", "show", "-p", "MainPID", "--value", "paddock-oomwatch"]))


def cpu(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def cost(pid, seconds):
    before = cpu(pid)
    time.sleep(seconds)
    return (cpu(pid) - before) / seconds


def rest():
    """The watcher's share of a CPU, and its resident bytes."""
    time.sleep(2)
    pid = watcher()
    return cost(pid, 6), int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE


def poller_cost():
    pid = fork(poll)
    time.sleep(0.5)
    share = cost(pid, 2)
    os.kill(pid, signal.SIGKILL)
    return share


def hog(folder, shared, number, stop_at=None):
    """Grow at 200 MB/s. Note when the threshold is crossed and when signal `number` comes, and then leave."""

    def note(*_):
        struct.pack_into("d", shared, 8, time.monotonic())
        os._exit(0)

    for each in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(each, note if each == number else signal.SIG_IGN)
    memory, block = mmap.mmap(-1, 600 * MIB, mmap.MAP_PRIVATE), b"x" * STEP
    threshold = SOFT * int((folder / LIMIT).read_text()) - used(folder)
    start, crossed = time.monotonic(), False
    while not stop_at or memory.tell() < stop_at:
        if not crossed and memory.tell() + STEP > threshold:
            crossed = True
            struct.pack_into("d", shared, 0, time.monotonic())
        memory.write(block)
        time.sleep(max(start + memory.tell() / RATE - time.monotonic(), 0))
    time.sleep(30)


def latencies(number, count):
    """Each hog stops growing just short of its limit, so that the kernel does not cut a slow sample short."""
    samples, shared = [], mmap.mmap(-1, 16)
    for index in range(count):
        limit = random.randrange(24, 44) * MIB
        folder = make(TASKS / f"hog{number}-{index}", limit)
        os.waitpid(fork(lambda f=folder, n=limit: hog(f, shared, number, n * 0.93), folder), 0)
        crossed, signalled = struct.unpack("dd", shared)
        # The hog reckons its group's size to about a step, so the signal can come just before its own note.
        samples.append(signalled - (crossed or signalled) if signalled else 30)
        shared[:] = bytes(16)
        folder.rmdir()
    return samples


def watcher_latency():
    return latencies(signal.SIGTERM, 100)


def poller_latency():
    pid = fork(poll)
    try:
        return latencies(signal.SIGUSR1, 40)
    finally:
        os.kill(pid, signal.SIGKILL)


def record_latency():
    """From the victim's end, and from its last sign of life. The kill lies between. Its group is removed at once."""
    samples, shared = [], mmap.mmap(-1, 8)

    def overrun():
        memory, block = mmap.mmap(-1, 64 * MIB, mmap.MAP_PRIVATE), b"x" * 4096
        time.sleep(0.02)
        while True:
            struct.pack_into("d", shared, 0, time.monotonic())
            memory.write(block)

    for index in range(100):
        folder, before = make(PLAIN / f"victim{index}", 8 * MIB), HISTORY.stat().st_size
        os.waitpid(fork(overrun, folder), 0)
        ended = time.monotonic()
        folder.rmdir()
        (last,) = struct.unpack("d", shared)
        while HISTORY.stat().st_size == before and time.monotonic() < last + 5:
            time.sleep(0.0005)
        samples.append((time.monotonic() - ended, time.monotonic() - last))
    return list(zip(*samples))


def race(ballast=400):
    """How many of 200 hogs get SIGTERM first. Four run at once, each in a group that already holds `ballast` MB."""
    wins = mmap.mmap(-1, 200)

    def lane(first):
        folder, shared = make(TASKS / f"lane{first}", 512 * MIB), mmap.mmap(-1, 16)
        with open(os.memfd_create("ballast"), "wb", 0) as held:
            os.waitpid(fork(lambda: [held.write(bytes(MIB)) for _ in range(int(ballast))], folder), 0)
            for index in range(first, 200, 4):
                status = os.waitpid(fork(lambda: hog(folder, shared, signal.SIGTERM), folder), 0)[1]
                wins[index] = status == 0 and any(shared[8:])
                shared[:] = bytes(16)
        folder.rmdir()

    for pid in [fork(lambda n=first: lane(n)) for first in range(4)]:
        os.waitpid(pid, 0)
    return sum(wins[:])


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
