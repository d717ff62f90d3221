"""The processes in a group: listing them, killing them, and removing the group."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import signal
import time
from collections.abc import Iterable, Iterator, Sequence

from .. import kernel
from ..errors import PaddockError
from . import walk

# Well below the usual limit of 1,024 descriptors.
BATCH = 256
# The group of the idle process that keeps a scope for tasks alive on v2. It counts as nobody's process.
KEEPER = "keeper"


def _is_keeper(folder: str) -> bool:
    return folder.endswith(f".scope/{KEEPER}") and folder.split("/")[-2].startswith("paddock-tasks-")


def pids(*folders: str) -> set[int]:
    """The processes in these groups and below them."""
    return {
        int(pid)
        for top in folders
        for folder in walk.everything(top)
        if not _is_keeper(folder)
        for pid in (kernel.read(f"{folder}/cgroup.procs") or "").split()
    }


def send(folders: Sequence[str], number: int, only: Iterable[int] | None = None, wait: float = 0) -> None:
    """Signal the groups' processes, or those of `only` among them. A reused pid is never hit."""
    targets = sorted(pids(*folders) if only is None else only)
    for start in range(0, len(targets), BATCH):
        with contextlib.ExitStack() as stack:
            handles = {}
            # A process of another pid namespace is listed as 0.
            for pid in filter(None, targets[start : start + BATCH]):
                with contextlib.suppress(ProcessLookupError):
                    handles[pid] = os.pidfd_open(pid)
                    stack.callback(os.close, handles[pid])
            for pid in pids(*folders) & handles.keys():
                # An owner cannot signal what sudo started, and must still reach the rest.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    signal.pidfd_send_signal(handles[pid], number)
                if wait:
                    ended = select.poll()
                    ended.register(handles[pid], select.POLLIN)
                    ended.poll(wait * 1000)


def _writable(file: str) -> bool:
    """Where the kernel has no such file, an owner can make a group of its name."""
    return os.path.isfile(file) and os.access(file, os.W_OK)


def strike(folders: Sequence[str]) -> bool:
    """SIGKILL all that is in a group, given its folder in each hierarchy. False if forks have kept ahead of that."""
    if _writable(f"{folders[0]}/cgroup.kill"):
        kernel.write(f"{folders[0]}/cgroup.kill", 1)
        return True
    struck: set[int] = set()
    with _frozen(folders):
        # A group may have no freezer, and freezing takes a moment.
        for _ in range(10):
            if not (fresh := pids(*folders) - struck):
                return True
            send(folders, signal.SIGKILL, fresh)
            struck |= fresh
    return False


def kill(folders: Sequence[str], timeout: float = 30) -> None:
    """Strike a group until it is empty."""
    deadline, pause = time.monotonic() + timeout, 0.0005
    while left := pids(*folders):
        strike(folders)
        if time.monotonic() > deadline:
            raise PaddockError(f"{len(left)} processes in {folders[0]} outlived SIGKILL by {timeout:g} s.")
        time.sleep(pause)
        pause = min(pause * 2, 0.05)


@contextlib.contextmanager
def _frozen(folders: Sequence[str]) -> Iterator[None]:
    """Keep a v1 group from forking while it is signalled. Its processes die when they thaw."""
    states = [file for folder in folders if _writable(file := f"{folder}/freezer.state")]
    for state in states:
        kernel.write(state, "FROZEN")
    try:
        yield
    finally:
        for folder in (each for state in states for each in walk.everything(os.path.dirname(state))):
            with contextlib.suppress(kernel.Rejected):
                kernel.write(f"{folder}/freezer.state", "THAWED")


def kill_largest(folder: str) -> bool:
    """Kill the process with the most resident memory. False if the group has none."""
    sizes = {pid: int((kernel.read(f"/proc/{pid}/statm") or "0 0").split()[1]) for pid in pids(folder) if pid}
    if sizes:
        send([folder], signal.SIGKILL, [max(sizes, key=sizes.__getitem__)], wait=10)
    return bool(sizes)


def _dismiss(keeper: str) -> None:
    for pid in map(int, (kernel.read(f"{keeper}/cgroup.procs") or "").split()):
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb", buffering=0) as handle:
            if str(pid) in (kernel.read(f"{keeper}/cgroup.procs") or "").split():
                signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
                select.select([handle], [], [], 10)


def _rmdir(path: str, top: str, above: int | None = None) -> None:
    """The kernel may need a moment to let go of a group."""
    for attempt in range(11):
        try:
            return os.rmdir(path, dir_fd=above)
        except FileNotFoundError:
            break
        except OSError as error:
            if error.errno != errno.EBUSY or attempt == 10:
                which = path if above is None else f"a group deep in {top}"
                raise PaddockError(f"Cannot remove {which}: {error.strerror}.") from error
            time.sleep(0.001 * 2**attempt)
    return None


def remove(folders: Iterable[str]) -> None:
    """Remove empty groups, children first."""
    for top in folders:
        cuts: list[walk.Cut] = []
        near = list(walk.subtree(top, cuts))
        for step in walk.beyond(cuts):
            if not step.entering:
                _rmdir(step.name, top, step.above)
        for folder in reversed(near):
            if _is_keeper(folder):
                _dismiss(folder)
            _rmdir(folder, top)
