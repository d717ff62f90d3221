"""Reading declared groups from the kernel, and carrying out a plan."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterable, Mapping

from .. import kernel
from ..errors import PaddockError
from . import controls, cpusets, members, paths
from .abilities import Abilities
from .controls import Control
from .declaration import Intent
from .hierarchy import ROOT, Hierarchy
from .plan import ROOT_OWNED, Plan, Seen, Write, delegated


def _owners(files: Iterable[str]) -> dict[str, tuple[int, int]]:
    found = {}
    for file in files:
        try:
            status = os.stat(file)
        except FileNotFoundError:
            continue
        found[file] = (status.st_uid, status.st_gid)
    return found


def observe(host: Abilities, intent: Intent, files: Mapping[str, Mapping[str, Control]]) -> Seen:
    hierarchy, missing, texts, owners = host.hierarchy, [], {}, {}
    for path, scope in intent.scope.items():
        folders = hierarchy.folders(hierarchy.real(path))
        present = _owners(folders)
        missing += [folder for folder in folders if folder not in present]
        if "owner" in scope and set(present.values()) - {ROOT_OWNED}:
            owners.update(_owners(delegated(host, path)))
        for file, control in files[path].items():
            if (text := kernel.read(file)) is not None:
                texts[file] = control.wanted if text == control.wanted else controls.normal(control.file, text)
    ids = {}
    if not hierarchy.unified and "cpuset" in hierarchy.mounts:
        tops = [hierarchy.real(path) for path in intent.scope if "/" not in path]
        ids = {key: cpusets.read(hierarchy.mounts["cpuset"], tops, key) for key in ("cpus", "mems")}
    return Seen(missing, texts, owners, ids)


def enable(real: str, controllers: Iterable[str]) -> None:
    """On v2, make controllers available in a group by enabling them in every group above it."""
    wanted = list(controllers)
    if not set(wanted) - set((kernel.read(f"{ROOT}/{real}/cgroup.controllers") or "").split()):
        return
    for above in ["", *paths.lineage(real)[:-1]]:
        file = f"{ROOT}/{above}/cgroup.subtree_control"
        try:
            kernel.write(file, " ".join(f"+{controller}" for controller in wanted))
        except kernel.Rejected as error:
            if error.errno != errno.EBUSY:
                raise
            raise PaddockError(
                f"{ROOT}/{above} holds processes, and on cgroup v2 such a group cannot limit its children. "
                "Move them into a child group."
            ) from error


def _make(hierarchy: Hierarchy, folder: str) -> None:
    os.mkdir(folder)
    os.chmod(folder, 0o755)
    if hierarchy.unified:
        # Asking for memory first also keeps a populated parent from turning into a thread root.
        enable(folder[len(ROOT) + 1 :], [name for name in ("memory", "pids") if name in hierarchy.mounts])
    elif os.path.exists(f"{folder}/cpuset.cpus"):
        # Children that other tools make then have CPUs, and so can take processes.
        kernel.write(f"{folder}/cgroup.clone_children", 1)
    if os.path.exists(file := f"{folder}/memory.use_hierarchy") and kernel.read(file) == "0":
        kernel.write(file, 1)


def apply(hierarchy: Hierarchy, plan: Plan, force: bool, undo: contextlib.ExitStack) -> None:
    for folder in plan.folders:
        if not os.path.isdir(folder):
            undo.callback(_quietly, os.rmdir, folder)
            _make(hierarchy, folder)
    for write in plan.writes:
        _write(hierarchy, write, force)
        undo.callback(_quietly, _put, write.file, write.new, write.old)
    for _group, file, old, new in plan.owners:
        os.chown(file, *new)
        undo.callback(_quietly, os.chown, file, *old)


def _quietly(action: object, *arguments: object) -> None:
    """Undo all that can be undone. The first failure is the one to report."""
    with contextlib.suppress(OSError, PaddockError):
        action(*arguments)  # type: ignore[operator]


def _put(file: str, old: str, new: str) -> None:
    name = os.path.basename(file)
    for text in controls.spell(name, old, new):
        (cpusets.write if name.startswith("cpuset.") else kernel.write)(file, text)


def _write(hierarchy: Hierarchy, write: Write, force: bool) -> None:
    folder, name = os.path.split(write.file)
    if hierarchy.unified and not os.path.exists(write.file):
        enable(hierarchy.real(write.group), [name.partition(".")[0]])
    while True:
        try:
            return _put(write.file, write.old, write.new)
        except kernel.Rejected as error:
            if error.errno == errno.ENOENT and name.startswith("cpuset.") and not os.path.isdir(folder):
                return None  # A task's group, which has ended since the plan was made.
            # v2 kills processes until a lower limit fits. v1 only refuses.
            squeezed = force and error.errno == errno.EBUSY and name.endswith("limit_in_bytes")
            if not (squeezed and members.kill_largest(folder)):
                reason = f"this kernel has no {name}." if error.errno == errno.ENOENT else error
                raise PaddockError(f"{write.group}: {write.setting}: {reason}") from error
