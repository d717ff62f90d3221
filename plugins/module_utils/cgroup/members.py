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

# Well below the usual limit of 1,024 descriptors.
BATCH = 256
# An owner can nest groups past the kernel's 4,096 bytes. This leaves room for a control file's name.
MAX_PATH = 4000
# The group of the idle process that keeps a scope for tasks alive on v2. It counts as nobody's process.
KEEPER = "keeper"


def _is_keeper(folder: str) -> bool:
    return folder.endswith(f".scope/{KEEPER}") and folder.split("/")[-2].startswith("paddock-tasks-")


def subtree(folder: str) -> Iterator[str]:
    """The folder and those below it, parents first. Nothing if it is gone."""
    pending = [folder]
    while pending:
        current = pending.pop()
        with contextlib.suppress(FileNotFoundError):
            # A folder has two links, and one more for each child. Listing its files would cost far more.
            if os.stat(current).st_nlink > 2:
                pending += [
                    entry.path
                    for entry in os.scandir(current)
                    if entry.is_dir() and len(os.fsencode(entry.path)) <= MAX_PATH
                ]
            yield current


def pids(*folders: str) -> set[int]:
    """The processes in these groups and below them."""
    return {
        int(pid)
        for top in folders
        for folder in subtree(top)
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


def kill(folders: Sequence[str], timeout: float = 30) -> None:
    """SIGKILL all that is in a group, given its folder in each hierarchy, and wait until it is empty."""
    deadline, pause = time.monotonic() + timeout, 0.0005
    while left := pids(*folders):
        if os.access(f"{folders[0]}/cgroup.kill", os.W_OK):
            kernel.write(f"{folders[0]}/cgroup.kill", 1)
        else:
            with _frozen(folders):
                send(folders, signal.SIGKILL)
        if time.monotonic() > deadline:
            raise PaddockError(f"{len(left)} processes in {folders[0]} outlived SIGKILL by {timeout:g} s.")
        time.sleep(pause)
        pause = min(pause * 2, 0.05)


@contextlib.contextmanager
def _frozen(folders: Sequence[str]) -> Iterator[None]:
    """Keep a v1 group from forking while it is signalled. Its processes die when they thaw."""
    states = [file for folder in folders if os.access(file := f"{folder}/freezer.state", os.W_OK)]
    for state in states:
        kernel.write(state, "FROZEN")
    try:
        yield
    finally:
        for folder in (each for state in states for each in subtree(os.path.dirname(state))):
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


def remove(folders: Iterable[str]) -> None:
    """Remove empty groups, children first. The kernel may need a moment to let go of one."""
    for folder in (each for top in folders for each in reversed(list(subtree(top)))):
        if _is_keeper(folder):
            _dismiss(folder)
        for attempt in range(11):
            try:
                os.rmdir(folder)
                break
            except FileNotFoundError:
                break
            except OSError as error:
                if error.errno != errno.EBUSY or attempt == 10:
                    raise PaddockError(f"Cannot remove {folder}: {error.strerror}.") from error
                time.sleep(0.001 * 2**attempt)
