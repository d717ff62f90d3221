"""A job's future. Its executor does the work, under the executor's lock."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .job import Job, JobFailed, JobResult

if TYPE_CHECKING:
    from .executor import Scheduler


class JobFuture(concurrent.futures.Future[JobResult]):
    """A job's future. Once it is done, `outcome` holds the result, whatever the end was."""

    def __init__(self, executor: Scheduler, job: Job, index: int | None) -> None:
        super().__init__()
        self.job, self.index = job, index
        self.outcome: JobResult | None = None
        self._executor = executor
        self._id: str | None = None
        self._dependents: list[JobFuture] = []
        self._sending = False
        # Why the executor is removing the job. The engine reports only a kill.
        self._verdict: str | None = None

    def job_id(self, timeout: float | None = None) -> str:
        """The engine's id, once it has accepted the job."""
        with self._executor._changed:
            if not self._executor._changed.wait_for(lambda: self._id or self.outcome, timeout):
                raise concurrent.futures.TimeoutError
        if self._id is None:
            raise JobFailed(self.outcome or JobResult(None))
        return self._id

    def state(self) -> str:
        """waiting (in the executor), queued, held, running or done."""
        if self.outcome or not self._id:
            return "done" if self.outcome else "waiting"
        return next(self._executor._backend.states([self._id])).replace("gone", "done")

    def running(self) -> bool:
        return self.state() == "running"

    def cancel(self) -> bool:
        """Remove the job, also if it runs. False if it had ended by itself."""
        self._executor._remove([self], "cancelled")
        return self.cancelled()

    def hold(self) -> bool:
        """Keep the job from starting. False if it has started."""
        return self._executor._set_hold(self, True)

    def release(self) -> bool:
        return self._executor._set_hold(self, False)

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        """Callbacks run in order on a thread of their own, so a slow one delays no result."""
        with self._executor._changed:
            if not self.done():
                super().add_done_callback(lambda _: self._executor._callbacks.put((fn, self)))
                return
        super().add_done_callback(fn)
