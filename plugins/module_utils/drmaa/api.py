"""What `import paddock` offers for submitting jobs."""

from __future__ import annotations

import atexit
import dataclasses
import os
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import values
from ..errors import PaddockError
from . import job as description
from . import library, native, record
from .backend import Backend
from .future import JobFuture
from .job import Job, JobFailed, JobResult
from .tracker import Tracker

__all__ = ["Executor", "Job", "JobFailed", "JobResult"]


def _connect(engine: str | None, overrides: dict[str, str | None]) -> Backend:
    site = {**record.load(), **{key: value for key, value in overrides.items() if value}}
    named_library = os.environ.get(library.VARIABLE)
    if not engine and named_library in (None, "", site.get("environment", {}).get(library.VARIABLE)):
        engine = site.get("engine")
    variables = {} if engine == "htcondor" else record.variables(site, engine)
    has_library = named_library or library.VARIABLE in variables
    if engine == "htcondor" or (not engine and not has_library and shutil.which("condor_submit")):
        from .condor import Queue

        return Queue()
    from .session import Session

    try:
        return Session(site, engine, variables)
    except PaddockError as error:
        if engine or has_library:
            raise
        raise PaddockError(f"No engine was found. For HTCondor, put condor_submit on the PATH. {error}") from error


def _job(job: Job | Sequence[Any], fields: dict[str, Any]) -> Job:
    if not isinstance(job, Job):
        return description.parse(fields, "job", command=job)
    changes: dict[str, Any] = values.options(fields, "job", description.KEYS)
    return dataclasses.replace(job, **changes) if changes else job


class Executor:
    """Submits jobs and gives futures for them, in the manner of concurrent.futures. See docs/submit.md."""

    def __init__(
        self,
        engine: str | None = None,
        *,
        max_jobs: int | None = None,
        check_interval: str = "5m",
        patience: str = "10m",
        parallel_environment: str | None = None,
        gpu_resource: str | None = None,
    ) -> None:
        cap = values.integer(max_jobs or 0, "max_jobs")
        interval, waiting = values.duration(check_interval, "check_interval"), values.duration(patience, "patience")
        if interval < 1:
            raise values.invalid("check_interval", check_interval, "is too short. Use at least 1s.")
        native.Dialect.parse("gridengine", parallel_environment, gpu_resource)
        names = {"parallel_environment": parallel_environment, "gpu_resource": gpu_resource}
        backend = _connect(native.engine_name(engine) if engine else None, names)
        self.engine, self._tracker = backend.engine, Tracker(backend, cap, interval, waiting)
        atexit.register(self._at_exit)

    def submit(self, job: Job | Sequence[Any], /, **fields: Any) -> JobFuture:
        """Submit a Job, or a command with a Job's fields. It returns at once."""
        return self._tracker.add(_job(job, fields), [None])[0]

    def submit_array(self, job: Job | Sequence[Any], count: int, /, **fields: Any) -> list[JobFuture]:
        """Submit `count` tasks, which find 1 to `count` in PADDOCK_INDEX."""
        indices = range(1, values.integer(count, "count", 1, description.MAX_ARRAY) + 1)
        return self._tracker.add(_job(job, fields), indices)

    def map(self, jobs: Iterable[Job | Sequence[Any]], /, **fields: Any) -> Iterator[JobResult]:
        """Submit all the jobs now, and yield their results in the same order."""
        return (future.result() for future in [self.submit(job, **fields) for job in jobs])

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        normal = error is None or (isinstance(error, SystemExit) and not error.code)
        self.shutdown(cancel_futures=not normal)

    def _at_exit(self) -> None:
        # At a prompt, last_value stays set after any typing error.
        self.shutdown(cancel_futures=hasattr(sys, "last_value") and not hasattr(sys, "ps1"))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more jobs. Cancel those that are left if asked to, or if the wait is interrupted."""
        left = self._tracker.close()
        if cancel_futures:
            try:
                self._tracker.remove(left, "cancelled")
            except PaddockError:
                self._stop()
                raise
        if not wait:
            threading.Thread(target=self.shutdown, daemon=True).start()
            return
        try:
            self._tracker.wait_until_ended()
        except BaseException:
            self.shutdown(cancel_futures=True)
            raise
        self._stop()

    def detach(self) -> None:
        """Hand every job to the engine and close. The jobs go on, and their futures end as `detached`."""
        self._tracker.close()
        self._tracker.wait_until_submitted()
        self._stop()

    def _stop(self) -> None:
        self._tracker.stop()
        atexit.unregister(self._at_exit)
