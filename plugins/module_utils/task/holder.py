"""On v2, the subtree under a group in which its tasks live.

systemd undoes what it does not own, so the subtree is a delegated scope. A scope lasts as long as it has any process:
a sleeping keeper spares each task the cost of a new one, and the keeper's death harms no task.
"""

from __future__ import annotations

import os
import time

from .. import command, kernel, storage
from ..cgroup import members, paths
from ..cgroup.hierarchy import ROOT, Hierarchy
from ..errors import PaddockError

NAME = "paddock-tasks"
# Tasks without exclusive cores go here, where a cpuset holds them to the shared pool.
SHARED = "shared"
CONTROLLERS = ("memory", "cpu", "pids")
KEEP = f'mkdir "$1/{members.KEEPER}" && echo 0 > "$1/{members.KEEPER}/cgroup.procs" && cd / && exec sleep infinity'


def _usable(hierarchy: Hierarchy, real: str) -> bool:
    kept = not hierarchy.slices or kernel.read(f"{ROOT}/{real}/{members.KEEPER}/cgroup.procs")
    return bool(kept and kernel.read(f"{ROOT}/{real}/{SHARED}/cgroup.subtree_control"))


def _link(parent: str) -> str:
    """Finding the scope by a link spares the listing of a group with thousands of children."""
    return f"{storage.RUNTIME}/holders/{paths.slice_name(parent)}"


def find(hierarchy: Hierarchy, parent: str) -> str | None:
    """The holder's real path, if the group has one that is ready."""
    try:
        real = os.readlink(_link(parent))
    except FileNotFoundError:
        return None
    return real if _usable(hierarchy, real) else None


def publish(parent: str, real: str) -> None:
    storage.link(_link(parent), real)


def make(hierarchy: Hierarchy, parent: str) -> str:
    """The caller holds the lock, and publishes the holder once it follows the shared pool."""
    from ..cgroup import tree  # Only a group's first task needs it, and the command must start quickly.

    real = f"{hierarchy.real(parent)}/{NAME}"
    if hierarchy.slices:
        real += f"-{os.urandom(4).hex()}.scope"
        _start(parent, real)
    storage.make_folders(f"{ROOT}/{real}/{SHARED}")
    tree.enable(f"{real}/{SHARED}/task", [name for name in CONTROLLERS if name in hierarchy.mounts])
    return real


def _start(parent: str, real: str) -> None:
    scope = [
        *("systemd-run", "--scope", "--quiet", "--collect", f"--unit={os.path.basename(real)}"),
        *(f"--slice={paths.slice_name(parent)}", f"--description=Paddock tasks in {parent}"),
        *("--property=Delegate=yes", "--property=TasksMax=infinity", "sh", "-c", KEEP, "keeper", f"{ROOT}/{real}"),
    ]
    # The keeper must be nobody's child, and hold none of the caller's descriptors, variables or blocked signals.
    detach = 'exec setsid --fork env -i --default-signal PATH="$PATH" "$@" </dev/null >/dev/null 2>&1'
    command.run(["sh", "-c", detach, "sh", *scope])
    deadline = time.monotonic() + 60
    while not kernel.read(f"{ROOT}/{real}/{members.KEEPER}/cgroup.procs"):
        if time.monotonic() > deadline:
            raise PaddockError(f"systemd did not start {os.path.basename(real)}. Its journal says why.")
        time.sleep(0.005)
