"""Running commands on the machine that holds the lab."""

import contextlib
import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path.home() / ".cache/paddock-lab"
BIN = Path(sys.executable).parent
SUDO = [] if os.geteuid() == 0 else ["sudo"]


def private_name(name):
    """A lab name that a test run in another checkout does not use."""
    return f"{name.replace('_', '-')}-{hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:4]}"


class LabError(Exception):
    pass


def say(text):
    print(f"==> {text}", flush=True)


def run(*argv, check=True, **options):
    argv = [str(word) for word in argv]
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run(argv, text=True, capture_output=True, check=False, **options)
    if check and done.returncode:
        said = done.stdout[-3000:] + done.stderr[-3000:]
        raise LabError(f"{shlex.join(argv)} exited {done.returncode}\n{said}")
    return done


def root(*argv, **options):
    return run(*SUDO, *argv, **options)


def podman(*argv, **options):
    # crun refuses hybrid cgroups.
    manager = [] if unified() else ["--cgroup-manager=cgroupfs"]
    return root("podman", "--runtime=runc", *manager, *argv, **options)


def unified():
    return Path("/sys/fs/cgroup/cgroup.controllers").exists()


@contextlib.contextmanager
def lock(name):
    """Labs run side by side, and share images and Podman's address pool."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def wait_for(probe, what, timeout=120, pause=0.25):
    """Return the first true result of probe()."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout} s for {what}")
        time.sleep(pause)
    return result
