"""Reading job logs: Standard Workload Format and the JSON of condor_history, plain or gzipped."""

from __future__ import annotations

import gzip
import itertools
import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ...module_utils.errors import PaddockError

MAX_JOBS = 5_000_000
MAX_RECORD = 2**20
MAX_NUMBER = 2**53
# Search engines that store job histories export dates in milliseconds.
LAST_DATE = 10**11
SWF_COLUMNS = 18
# A log's requested times were enforced if few jobs outlasted them by more than a scheduler's grace.
GRACE, OVERRUNS = 300, 0.02


class Task(NamedTuple):
    """A job as a log knows it, true run time included. Memory is in MB, and 0 where a value is unknown."""

    submit: float
    runtime: float
    cpus: int
    memory: int = 0
    owner: str = ""
    declared: float = 0
    enforced: bool = False
    preemptable: bool = False


def read(path: str) -> list[Task]:
    """The jobs of a log that ran, in the order of their submission."""
    with open(path, "rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    try:
        with (gzip.open if packed else open)(path, "rt", encoding="utf-8-sig", errors="replace") as text:
            pieces: Iterator[str] = iter(lambda: text.readline(MAX_RECORD), "")
            head = list(itertools.islice(pieces, 100))
            is_json = "".join(head).lstrip()[:1] in ("[", "{")
            pieces = itertools.chain(head, pieces)
            tasks = list(itertools.islice((_history if is_json else _swf)(pieces, path), MAX_JOBS + 1))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise PaddockError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error
    if len(tasks) > MAX_JOBS:
        raise PaddockError(f"{path} has more than {MAX_JOBS} jobs. Give a part of it.")
    if not tasks:
        raise PaddockError(f"{path} has no job that ran. Give an SWF log or the output of condor_history -json.")
    return sorted(tasks if is_json else _judge_limits(tasks), key=lambda task: task.submit)


def _swf(lines: Iterable[str], path: str) -> Iterator[Task]:
    for number, line in enumerate(lines, 1):
        fields = line.split()
        if not fields or fields[0][0] in ";#":
            continue
        try:
            submit, _, runtime, given, _, used, asked, declared, memory = row = list(map(float, fields[1:10]))
            if len(fields) < SWF_COLUMNS or not all(abs(number) < MAX_NUMBER for number in row):
                raise ValueError
        except ValueError:
            raise PaddockError(
                f"{path}, line {number}: {line.strip()[:60]!r} is not a job. The Standard Workload Format is"
                f" UTF-8 text with {SWF_COLUMNS} numbers a line, spaces between them and a point for decimals."
            ) from None
        cpus = int(given if given > 0 else asked)
        if submit >= 0 and runtime > 0 and cpus > 0:
            kilobytes_a_cpu = max(memory if memory > 0 else used, 0)
            yield Task(submit, runtime, cpus, math.ceil(kilobytes_a_cpu * cpus / 1024), fields[11], max(declared, 0))


def _judge_limits(tasks: list[Task]) -> list[Task]:
    """SWF does not say whether requested times were enforced. One answer serves the log, so no job's end leaks."""
    overran = [task.runtime > task.declared + GRACE for task in tasks if task.declared]
    if sum(overran) >= OVERRUNS * len(overran):
        return tasks
    return [
        task._replace(runtime=min(task.runtime, task.declared), enforced=True) if task.declared else task
        for task in tasks
    ]


def _ads(pieces: Iterator[str], path: str) -> Iterator[object]:
    """The members of one JSON list, of several lists, or of JSON lines, without holding the whole file."""
    decoder, text, ended = json.JSONDecoder(), "", False
    while True:
        text = text.lstrip("[], \t\n")
        try:
            ad, end = decoder.raw_decode(text)
        except (ValueError, RecursionError) as error:
            if ended and not text:
                return
            if ended or len(text) > 2 * MAX_RECORD:
                raise PaddockError(
                    f"{path} is not whole JSON near {text[:60]!r}. Save it again with condor_history -json."
                ) from error
            more = "".join(itertools.islice(pieces, 1 if len(text) > MAX_RECORD else 500))
            text, ended = text + more, not more
        else:
            yield ad
            text = text[end:]


def _number(ad: Mapping[str, Any], *names: str) -> float:
    """The first positive number under these names. An expression, such as the default RequestMemory, is none."""
    for name in names:
        try:
            value = float(ad[name.lower()])
        except (KeyError, TypeError, ValueError, OverflowError):
            continue
        if 0 < value < MAX_NUMBER:
            return value
    return 0


def _history(pieces: Iterator[str], path: str) -> Iterator[Task]:
    for given in _ads(pieces, path):
        if not isinstance(given, dict):
            raise PaddockError(f"{path}: {str(given)[:60]!r} is not a job ad. Give the output of condor_history -json.")
        ad = {name.lower(): value for name, value in given.items()}
        start, end = _number(ad, "JobCurrentStartDate", "JobStartDate"), _number(ad, "CompletionDate")
        if max(start, end) > LAST_DATE:
            raise PaddockError(f"{path}: the date {max(start, end):.0f} is not in seconds, as condor_history gives it.")
        # RemoteWallClockTime adds up every attempt, so it comes last.
        runtime = end - start if 0 < start < end else _number(ad, "LastRemoteWallClockTime", "RemoteWallClockTime")
        limit = _number(ad, "AllowedJobDuration", "AllowedExecuteDuration")
        if runtime:
            yield Task(
                submit=_number(ad, "QDate") or start,
                runtime=min(runtime, limit or runtime),
                cpus=math.ceil(_number(ad, "RequestCpus", "CpusProvisioned") or 1),
                memory=math.ceil(_number(ad, "RequestMemory", "MemoryProvisioned")),
                owner=str(ad.get("owner", "")),
                declared=limit or _number(ad, "MaxRuntime"),
                enforced=bool(limit),
                preemptable=ad.get("ispreemptable") is True,
            )
