"""A job's future. Its tracker does the work, under the tracker's lock."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .job import Job, JobFailed, JobResult

if TYPE_CHECKING:
    from .backend import Submission
    from .tracker import Tracker


class JobFuture(concurrent.futures.Future[JobResult]):
    """A job's future. Once it is done, `outcome` holds the result, whatever the end was."""

    def __init__(self, tracker: Tracker, job: Job, index: int | None) -> None:
        super().__init__()
        self.job, self.index = job, index
        self.outcome: JobResult | None = None
        self._tracker = tracker
        self._id: str | None = None
        self._dependents: list[list[JobFuture]] = []
        # The job's translation, if that waits for no other job's id and no share of an array.
        self._submission: Submission | None = None
        self._sending = self._watched = False
        # Why the executor is removing the job. The engine reports only a kill.
        self._verdict: str | None = None

    def job_id(self, timeout: float | None = None) -> str:
        """The engine's id, once it has accepted the job."""
        if not self._tracker.wait_for(self, lambda: self._id or self.outcome, timeout):
            raise concurrent.futures.TimeoutError
        if self._id is None:
            raise JobFailed(self.outcome or JobResult(None))
        return self._id

    def state(self) -> str:
        """waiting (in the executor), queued, held, running or done."""
        if self.outcome or not self._id:
            return "done" if self.outcome else "waiting"
        return next(self._tracker.backend.states([self._id])).replace("gone", "done")

    def running(self) -> bool:
        return self.state() == "running"

    def cancel(self) -> bool:
        """Remove the job, also if it runs. False if it had ended by itself."""
        self._tracker.remove([self], "cancelled")
        return self.cancelled()

    def hold(self) -> bool:
        """Keep the job from starting. False if it has started."""
        return self._tracker.set_hold(self, True)

    def release(self) -> bool:
        return self._tracker.set_hold(self, False)

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        """Callbacks run in order on a thread of their own, so a slow one delays no result."""
        with self._tracker.lock:
            if not self.done():
                super().add_done_callback(lambda _: self._tracker.callbacks.put((fn, self)))
                return
        super().add_done_callback(fn)
