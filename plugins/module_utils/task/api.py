"""Running a command in a fresh group: paddock.run() and paddock.start()."""

from __future__ import annotations

import contextlib
import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import kernel, values
from ..cgroup import members
from ..errors import PaddockError
from . import group, routes

POPEN = (
    *("stdin", "stdout", "stderr", "text", "encoding", "errors", "bufsize", "pass_fds", "close_fds"),
    *("cwd", "env", "umask", "start_new_session", "preexec_fn"),
)
GRACE = "10s"
SAMPLE = 0.25


class Report(NamedTuple):
    """How a task ended. After a signal, `exit_code` is 128 plus its number, as in a shell."""

    exit_code: int
    oom_killed: bool
    peak_memory_bytes: int
    cpu_seconds: float
    wall_seconds: float
    signal: int | None
    timed_out: bool
    cpus: str | None
    group: str

    def as_dict(self) -> dict[str, Any]:
        """What `paddock run --report` writes."""
        return {"format": 1, **self._asdict()}


class CannotExecute(PaddockError):
    """The command could not be started. `status` is what a shell exits with then."""

    def __init__(self, error: OSError) -> None:
        super().__init__(f"Cannot run {error.filename}: {error.strerror}.")
        self.status = 127 if isinstance(error, FileNotFoundError) else 126


def _seconds(value: object, name: str) -> float:
    """In Python, a bare number is seconds, and a timedelta will do."""
    value = getattr(value, "total_seconds", lambda: value)()
    return values.duration(f"{value:f}s" if type(value) in (int, float) else value, name)


