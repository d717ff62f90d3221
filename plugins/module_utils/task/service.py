"""Keeping the broker on a host for as long as the host has groups."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import subprocess
from collections.abc import Callable, Iterator

from .. import agent, bundle, command, files, kernel, storage, systemd
from ..cgroup import paths, record, services
from ..cgroup.record import Record
from ..errors import PaddockError
from ..files import File
from ..outcome import Outcome

# Locked by the running broker, and holds FORMAT, its pid and its bundle's version.
FORMAT = 1
RUNNING = f"{storage.RUNTIME}/broker.pid"
AGENT = agent.Agent(
    "cpuset",
    "Paddock's cpuset reconciler and task broker",
    "cpuset serve",
    # At boot, reservations are in force before any ordinary service starts.
    unit=(
        *("DefaultDependencies=no", f"After=sysinit.target slices.target {services.RESTORE}"),
        *("Before=basic.target shutdown.target", "Conflicts=shutdown.target"),
    ),
    service=("OOMScoreAdjust=-900", "LimitNOFILE=16384"),
)


def converge(version: str, outcome: Outcome) -> None:
    """Call it without the host lock, which the broker takes as it starts."""
    with contextlib.nullcontext() if outcome.check else storage.lock("broker"):
        if systemd.running():
            return agent.converge(AGENT, version, outcome)
        bundle.claim(AGENT.name, version, outcome)
        if (running := _detached()) is None or running[1] != version:
            outcome.change("broker", "outdated" if running else "stopped", "started")
            if not outcome.check:
                _stop_detached()
                _start_detached()
    return None


def _detached() -> tuple[int, str] | None:
    with contextlib.suppress(FileNotFoundError), open(RUNNING) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            pid, _space, version = (kernel.read(RUNNING) or "").removeprefix(f"{FORMAT} ").partition(" ")
            return (int(pid), version) if pid else None
    return None


def _start_detached() -> None:
    """Without systemd, the broker is a process in a session of its own. It closes its output once it is ready."""
    environment = {"PATH": command.SYSTEM_PATH, "PADDOCK_BUNDLE": bundle.installed() or ""}
    argv = ["setsid", "--fork", bundle.COMMAND, "cpuset", "serve", "--detached"]
    done = subprocess.run(argv, env=environment, cwd="/", input="", capture_output=True, text=True, check=False)
    if not _detached():
        raise PaddockError(f"The broker did not start: {done.stderr.strip()}")


def _stop_detached() -> None:
    if running := _detached():
        with open(os.pidfd_open(running[0]), "rb", buffering=0) as handle:
            signal.pidfd_send_signal(handle.fileno(), signal.SIGTERM)
            select.select([handle], [], [], 60)


def _remove(outcome: Outcome) -> None:
    if not systemd.running() and _detached():
        outcome.change("broker", "running", "stopped")
        if not outcome.check:
            _stop_detached()
    agent.remove(AGENT, outcome)
    if not outcome.check:
        holders = f"{storage.RUNTIME}/holders"
        links = [entry.path for entry in os.scandir(holders)] if os.path.isdir(holders) else []
        for path in (RUNNING, f"{storage.RUNTIME}/broker.sock", *links):
            storage.remove(path)
        files.remove_empty_folders(holders, f"{storage.RUNTIME}/tasks")


def _reconcile(outcome: Outcome) -> bool:
    """In a process of its own, so that Ansible need not send the reconciler with every call."""
    done = command.run([bundle.COMMAND, "cpuset", "reconcile"], check=False, timeout=600)
    if done.returncode:
        outcome.warnings.append(f"New groups may not follow the shared pool yet. {done.stderr.strip()}")
    return not done.returncode


@contextlib.contextmanager
def alongside(version: str, outcome: Outcome) -> Iterator[Callable[[Record], list[File]]]:
    """Wrap a converge of groups. What it yields adds the broker's unit to that converge's one reload."""
    wanted: list[bool] = []

    def units(new: Record) -> list[File]:
        for parent in record.pools():
            for path in (path for path in new.groups if paths.within(path, f"{parent}/reserved")):
                raise PaddockError(f"{path}: cpusets keep {parent}/reserved for reservations. Choose another name.")
        wanted.append(bool(new.groups))
        own = agent.units(AGENT, version) if systemd.running() and not outcome.check else []
        if not new.groups:
            return [File(file.path) for file in reversed(own)]
        if files.stale(own):
            storage.write(AGENT.restart_owed, b"")
        return own

    try:
        record.pools()
    except storage.Damaged:
        # The role that rebuilds the file comes after this one, which must not stand in its way.
        if not outcome.check and not _reconcile(outcome):
            storage.remove(record.POOLS)
    yield units
    if not any(wanted):
        return _remove(outcome)
    if outcome.changed and not outcome.check and record.pools():
        _reconcile(outcome)
    return converge(version, outcome)
