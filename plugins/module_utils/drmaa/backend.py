"""What the executor needs from an engine."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ..errors import PaddockError
from .job import Job, JobResult

# Called, it hands its job to the engine and returns the ids.
Submission = Callable[[], list[str]]


class Unreachable(PaddockError):
    """The request did not reach the master, so it is safe to make it again."""


class Backend(Protocol):
    """Jobs are known by their ids. One thread submits, one waits, and any may call the rest."""

    engine: str
    # Whether one submission can hold many tasks.
    has_arrays: bool

    def prepare(self, job: Job, after: Sequence[str], indices: range | None) -> Submission:
        """Translate the job, or one task for each index, and refuse what the engine cannot express."""

    def wait(self) -> JobResult | None:
        """Block until any job has ended, or for a second or so."""

    def states(self, job_ids: Sequence[str]) -> Iterator[str]:
        """For each job: queued, held, running or gone."""

    def recover(self, job_id: str) -> JobResult | None:
        """The result of a job whose end was never reported, if it is kept anywhere."""

    def control(self, action: str, job_ids: Sequence[str]) -> Sequence[str]:
        """Cancel, hold or release jobs. Return those that the engine still knew."""

    def close(self, idle: bool) -> None:
        """Jobs go on. `idle` says that there are none."""
