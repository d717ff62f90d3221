"""The loops of paddock-cpuset.service: answering owners, sweeping after dead runners, and reconciling."""

from __future__ import annotations

import collections
import errno
import fcntl
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable

from ..plugins.module_utils import storage, topology
from ..plugins.module_utils.cpuset import ledger, reservations, v2
from ..plugins.module_utils.errors import PaddockError
from ..plugins.module_utils.task import broker, client, leases, service
from . import daemon
from .output import printable

TICK = 0.5
FULL_PASS = 10
MAX_CONNECTIONS = 512


def reconcile() -> list[str]:
    outcome = reservations.reconcile()
    subjects = dict.fromkeys(change["after_header"] for change in outcome.diff)
    return [*(f"Mended {subject}" for subject in subjects), *outcome.warnings]


class _Reconciler:
    """Makes a full pass now and then, and at once when a cheap look shows a reason."""

    def __init__(self) -> None:
        self.due, self.seen = 0.0, object()
        self.said: list[str] = []

    def __call__(self) -> list[str]:
        try:
            held = ledger.load_runtime()
        except storage.Damaged:
            held, self.due = {}, 0
        seen = (
            topology.online_cpus(),
            {each.holder for each in held.values() if each.holder and not leases.alive(each.holder)},
        )
        if seen != self.seen or v2.widened() or time.monotonic() >= self.due:
            self.due, self.seen = time.monotonic() + FULL_PASS, seen
            self.said = reconcile() if os.path.exists(ledger.DECLARED) else []
        return self.said


def _log(work: Callable[[], Iterable[str]], before: Iterable[str] = ()) -> list[str]:
    """Print what `work` says, unless it said the same the last time."""
    try:
        lines = list(work())
    except (PaddockError, OSError) as error:
        lines = [str(error)]
    for line in lines:
        if line not in before:
            print(printable(line), flush=True)
    return lines


def _repeat(work: Callable[[], Iterable[str]], said: list[str]) -> None:
    try:
        while True:
            time.sleep(TICK)
            said = _log(work, said)
    except Exception:
        # A broker that has lost a loop must not look healthy. systemd starts a new one.
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def _claim_host() -> None:
    """Be the only broker, for as long as this process lives."""
    storage.make_folders(leases.FOLDER)
    descriptor = os.open(service.RUNNING, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise PaddockError("Another broker runs on this host.") from None
    os.ftruncate(descriptor, 0)
    os.write(descriptor, f"{service.FORMAT} {os.getpid()} {os.environ.get('PADDOCK_BUNDLE', '')}".encode())


def _accept(listener: socket.socket, busy: dict[int, set[threading.Thread]]) -> None:
    channel, _address = listener.accept()
    caller = broker.caller_of(channel)
    try:
        refusal = broker.refusal(caller)
    except PaddockError as error:
        refusal = str(error)
    if not refusal:
        busy[caller.uid] = {thread for thread in busy[caller.uid] if thread.is_alive()}
        if len(busy[caller.uid]) >= MAX_CONNECTIONS:
            refusal = f"You have {MAX_CONNECTIONS} requests open, which is the limit."
    if refusal:
        channel.setblocking(False)
        broker.reply(channel, {"error": refusal})
    else:
        # Not a daemon thread: a broker that is told to stop first answers the requests that it has taken.
        thread = threading.Thread(target=broker.serve, args=(channel, caller))
        busy[caller.uid].add(thread)
        thread.start()


def serve(detached: bool) -> None:
    _claim_host()
    storage.remove(client.SOCKET)
    busy: dict[int, set[threading.Thread]] = collections.defaultdict(set)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(client.SOCKET)
        os.chmod(client.SOCKET, 0o666)
        listener.listen(1024)
        # After this, new callers are refused and try again, and accept() fails once the queue is served.
        signal.signal(signal.SIGTERM, lambda *_: listener.shutdown(socket.SHUT_RD))
        for work in (broker.sweep, _Reconciler()):
            threading.Thread(target=_repeat, args=(work, _log(work)), daemon=True).start()
        daemon.notify("READY=1")
        for stream in (1, 2) if detached else ():
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        while True:
            try:
                _accept(listener, busy)
            except OSError as error:
                if error.errno == errno.EINVAL:
                    return
                raise
