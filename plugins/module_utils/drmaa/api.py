"""What `import paddock` offers for submitting jobs."""

from __future__ import annotations

import os
import shutil

from .. import values
from . import library, native, record
from .backend import Backend
from .executor import Scheduler
from .job import Job, JobFailed, JobResult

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

    return Session(site, engine, variables)


class Executor(Scheduler):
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
        super().__init__(_connect(native.engine_name(engine) if engine else None, names), cap, interval, waiting)