class Task:
    """What start() returns. `stdin`, `stdout` and `stderr` are its pipes, if it was given any."""

    def __init__(
        self, command: Sequence[Any], *, timeout: object = None, grace: object = GRACE, **options: Any
    ) -> None:
        if isinstance(command, (str, bytes)) or not command:
            raise values.invalid("command", command, "is not a list of words. Write it like ['sh', '-c', 'make all'].")
        popen = {key: options.pop(key) for key in POPEN if key in options}
        if type(options.get("memory")) is int:
            options["memory"] = f"{options['memory']}B"
        self._timeout = None if values.is_empty(timeout) else _seconds(timeout, "timeout") or None
        self._grace = _seconds(grace, "grace")
        self._ended, self._lock = threading.Event(), threading.Lock()
        self._result: Report | BaseException | None = None
        self._timed_out, self._peak = False, 0
        # When all is to be killed. It is set once the task has been asked to stop.
        self._last_moment: float | None = None
        self._route = routes.open_group(options)
        self._folders = group.folders(self._route.lease.real)
        self._began = time.monotonic()
        try:
            self._process = self._spawn(command, popen)
            self._handle: int | None = os.pidfd_open(self._process.pid)
        except BaseException:
            self._route.destroy()
            raise
        self.pid, self.group = self._process.pid, self._route.lease.real
        self.stdin, self.stdout, self.stderr = self._process.stdin, self._process.stdout, self._process.stderr

    def _spawn(self, command: Sequence[Any], popen: dict[str, Any]) -> subprocess.Popen[Any]:
        then: Callable[[], object] | None = popen.pop("preexec_fn", None)

        def enter() -> None:
            self._route.enter()
            if then:
                then()

        try:
            return subprocess.Popen(command, preexec_fn=enter, **popen)
        except subprocess.SubprocessError as error:
            raise PaddockError(f"The command could not enter {self._route.lease.real}, and did not run.") from error
        except OSError as error:
            raise CannotExecute(error) if error.filename else error from None

    def poll(self) -> Report | None:
        """The report, or None until the task has ended and its group is gone."""
        if isinstance(self._result, BaseException):
            raise self._result
        return self._result

    def wait(self, timeout: object = None) -> Report:
        """The report. After `timeout` it raises TimeoutError, and the task goes on."""
        # What is left until a deadline may be negative.
        timeout = max(timeout, 0) if isinstance(timeout, (int, float)) else timeout
        self._ended.wait(None if timeout is None else _seconds(timeout, "timeout"))
        if report := self.poll():
            return report
        raise TimeoutError("The task still runs.")

    def send_signal(self, number: int) -> None:
        """Signal the command's first process, if it still runs."""
        with self._lock, contextlib.suppress(ProcessLookupError, PermissionError):
            if self._handle is not None:
                signal.pidfd_send_signal(self._handle, number)

    def terminate(self, grace: object = None) -> Report:
        """SIGTERM every process, SIGKILL what is left after `grace`, and return the report."""
        self._stop(self._grace if grace is None else _seconds(grace, "grace"))
        return self.wait()

    def __enter__(self) -> Task:
        return self

    def __exit__(self, *error: object) -> None:
        self.terminate()

    def _stop(self, grace: float) -> None:
        self._last_moment = min(time.monotonic() + grace, self._last_moment or math.inf)
        for number in (signal.SIGTERM, signal.SIGCONT):
            members.send(self._folders, number)

    def _watch(self) -> None:
        """Return when the first process has ended or, after a request to stop, when all have or the grace is over."""
        exited = select.poll()
        exited.register(self._handle or 0, select.POLLIN)
        deadline = self._began + (self._timeout or math.inf)
        while (left := (self._last_moment or deadline) - time.monotonic()) > 0 or not self._last_moment:
            if left <= 0:
                self._timed_out = True
                self._stop(self._grace)
            elif not exited.poll(min(left, SAMPLE) * 1000):
                # Kernels before 5.19 keep no peak on v2.
                self._peak = max(self._peak, int(kernel.read(f"{self._folders[0]}/memory.current") or 0))
            elif self._last_moment and members.pids(*self._folders):
                # A shell dies of SIGTERM at once. Its children still get the rest of the grace.
                time.sleep(0.02)
            else:
                return

    def _supervise(self) -> None:
        try:
            try:
                self._watch()
            finally:
                self._result = self._finish()
        except BaseException as error:
            self._result = error
        self._ended.set()

    def _finish(self) -> Report:
        self.send_signal(signal.SIGKILL)
        wall, lease = time.monotonic() - self._began, self._route.lease
        try:
            counted = self._route.destroy()
        finally:
            with self._lock:
                if self._handle is not None:
                    os.close(self._handle)
                self._handle = None
        status, peak = self._process.wait(), counted["peak_memory_bytes"] or self._peak
        if counted["oom_kills"]:
            limit = values.format_size(counted["limit"]) if counted["limit"] else "none (the host ran out)"
            with contextlib.suppress(OSError, ValueError):
                print(f"paddock run: OOM kill: memory limit {limit}, peak {values.format_size(peak)}", file=sys.stderr)
        return Report(
            exit_code=128 - status if status < 0 else status,
            oom_killed=bool(counted["oom_kills"]),
            peak_memory_bytes=peak,
            cpu_seconds=counted["cpu_seconds"],
            wall_seconds=round(wall, 6),
            signal=-status if status < 0 else None,
            timed_out=self._timed_out,
            cpus=lease.cpus or None,
            group=lease.real,
        )


def start(command: Sequence[Any], **options: Any) -> Task:
    """Start a command in a fresh group, and return its handle. docs/run.md lists the options."""
    task = Task(command, **options)
    threading.Thread(target=task._supervise, name=f"paddock-{task.pid}", daemon=True).start()
    return task


def run(command: Sequence[Any], **options: Any) -> Report:
    """Like start(), but wait for the end. An exception meanwhile, such as KeyboardInterrupt, kills the task."""
    for stream in ("stdin", "stdout", "stderr"):
        if options.get(stream) == subprocess.PIPE:
            raise PaddockError(f"{stream}: nobody would serve a pipe while run() waits. Give a file, or use start().")
    task = Task(command, **options)
    task._supervise()
    return task.wait()
