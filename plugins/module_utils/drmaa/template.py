"""A job as the attributes of a DRMAA template, and a DRMAA wait status as a result."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
from collections.abc import Mapping, Sequence
from typing import Any

from . import launcher, native
from .job import Job, JobResult

Template = dict[str, Any]


def bare(argv: Sequence[str], name: str, specification: str) -> Template:
    """Attributes under their names in the C binding. The engine's own logs and directory are not used."""
    attributes = {
        "drmaa_remote_command": argv[0],
        "drmaa_v_argv": list(argv[1:]),
        "drmaa_job_name": name,
        "drmaa_wd": "/",
        "drmaa_output_path": ":/dev/null",
        "drmaa_error_path": ":/dev/null",
        "drmaa_native_specification": specification,
    }
    return {key: value for key, value in attributes.items() if value}


def build(
    job: Job, dialect: native.Dialect, cluster: str, after: Sequence[str], index: int | None = None, bulk: bool = False
) -> Template:
    launch = launcher.for_drmaa(job, dialect.engine, index, bulk, after, cluster)
    attributes = bare(launch.argv, job.name, native.specification(job, dialect, after))
    if launch.environment:
        attributes["drmaa_v_env"] = [f"{name}={value}" for name, value in launch.environment.items()]
    if job.hold:
        attributes["drmaa_js_state"] = "drmaa_hold"
    if job.category:
        attributes["drmaa_job_category"] = job.category
    return attributes


def cluster_name(environment: Mapping[str, str]) -> str:
    """Keeps apart the records of Grid Engine clusters that share a home."""
    cell = environment.get("SGE_CELL", "default")
    with contextlib.suppress(OSError), open(f"{environment.get('SGE_ROOT')}/{cell}/common/cluster_name") as file:
        return file.read().strip()
    return cell


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def recorded(job_id: str, cluster: str) -> JobResult | None:
    """The status that the launcher left, where this host shares the home of the execution hosts."""
    with (
        contextlib.suppress(OSError, ValueError),
        open(os.path.expanduser(f"~/{launcher.FOLDER}/{cluster}/{job_id}.v1")) as file,
    ):
        code = int(file.read())
        return JobResult(job_id, signal=signal_name(-code)) if code < 0 else JobResult(job_id, exit_code=code)
    return None


def _amount(usage: Mapping[str, str], *keys: str) -> float | None:
    """Seconds, which PBS writes as H:MM:SS."""
    for key in keys:
        with contextlib.suppress(KeyError, ValueError):
            return sum(float(part) * 60**power for power, part in enumerate(reversed(usage[key].split(":"))))
    return None


def result(job_id: str, exit_code: int | None, killed_by: str, usage: Mapping[str, str]) -> JobResult:
    """With neither an exit code nor a signal, the engine gave the job up."""
    if killed_by:
        # Grid Engine has names for only some signals. The number of any other is among the usage figures.
        if "unknown" in killed_by and (number := _amount(usage, "signal")):
            killed_by = signal_name(int(number))
        ending = launcher.read_signal(job_id, killed_by)
    else:
        ending = JobResult(job_id, exit_code, cause="aborted" if exit_code is None else None)
    return dataclasses.replace(
        ending, wall_seconds=_amount(usage, "ru_wallclock", "walltime"), cpu_seconds=_amount(usage, "cpu", "cput")
    )


def with_cause(ending: JobResult, job: Job) -> JobResult:
    """No library says why it killed a job. The time that the job had used shows whether it was the walltime."""
    killed = ending.signal in ("SIGKILL", "SIGTERM") or ending.cause == "aborted"
    alarmed = ending.signal == launcher.ALARM_SIGNAL
    if job.seconds and (alarmed or (killed and (ending.wall_seconds or 0) >= job.seconds)):
        return dataclasses.replace(ending, signal=None, cause="walltime")
    return ending
