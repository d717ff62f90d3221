"""This host's HTCondor daemons: finding them, asking them, and making them read their configuration."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from .. import command, kernel, storage
from ..errors import PaddockError
from . import bindings, classads, knobs, parser
from .bindings import Ad
from .parser import Setting

SERVICE = "condor.service"
# Exists from the first write until the daemons show the change, so a run that was killed between them is finished.
RECONFIG_OWED = f"{storage.RUNTIME}/htcondor-reconfig-owed"
PATIENCE = 180
DRAIN_ATTEMPTS = 4
T = TypeVar("T")


class Process(NamedTuple):
    pid: int
    name: str
    parent: int
    started: int

    @property
    def outdated(self) -> bool:
        """Whether a package has replaced the program that it runs."""
        with contextlib.suppress(OSError):
            return os.readlink(f"/proc/{self.pid}/exe").endswith(" (deleted)")
        return False


class Running(NamedTuple):
    """The system's master, its children by subsystem, and the number of starters, which is that of jobs."""

    master: Process | None
    children: Mapping[str, Process]
    starters: int


def _processes() -> list[Process]:
    # Jobs can be whole HTCondor pools, and users can run their own. Only the system's daemons count.
    try:
        owners = {0, pwd.getpwnam("condor").pw_uid}
    except KeyError:
        owners = {0}
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            with open(f"/proc/{pid}/stat", "rb") as file:
                head, _, tail = file.read().rpartition(b") ")
            name, fields = head.partition(b" (")[2], tail.split()
            if name.startswith(b"condor_") and fields[0] != b"Z":
                real_user = (kernel.read(f"/proc/{pid}/status") or "").partition("\nUid:")[2].split()[:1]
                if real_user and int(real_user[0]) in owners:
                    found.append(Process(int(pid), name[7:].decode().upper(), int(fields[1]), int(fields[19])))
    return sorted(found, key=lambda process: process.started)


def _in_our_namespace(process: Process) -> bool:
    """A container's master is not this host's."""
    status = kernel.read(f"/proc/{process.pid}/status") or ""
    return len(status.partition("\nNSpid:")[2].partition("\n")[0].split()) <= 1


def running() -> Running:
    processes = _processes()
    master = next((each for each in processes if each.name == "MASTER" and _in_our_namespace(each)), None)
    # The kernel keeps 15 characters of a name.
    full = {"NEGOTIAT": "NEGOTIATOR", "COLLECTO": "COLLECTOR"}
    children = {full.get(each.name, each.name): each for each in processes if master and each.parent == master.pid}
    startd = children.get("STARTD")
    starters = [each for each in processes if startd and each.parent == startd.pid and each.name == "STARTER"]
    # At each start and reconfig, the startd runs one just to ask what it can do.
    probes = [each for each in starters if "-classad" in (kernel.read(f"/proc/{each.pid}/cmdline") or "-classad")]
    return Running(master, children, len(starters) - len(probes))


class Final(PaddockError):
    """A failure that waiting will not mend."""


