"""HTCondor as a backend: submissions go through htcondor2, and results come from the jobs' event log."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import select
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import values
from ..errors import PaddockError
from ..htcondor import bindings
from . import gate, launcher, native, template
from .backend import Submission, Unreachable
from .job import Job, JobResult

IN_MODIFY = 2
STATES = {1: "queued", 5: "held", 2: "running", 6: "running", 7: "running"}
# Hold codes: asked for by a user, and submitted on hold. Any other hold ends the job.
ASKED_FOR = (1, 15)
HOLD_CAUSES = {34: "memory", 46: "walltime", 47: "walltime", **dict.fromkeys((6, 7, 8, 13, 14), "not_started")}
SCHEDD_DOWN = re.compile(r"(failed|unable) to (connect|locate|fetch ads)|find address|performing action", re.IGNORECASE)


def _words(words: Sequence[str]) -> str:
    """A submit file's list of arguments or variables. The launcher's words hold no single quote."""
    return '"' + " ".join(f"'{word}'" for word in words).replace('"', '""').replace("$", "$(DOLLAR)") + '"'


def _path(path: str, name: str) -> str:
    if re.search(r'[\x00-\x1f"]|\$\$|[\s\\]$', path):
        raise values.invalid(name, path, "cannot be written in a submit file. Avoid quotes, $$ and line breaks.")
    return path.replace("$", "$(DOLLAR)")


def describe(job: Job, waits: bool, first_index: int | None) -> dict[str, str]:
    """The job as submit commands."""
    native.check(job, native.Dialect("htcondor"))
    gate.check(job.after)
    launch = launcher.for_htcondor(job)
    environment = _words([f"{name}={value}" for name, value in launch.environment.items()])
    index = "$INT(paddock_index)" if first_index else ""
    output, error = (
        _path(os.path.join(job.directory, path), name)
        .replace("{id}", "$(Cluster).$(Process)")
        .replace("{index}", index)
        for path, name in zip(job.logs, ("stdout", "stderr"))
    )
    commands = {
        "executable": launch.argv[0],
        "transfer_executable": "false",
        "arguments": _words(launch.argv[1:]),
        "paddock_index": first_index and f"$(Process) + {first_index}",
        "environment": f'{environment[:-1]} PADDOCK_INDEX={index}"' if index else environment,
        "initialdir": _path(job.directory, "directory"),
        "output": output,
        "error": error,
        "should_transfer_files": "IF_NEEDED",
        "batch_name": job.name,
        # condor_q shows this in place of the launcher.
        "description": job.name,
        "request_cpus": job.cores,
        "request_memory": job.mebibytes,
        "request_gpus": job.gpus,
        "allowed_execute_duration": job.seconds,
        "hold": job.hold,
        "periodic_remove": f"JobStatus == 5 && !member(HoldReasonCode, {{{', '.join(map(str, ASKED_FOR))}}})",
        "requirements": waits and gate.REQUIREMENT,
    }
    return {key: str(value) for key, value in commands.items() if value}


def _gate(cluster: int, after: Sequence[str]) -> dict[str, str]:
    script = launcher.encode(gate.script(cluster, after))
    return {
        "universe": "scheduler",
        "executable": "/bin/sh",
        "arguments": _words(["-c", launcher.DECODE, "paddock", *script]),
        "initialdir": "/",
        "getenv": "PATH, CONDOR_CONFIG",
        **dict.fromkeys(("batch_name", "description"), f"dependencies_of_{cluster}"),
    }


def _cpu_seconds(usage: str) -> float:
    """From text such as "Usr 0 00:01:02, Sys 0 00:00:03"."""
    clocks = re.findall(r"(\d+) (\d+):(\d+):(\d+)", usage)
    return float(sum(int(d) * 86400 + int(h) * 3600 + int(m) * 60 + int(s) for d, h, m, s in clocks))


def _among(attribute: str, numbers: Sequence[int]) -> str:
    """The schedd finds a job without a search if both parts of its id are given with ==."""
    low, high = min(numbers), max(numbers)
    return f"{attribute} == {low}" if low == high else f"{attribute} >= {low} && {attribute} <= {high}"


class Queue:
    engine = "htcondor"
    has_arrays = True

    def __init__(self) -> None:
        # The bindings are not safe for threads.
        self._lock = threading.Lock()
        self._started: dict[str, int] = {}
        with self._calling("reach the schedd") as htcondor:
            htcondor.Schedd()
        folder = os.path.expanduser(f"~/{launcher.FOLDER}/htcondor")
        os.makedirs(folder, mode=0o700, exist_ok=True)
        for entry in os.scandir(folder):
            with contextlib.suppress(FileNotFoundError):
                if entry.stat().st_mtime < time.time() - launcher.KEEP_DAYS * 86400:
                    os.unlink(entry)
        descriptor, self._log = tempfile.mkstemp(".log", dir=folder)
        os.close(descriptor)
        with self._calling("read the event log") as htcondor:
            self._events = htcondor.JobEventLog(self._log)
        # The bindings can wait too, but then nothing else could call them.
        libc = ctypes.CDLL(None)
        self._writes = libc.inotify_init1(os.O_CLOEXEC)
        if self._writes < 0 or libc.inotify_add_watch(self._writes, os.fsencode(self._log), IN_MODIFY) < 0:
            raise PaddockError(f"Cannot watch {self._log}. Raise the limits under fs.inotify.")

    @contextlib.contextmanager
    def _calling(self, purpose: str) -> Iterator[Any]:
        try:
            with self._lock, bindings.calling(purpose) as (htcondor, _):
                yield htcondor
        except PaddockError as error:
            if SCHEDD_DOWN.search(str(error)):
                raise Unreachable(f"{error} Check that the schedd runs.") from error
            raise

    def prepare(self, job: Job, after: Sequence[str], indices: range | None) -> Submission:
        commands = {**describe(job, bool(after), indices[0] if indices else None), "log": _path(self._log, "home")}
        return functools.partial(self._submit, commands, after, len(indices) if indices else 1)

    def _submit(self, commands: dict[str, str], after: Sequence[str], count: int) -> list[str]:
        with self._calling("submit the job") as htcondor:
            schedd = htcondor.Schedd()
            cluster = schedd.submit(htcondor.Submit(commands), count=count).cluster()
            if after:
                try:
                    schedd.submit(htcondor.Submit(_gate(cluster, after)), count=1)
                except Exception:
                    # The job cannot start without its gate, so it is harmless if this fails too.
                    schedd.act(htcondor.JobAction.Remove, f"ClusterId == {cluster}")
                    raise
        return [f"{cluster}.{number}" for number in range(count)]

    def wait(self) -> JobResult | None:
        while True:
            with self._calling("read the event log"):
                event = next(self._events.events(0), None)
                fields = event and {key: event[key] for key in event}
            if event is None:
                if not select.select([self._writes], [], [], 1)[0]:
                    return None
                os.read(self._writes, 4096)
            elif result := self._read(f"{event.cluster}.{event.proc}", event.type.name, event.timestamp, fields or {}):
                return result

    def _read(self, job_id: str, kind: str, when: int, event: Mapping[str, Any]) -> JobResult | None:
        if kind == "EXECUTE":
            self._started[job_id] = when
        held = kind == "JOB_HELD" and event.get("HoldReasonCode") not in ASKED_FOR
        if not held and kind not in ("JOB_TERMINATED", "JOB_ABORTED"):
            return None
        wall = float(when - self._started.pop(job_id)) if job_id in self._started else None
        if kind == "JOB_TERMINATED":
            number = event.get("TerminatedBySignal")
            code, name = (None, template.signal_name(number)) if number else (event["ReturnValue"], None)
            cpu = _cpu_seconds(event.get("RunRemoteUsage", ""))
            return JobResult(job_id, code, name, wall_seconds=wall, cpu_seconds=cpu)
        reason = event.get("HoldReason") or event.get("Reason", "")
        if gate.FAILED in reason:
            return JobResult(job_id, cause="dependency")
        if held:
            # Otherwise periodic_remove does it.
            with contextlib.suppress(PaddockError):
                self.control("cancel", [job_id])
        cause = HOLD_CAUSES.get(event.get("HoldReasonCode", 0), "aborted")
        return JobResult(job_id, cause=cause, detail=reason, wall_seconds=wall)

    def states(self, job_ids: Sequence[str]) -> Iterator[str]:
        if job_ids:
            clusters, tasks = zip(*(map(int, job_id.split(".")) for job_id in job_ids))
            constraint = f"{_among('ClusterId', clusters)} && {_among('ProcId', tasks)}"
            with self._calling("query the schedd") as htcondor:
                ads = htcondor.Schedd().query(constraint, ["ClusterId", "ProcId", "JobStatus"])
                found = {f"{ad['ClusterId']}.{ad['ProcId']}": ad["JobStatus"] for ad in ads}
            yield from (STATES.get(found.get(job_id, 0), "gone") for job_id in job_ids)

    def recover(self, job_id: str) -> JobResult | None:
        return None

    def control(self, action: str, job_ids: Sequence[str]) -> Sequence[str]:
        known = [job_id for job_id, state in zip(job_ids, self.states(job_ids)) if state != "gone"]
        if not known:
            return []
        with self._calling(f"{action} jobs") as htcondor:
            verb = getattr(htcondor.JobAction, "Remove" if action == "cancel" else action.title())
            totals = htcondor.Schedd().act(verb, known)
            if totals["TotalPermissionDenied"]:
                raise PaddockError(f"The schedd does not let this user {action} jobs.")
            return known if totals["TotalSuccess"] or totals["TotalAlreadyDone"] else []

    def close(self, idle: bool) -> None:
        os.close(self._writes)
        with self._calling("close the event log"):
            self._events.close()
        if idle:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._log)
