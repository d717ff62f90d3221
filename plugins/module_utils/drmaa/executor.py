"""Futures for jobs on any backend.

Four threads share one lock: one submits, one collects results, one looks for jobs that vanished,
and one runs callbacks. A future ends only in _end(), and only once.
"""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import dataclasses
import itertools
import logging
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from .. import values
from ..errors import PaddockError
from . import job as description
from . import template
from .backend import Backend, Unreachable
from .future import JobFuture
from .job import Job, JobFailed, JobResult

LOG = logging.getLogger("paddock")
T = TypeVar("T")


class Scheduler:
    """The executor, less the choice of its backend."""

    def __init__(self, backend: Backend, max_jobs: int, check_seconds: float, patience_seconds: float) -> None:
        self.engine = backend.engine
        self._backend, self._max_jobs = backend, max_jobs
        self._check_seconds, self._patience_seconds = check_seconds, patience_seconds
        lock = threading.RLock()
        # Each kind of waiter has its own condition, so that a submission wakes no idle thread.
        self._changed, self._work, self._flying, self._idle = (threading.Condition(lock) for _ in range(4))
        self._open: dict[JobFuture, None] = {}
        self._backlog: deque[JobFuture] = deque()
        self._doomed: list[JobFuture] = []
        self._flight: dict[str, JobFuture] = {}
        self._early: dict[str, JobResult] = {}
        self._submitting = self._closing = False
        self._trying_since = 0.0
        self._stopped = threading.Event()
        self._callbacks: queue.SimpleQueue[tuple[Callable[[Any], object], JobFuture] | None] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=loop, name=f"paddock{loop.__name__}", daemon=True)
            for loop in (self._dispatch, self._collect, self._check, self._call_back)
        ]
        for thread in self._threads:
            thread.start()
        atexit.register(self._at_exit)

    def submit(self, job: Job | Sequence[Any], /, **fields: Any) -> JobFuture:
        """Submit a Job, or a command with a Job's fields. It returns at once."""
        return self._enqueue(job, fields, [None])[0]

    def submit_array(self, job: Job | Sequence[Any], count: int, /, **fields: Any) -> list[JobFuture]:
        """Submit `count` tasks, which find 1 to `count` in PADDOCK_INDEX."""
        return self._enqueue(job, fields, range(1, values.integer(count, "count", 1, description.MAX_ARRAY) + 1))

    def map(self, jobs: Iterable[Job | Sequence[Any]], /, **fields: Any) -> Iterator[JobResult]:
        """Submit all the jobs now, and yield their results in the same order."""
        return (future.result() for future in [self.submit(job, **fields) for job in jobs])

    def _enqueue(
        self, job: Job | Sequence[Any], fields: dict[str, Any], indices: Iterable[int | None]
    ) -> list[JobFuture]:
        if not isinstance(job, Job):
            job = description.parse(fields, "job", command=job)
        elif fields:
            job = dataclasses.replace(job, **values.options(fields, "job", description.KEYS))  # type: ignore[arg-type]
        self._backend.check(job)
        before = [each for each in job.after if not isinstance(each, str)]
        if any(each._executor is not self and not each.done() for each in before):
            raise PaddockError("after: that future belongs to another executor. Give its job_id() instead.")
        futures = [JobFuture(self, job, index) for index in indices]
        with self._changed:
            if self._closing:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._open.update(dict.fromkeys(futures))
            self._backlog += futures
            for each in before:
                if not each.outcome:
                    each._dependents += futures
            self._work.notify()
        return futures

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        normal = error is None or (isinstance(error, SystemExit) and not error.code)
        self.shutdown(cancel_futures=not normal)

    def _at_exit(self) -> None:
        # At a prompt, last_value stays set after any typing error.
        self.shutdown(cancel_futures=hasattr(sys, "last_value") and not hasattr(sys, "ps1"))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more jobs. Cancel those that are left if asked to, or if the wait is interrupted."""
        with self._changed:
            self._closing = True
        if cancel_futures:
            try:
                self._remove(list(self._open), "cancelled")
            except PaddockError:
                self._stop()
                raise
        if not wait:
            threading.Thread(target=self.shutdown, daemon=True).start()
            return
        try:
            with self._changed:
                self._idle.wait_for(lambda: not self._open)
        except BaseException:
            self.shutdown(cancel_futures=True)
            raise
        self._stop()

    def detach(self) -> None:
        """Hand every job to the engine and close. The jobs go on, and their futures end as `detached`."""
        with self._changed:
            self._closing = True
            self._changed.wait_for(lambda: not (self._backlog or self._doomed or self._submitting))
        self._stop()

    def _stop(self) -> None:
        with self._changed:
            first, idle = not self._stopped.is_set(), not self._open
            self._stopped.set()
            for future in list(self._open):
                self._end(future, JobResult(future._id, cause="detached"))
            for condition in (self._work, self._flying):
                condition.notify()
        self._callbacks.put(None)
        *workers, caller = self._threads
        for thread in workers:
            thread.join()
        if first:
            self._backend.close(idle)
        if caller is not threading.current_thread():
            caller.join()
        atexit.unregister(self._at_exit)

    def _end(self, future: JobFuture, result: JobResult) -> None:
        """Call it with the lock held."""
        if future.outcome:
            return
        future.outcome = result
        del self._open[future]
        if result.cause == "cancelled":
            concurrent.futures.Future.cancel(future)
            future.set_running_or_notify_cancel()
        elif result.ok:
            future.set_result(result)
        else:
            future.set_exception(JobFailed(result))
        if not result.ok and result.cause != "detached":
            self._doomed += future._dependents
        future._dependents = []
        self._work.notify()
        self._changed.notify_all()
        if not self._open:
            self._idle.notify_all()

    def _report(self, result: JobResult) -> None:
        """Take in the end of a job that the engine had."""
        with self._changed:
            future = self._flight.pop(str(result.id), None)
            if future is None:
                # A short job can end before its submission has returned.
                if self._submitting:
                    self._early[str(result.id)] = result
                return
            if result.exit_code is None and (cause := future._verdict or _hindered(future.job)):
                result = dataclasses.replace(result, signal=None, cause=cause, detail="")
            self._end(future, template.with_cause(result, future.job))
            self._work.notify()

    def _persist(self, request: Callable[[], T]) -> T:
        deadline = time.monotonic() + self._patience_seconds
        while True:
            try:
                return request()
            except Unreachable:
                if time.monotonic() > deadline or self._stopped.wait(1):
                    raise

    def _remove(self, futures: Sequence[JobFuture], cause: str) -> None:
        with self._changed:
            for future in futures:
                future._verdict = future._verdict or cause
                if not future._id and not future._sending:
                    self._end(future, JobResult(None, cause=cause))
            self._changed.wait_for(lambda: not any(future._sending for future in futures))
            # Later jobs go first, so that none of them starts in the place of an earlier one.
            live = {future._id: future for future in reversed(futures) if future._id and not future.outcome}
        try:
            removed = self._persist(lambda: self._backend.control("cancel", list(live))) if live else []
        except PaddockError as error:
            for future in live.values():
                future._verdict = None
            raise PaddockError(f"Cannot cancel {', '.join(list(live)[:20])}. {error}") from error
        with self._changed:
            for job_id in removed:
                self._end(live[job_id], JobResult(job_id, cause=cause))

    def _set_hold(self, future: JobFuture, hold: bool) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: not future._sending)
            if future.outcome:
                return False
            if not (job_id := future._id):
                future.job = dataclasses.replace(future.job, hold=hold)
                return True
        state = self._persist(future.state)
        if state not in ("queued", "held"):
            return False
        if state == "queued" and not hold:
            return True
        return bool(self._persist(lambda: self._backend.control("hold" if hold else "release", [job_id])))

    def _room(self) -> int:
        return self._max_jobs - len(self._flight) if self._max_jobs else sys.maxsize

    def _take(self) -> list[JobFuture]:
        """The next job, or as many tasks of the next array as the cap allows."""
        batch: list[JobFuture] = []
        room = self._room() if self._backend.has_arrays else min(self._room(), 1)
        while self._backlog:
            future = self._backlog[0]
            if not future.outcome and (cause := future._verdict or _hindered(future.job)):
                self._end(future, JobResult(None, cause=cause))
            if not future.outcome:
                follows = not batch or (future.job is batch[0].job and future.index == (batch[-1].index or -1) + 1)
                if not follows or len(batch) >= room:
                    break
                future._sending = True
                batch.append(future)
            self._backlog.popleft()
        return batch

    def _dispatch(self) -> None:
        while True:
            with self._changed:
                batch = self._take()
                doomed, self._doomed = self._doomed, []
                self._submitting = bool(batch or doomed)
                if self._stopped.is_set():
                    return
                if not self._submitting:
                    self._trying_since = 0
                    self._changed.notify_all()
                    self._work.wait()
                    continue
            if batch:
                self._send(batch)
            if doomed:
                # Should this fail, the engine or the launcher still keeps the jobs from running.
                with _logged():
                    self._remove(doomed, "dependency")

    def _send(self, batch: list[JobFuture]) -> None:
        job, first = batch[0].job, batch[0].index
        after = [each if isinstance(each, str) else each._id for each in job.after if not _succeeded(each)]
        self._trying_since = self._trying_since or time.monotonic()
        job_ids, again, refusal = [], False, ""
        try:
            job_ids = self._backend.submit(job, after, range(first, first + len(batch)) if first else None)
            self._trying_since = 0
        except Exception as error:  # Whatever it is, it must reach the futures and not end this thread.
            refusal = str(error)
            again = isinstance(error, Unreachable) and time.monotonic() < self._trying_since + self._patience_seconds
        with self._changed:
            for future, job_id in zip(batch, job_ids):
                future._id, self._flight[job_id] = job_id, future
                if job_id in self._early:
                    self._report(self._early[job_id])
            self._early.clear()
            for future in batch:
                future._sending = False
                if not job_ids and (future._verdict or not again):
                    self._end(future, JobResult(None, cause=future._verdict or "rejected", detail=refusal))
            if again:
                self._backlog.extendleft(reversed(batch))
            self._flying.notify()
            self._changed.notify_all()
        if again:
            self._stopped.wait(1)

    def _collect(self) -> None:
        while True:
            with self._changed:
                self._flying.wait_for(lambda: self._flight or self._stopped.is_set())
            if self._stopped.is_set():
                return
            try:
                result = self._backend.wait()
            except Exception as error:  # The periodic check ends the jobs whose results never come.
                LOG.debug("Waiting for jobs failed: %s", error)
                with self._changed:
                    self._flying.wait(1)
                continue
            if result:
                self._report(result)

    def _check(self) -> None:
        suspects: list[str] = []
        while not self._stopped.wait(self._check_seconds):
            with self._changed:
                job_ids = list(self._flight)
            with _logged():
                states = itertools.takewhile(lambda _: not self._stopped.is_set(), self._backend.states(job_ids))
                gone = [job_id for job_id, state in zip(job_ids, states) if state == "gone"]
                # The result of a job that has just left the queue is still on its way.
                for job_id in set(gone).intersection(suspects):
                    self._report(self._backend.recover(job_id) or JobResult(job_id, cause="vanished"))
                suspects = gone

    def _call_back(self) -> None:
        for callback, future in iter(self._callbacks.get, None):
            with _logged():
                callback(future)


def _succeeded(dependency: Any) -> bool:
    return not isinstance(dependency, str) and bool(dependency.outcome and dependency.outcome.ok)


def _hindered(job: Job) -> str | None:
    """The cause `dependency`, if one of the futures that the job waits for has failed."""
    ends = (each.outcome for each in job.after if not isinstance(each, str))
    return "dependency" if any(end and not end.ok and end.cause != "detached" for end in ends) else None


@contextlib.contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except Unreachable as error:
        LOG.info("%s", error)
    except Exception:
        LOG.exception("The executor goes on after an error")