def wait(probe: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """The first true answer. A daemon that is starting refuses questions, so errors count as not yet."""
    deadline, pause, last = time.monotonic() + timeout, 0.05, ""
    while True:
        try:
            if answer := probe():
                return answer
        except Final:
            raise
        except PaddockError as error:
            last = f" {error}"
        if time.monotonic() > deadline:
            raise PaddockError(f"Waited {timeout:g} s for {what}. See HTCondor's logs (condor_config_val LOG).{last}")
        time.sleep(pause)
        pause = min(pause * 1.5, 1)


def address(subsystem: str = "STARTD") -> str:
    """A local daemon's address, which works where its name does not resolve. It changes when the daemon restarts."""
    path = command.run(["condor_config_val", f"{subsystem}_ADDRESS_FILE"]).stdout.strip()
    found = (kernel.read(path) or "").partition("\n")[0]
    if not found:
        raise PaddockError(f"No {subsystem.lower()} runs on this host: {path} is missing.")
    return found


def slots(projection: Sequence[str] = (), constraint: str = "true", at: str | None = None) -> list[Ad]:
    """Slot ads straight from the local startd, or from the one at an address."""
    return bindings.query("Startd", projection, constraint, at or address())


def absence(constraint: str) -> str:
    """Why the pool sees no slot of which `constraint` is true. Empty if it sees one."""
    try:
        return "" if bindings.query("Startd", ["Name"], constraint) else "the collector does not have this node"
    except PaddockError:
        return "the node cannot ask the collector"


def current_drain() -> tuple[str, str] | None:
    """The id and the reason of the startd's drain."""
    for ad in slots(["DrainingRequestId", "DrainReason"], "Draining =?= true"):
        return str(ad.get("DrainingRequestId")), ad.get("DrainReason") or "no reason"
    return None


def drain(reason: str, check: str = "true") -> str | None:
    """Drain the startd and return the drain's id, or None if `check` is false of a slot.

    The bindings never say why they failed. The slot that failed the check may be gone by now, and a startd that
    took more than their 20 s to answer may have obeyed all the same.
    """
    at, attempts = address(), 0
    while True:
        try:
            return bindings.drain(at, reason, check)
        except PaddockError:
            attempts += 1
            if (found := current_drain()) and found[1] == reason:
                return found[0]
            if slots(["Name"], f"!({check})", at):
                return None
            if attempts == DRAIN_ATTEMPTS:
                raise
            time.sleep(attempts / 2)


def update_machine_ad(
    attributes: Mapping[str, object], at: str | None = None, env: Mapping[str, str] | None = None
) -> None:
    """Merge typed values into every slot's ad until the startd restarts. It needs WRITE."""
    lines = "".join(f"{name} = {value}\n" for name, value in knobs.attributes(attributes).items())
    command.run(["condor_update_machine_ad", "-name", at or address()], stdin=lines, env=env, timeout=30)


def live(subsystem: str, knob: str) -> Setting:
    """A knob as a running daemon has it, unexpanded."""
    argv = ["condor_config_val", "-address", address(subsystem), "-verbose", knob]
    done = command.run(argv, check=False, timeout=60)
    if done.returncode and "Not defined" in done.stderr:
        return Setting(knob, "", "", parser.DEFAULT)
    source = re.search(r"(?m)^ # at: ([^,\n]*)", done.stdout)
    raw = re.search(r"(?ms)^ # raw:[\s#]*\S+ =(.*?)(?=^ # \w+:|\Z)", done.stdout)
    if done.returncode or not (source and raw):
        raise PaddockError(f"The {subsystem.lower()} does not answer: {' '.join(done.stderr.split())}")
    return Setting(knob, " ".join(re.sub(r"(?m)^ #", "", raw[1]).split()), "", source[1])


class Logs:
    """Watches the daemons' logs, from now on, for the line with which one gives up."""

    def __init__(self, view: parser.View) -> None:
        paths = {name: view.value(f"{name}_LOG") for name in view.daemons}
        self._starts = {path: (name, _size(path)) for name, path in paths.items() if path}

    def check(self) -> None:
        for path, (name, start) in self._starts.items():
            with contextlib.suppress(OSError), open(path, errors="replace") as log:
                log.seek(start if start <= _size(path) else 0)
                if fatal := re.search(r'ERROR "(.*?)" at line', log.read(), re.DOTALL):
                    raise Final(f"HTCondor's {name.lower()} exited: {' '.join(fatal[1].split())} (see {path}).")


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def withdraw(gone: Mapping[str, str]) -> None:
    """Take slots, by name and address, out of the collector. If it does not answer, their ads expire there.

    HTCondor 25 can leave them behind at a restart, and the negotiator then matches jobs to them again and again.
    """
    ads = [
        f'MyType = "Query"\nTargetType = "Machine"\nName = {name}\nMyAddress = {address}\n'
        f"Requirements = TARGET.Name == {name}\n"
        for name, address in (map(classads.quote, slot) for slot in gone.items())
    ]
    if ads:
        with contextlib.suppress(PaddockError):
            command.run(["condor_advertise", "-multiple", "INVALIDATE_STARTD_ADS"], stdin="\n".join(ads), timeout=20)


def turn_on(subsystem: str) -> None:
    command.run(["condor_on", "-addr", address("MASTER"), "-daemon", subsystem.lower()])


def reconfig(daemon: Process) -> None:
    """A master passes it on. A signal needs no authorization, which a change may be about to mend."""
    os.kill(daemon.pid, signal.SIGHUP)
