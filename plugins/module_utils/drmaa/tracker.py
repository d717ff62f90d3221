"""Takes jobs through a backend, from the backlog to their end.

Four threads share one lock: one submits, one collects results, one looks for jobs that vanished,
and one runs callbacks. A future ends only in _end(), and only once.
"""

from __future__ import annotations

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

from ..errors import PaddockError
from . import template
from .backend import Backend, Submission, Unreachable
from .future import JobFuture
from .job import Job, JobFailed, JobResult

LOG = logging.getLogger("paddock")
T = TypeVar("T")


class Tracker:
    def __init__(self, backend: Backend, max_jobs: int, check_seconds: float, patience_seconds: float) -> None:
        self.backend, self._max_jobs = backend, max_jobs
        self._check_seconds, self._patience_seconds = check_seconds, patience_seconds
        self.lock = threading.RLock()
        # Each kind of waiter has its own condition, so that a submission wakes no idle thread.
        self._changed, self._work, self._flying, self._idle = (threading.Condition(self.lock) for _ in range(4))
        self._open: dict[JobFuture, None] = {}
        self._backlog: deque[JobFuture] = deque()
        self._doomed: list[JobFuture] = []
        self._flight: dict[str, JobFuture] = {}
        self._early: dict[str, JobResult] = {}
        self._submitting = self._closing = False
        self._collecting = True
        self._trying_since = 0.0
        self._stopped = threading.Event()
        self.callbacks: queue.SimpleQueue[tuple[Callable[[Any], object], JobFuture] | None] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=loop, name=f"paddock{loop.__name__}", daemon=True)
            for loop in (self._dispatch, self._collect, self._check, self._call_back)
        ]
        for thread in self._threads:
            thread.start()

    def add(self, job: Job, indices: Iterable[int | None]) -> list[JobFuture]:
        """Queue a job, or a task of it for each index."""
        before = [each for each in job.after if not isinstance(each, str)]
        if any(each._tracker is not self and not each.done() for each in before):
            raise PaddockError("after: that future belongs to another executor. Give its job_id() instead.")
        # Done here, it refuses a bad job at once, and overlaps with the wait for the master's last answer.
        submission = self.backend.prepare(job, (), None)
        futures = [JobFuture(self, job, index) for index in indices]
        if not job.after and not futures[0].index:
            futures[0]._submission = submission
        with self.lock:
            if self._closing:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._open.update(dict.fromkeys(futures))
            self._backlog += futures
            # One list for all, or an array after an array would cost the product of their sizes.
            waiting = list(futures)
            for each in before:
                if not each.outcome:
                    each._dependents.append(waiting)
                elif _hinders(each.outcome):
                    self._doom(waiting)
            self._work.notify()
        return futures

    def close(self) -> list[JobFuture]:
        """Take no more jobs, and return those that have not ended."""
        with self.lock:
            self._closing = True
            return list(self._open)

    def wait_until_ended(self) -> None:
        with self.lock:
            self._idle.wait_for(lambda: not self._open)

    def wait_until_submitted(self) -> None:
        with self.lock:
            # A wait for results would hold up stop() for a second, and only a cap needs them now.
            self._collecting = bool(self._max_jobs)
            try:
                self._changed.wait_for(lambda: not (self._backlog or self._doomed or self._submitting))
            except BaseException:
                self._collecting = True
                self._flying.notify()
                raise

    def wait_for(self, future: JobFuture, ready: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait for something that the future's submission or its end brings about."""
        with self.lock:
            future._watched = True
            return bool(self._changed.wait_for(ready, timeout))

    def _settle(self, future: JobFuture) -> None:
        if future._sending:
            self.wait_for(future, lambda: not future._sending)

    def stop(self) -> None:
        """End the threads. Futures that are left end as `detached`."""
        with self.lock:
            first, idle = not self._stopped.is_set(), not self._open
            self._stopped.set()
            for future in list(self._open):
                self._end(future, JobResult(future._id, cause="detached"))
            for condition in (self._work, self._flying):
                condition.notify()
        self.callbacks.put(None)
        *workers, caller = self._threads
        for thread in workers:
            thread.join()
        if first:
            self.backend.close(idle)
        if caller is not threading.current_thread():
            caller.join()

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
        if _hinders(result):
            for waiting in future._dependents:
                self._doom(waiting)
        future._dependents = []
        self._work.notify()
        if future._watched:
            self._changed.notify_all()
        if not self._open:
            self._idle.notify_all()

    def _doom(self, waiting: list[JobFuture]) -> None:
        for future in waiting:
            future._verdict = future._verdict or "dependency"
        self._doomed += waiting
        waiting.clear()

    def _report(self, result: JobResult) -> None:
        """Take in the end of a job that the engine had."""
        with self.lock:
            future = self._flight.pop(str(result.id), None)
            if future is None:
                # A short job can end before its submission has returned.
                if self._submitting:
                    self._early[str(result.id)] = result
                return
            if result.exit_code is None and future._verdict:
                result = dataclasses.replace(result, signal=None, cause=future._verdict, detail="")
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

    def remove(self, futures: Sequence[JobFuture], cause: str) -> None:
        """Take jobs out of the backlog or the engine, and end them with this cause."""
        with self.lock:
            for future in futures:
                future._verdict = future._verdict or cause
                if not future._id and not future._sending:
                    self._end(future, JobResult(None, cause=cause))
            for future in futures:
                self._settle(future)
            # Later jobs go first, so that none of them starts in the place of an earlier one.
            live = {future._id: future for future in reversed(futures) if future._id and not future.outcome}
        try:
            removed = self._persist(lambda: self.backend.control("cancel", list(live))) if live else []
        except PaddockError as error:
            for future in live.values():
                if future._verdict == "cancelled":
                    future._verdict = None
            raise PaddockError(f"Cannot cancel {', '.join(list(live)[:20])}. {error}") from error
        with self.lock:
            for job_id in removed:
                self._end(live[job_id], JobResult(job_id, cause=cause))

    def set_hold(self, future: JobFuture, hold: bool) -> bool:
        with self.lock:
            self._settle(future)
            if future.outcome:
                return False
            if not (job_id := future._id):
                future.job, future._submission = dataclasses.replace(future.job, hold=hold), None
                return True
        state = self._persist(future.state)
        if state not in ("queued", "held"):
            return False
        if state == "queued" and not hold:
            return True
        return bool(self._persist(lambda: self.backend.control("hold" if hold else "release", [job_id])))

    def _room(self) -> int:
        return self._max_jobs - len(self._flight) if self._max_jobs else sys.maxsize

    def _take(self) -> list[JobFuture]:
        """The next job, or as many tasks of the next array as the cap allows."""
        batch: list[JobFuture] = []
        room = self._room() if self.backend.has_arrays else min(self._room(), 1)
        while self._backlog:
            future = self._backlog[0]
            if not future.outcome and future._verdict:
                self._end(future, JobResult(None, cause=future._verdict))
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
            with self.lock:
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
                    self.remove(doomed, "dependency")

    def _prepare(self, batch: list[JobFuture]) -> Submission:
        job, first = batch[0].job, batch[0].index
        after = [each if isinstance(each, str) else each._id for each in job.after if not _succeeded(each)]
        return self.backend.prepare(job, after, range(first, first + len(batch)) if first else None)

    def _send(self, batch: list[JobFuture]) -> None:
        self._trying_since = self._trying_since or time.monotonic()
        job_ids, again, refusal = [], False, ""
        try:
            job_ids = (batch[0]._submission or self._prepare(batch))()
            self._trying_since = 0
        except Exception as error:  # Whatever it is, it must reach the futures and not end this thread.
            refusal = str(error)
            again = isinstance(error, Unreachable) and time.monotonic() < self._trying_since + self._patience_seconds
        with self.lock:
            for future, job_id in zip(batch, job_ids):
                future._id, self._flight[job_id] = job_id, future
                if job_id in self._early:
                    self._report(self._early[job_id])
            self._early.clear()
            for future in batch:
                future._sending, future._submission = False, None
                if not job_ids and (future._verdict or not again):
                    self._end(future, JobResult(None, cause=future._verdict or "rejected", detail=refusal))
                # Waking a thread that waits for a later job would slow every submission.
                if future._watched:
                    self._changed.notify_all()
            if again:
                self._backlog.extendleft(reversed(batch))
            self._flying.notify()
        if again:
            self._stopped.wait(1)

    def _collect(self) -> None:
        while True:
            with self.lock:
                self._flying.wait_for(lambda: (self._flight and self._collecting) or self._stopped.is_set())
            if self._stopped.is_set():
                return
            try:
                result = self.backend.wait()
            except Exception as error:  # The periodic check ends the jobs whose results never come.
                LOG.debug("Waiting for jobs failed: %s", error)
                with self.lock:
                    self._flying.wait(1)
                continue
            if result:
                self._report(result)

    def _check(self) -> None:
        suspects: list[str] = []
        while not self._stopped.wait(self._check_seconds):
            with self.lock:
                job_ids = list(self._flight)
            with _logged():
                states = itertools.takewhile(lambda _: not self._stopped.is_set(), self.backend.states(job_ids))
                gone = [job_id for job_id, state in zip(job_ids, states) if state == "gone"]
                # The result of a job that has just left the queue is still on its way.
                for job_id in set(gone).intersection(suspects):
                    self._report(self.backend.recover(job_id) or JobResult(job_id, cause="vanished"))
                suspects = gone

    def _call_back(self) -> None:
        for callback, future in iter(self.callbacks.get, None):
            with _logged():
                callback(future)


def _succeeded(dependency: Any) -> bool:
    return not isinstance(dependency, str) and bool(dependency.outcome and dependency.outcome.ok)


def _hinders(end: JobResult) -> bool:
    return not end.ok and end.cause != "detached"


@contextlib.contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except Unreachable as error:
        LOG.info("%s", error)
    except Exception:
        LOG.exception("The executor goes on after an error")
