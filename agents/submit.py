"""paddock submit: one job or one array, on any engine."""

from __future__ import annotations

import argparse
import concurrent.futures
import contextlib
import dataclasses
import signal
import sys
from collections.abc import Callable
from typing import TypeVar

from ..plugins.module_utils import values
from ..plugins.module_utils.drmaa import job as description
from ..plugins.module_utils.drmaa import native
from ..plugins.module_utils.drmaa.api import Executor, JobFailed, JobResult
from . import output

# As for timeout(1): the command has no status of its own.
NO_STATUS = 125
T = TypeVar("T")


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="paddock submit",
        usage="%(prog)s [OPTIONS] [--] COMMAND [ARGUMENT ...]",
        description="Submit a job to Grid Engine, Torque/PBS, Slurm or HTCondor, and print its id.",
        allow_abbrev=False,
    )
    add = main.add_argument
    add("--cores", metavar="N", help="the scheduler's CPUs, on one host")
    add("--memory", metavar="SIZE", help="the job's total, such as 8G")
    add("--walltime", metavar="TIME", help="such as 90m, 2d or 12:00:00")
    add("--gpus", metavar="N")
    add("--queue", help="a queue or a partition")
    add("--parallel-environment", "--pe", metavar="NAME", help="Grid Engine only")
    add("--category", help="one of the host's job categories")
    add("--name", help="by default the program's")
    add("--directory", metavar="PATH", help="by default the current one")
    add("--stdout", metavar="PATH", help="by default NAME.o{id}; {id} and {index} are filled in")
    add("--stderr", metavar="PATH", help="by default NAME.e{id}")
    add("--join-logs", action="store_true", help="write both streams to --stdout")
    add("--env", action="append", default=[], metavar="NAME=VALUE", help="may be repeated")
    add("--inherit-environment", action="store_true", help="pass on this shell's variables")
    add("--hold", action="store_true", help="do not start until released")
    add("--after", action="append", metavar="ID", help="run only once these jobs have succeeded")
    add("--array", metavar="N", help="run N tasks, with PADDOCK_INDEX from 1 to N")
    add("--engine", help=f"{', '.join(native.ENGINES)}; by default the host's")
    add("--gpu-resource", metavar="NAME", help="Grid Engine's consumable for GPUs")
    add("--wait", action="store_true", help="wait, and exit as the job did; Ctrl-C cancels the job")
    add("--cancel-on-exit", action="store_true", help="with --wait, a hang-up or SIGTERM cancels the job too")
    add("--json", action="store_true", help="print JSON")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return main


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise values.invalid("--env", text, "has no value. Write NAME=VALUE.")
    return name, value


def _status(result: JobResult) -> int:
    if result.exit_code is not None:
        return result.exit_code
    number = getattr(signal, result.signal or "", None)
    return 128 + number if number else NO_STATUS


def _exit_on_signals() -> None:
    """Only on the first: systemd ends a login with both, and the second must not cut short what the first began."""
    caught: list[int] = []

    def leave(number: int, frame: object) -> None:
        caught.append(number)
        if len(caught) == 1:
            sys.exit(128 + number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, leave)


def _patiently(wait: Callable[[float], T]) -> T:
    """The kernel may hand a signal to another thread, and Python then acts on it only when this one wakes."""
    while True:
        with contextlib.suppress(concurrent.futures.TimeoutError):
            return wait(1)


def main(argv: list[str]) -> int:
    args = parser().parse_args(argv)
    args.command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not args.command:
        parser().error("give a command")
    if args.cancel_on_exit and not args.wait:
        parser().error("--cancel-on-exit needs --wait")
    fields = {key: value for key, value in vars(args).items() if key in description.KEYS}
    job = description.parse({**fields, "environment": dict(map(_variable, args.env))}, "job")
    _exit_on_signals()
    with Executor(args.engine, gpu_resource=args.gpu_resource, patience="10m" if args.wait else "30s") as executor:
        futures = executor.submit_array(job, args.array) if args.array is not None else [executor.submit(job)]
        try:
            if not args.wait:
                executor.detach()
            job_ids = [_patiently(future.job_id) for future in futures]
            if not args.json:
                print("\n".join(job_ids), flush=True)
            for future in futures:
                with contextlib.suppress(concurrent.futures.CancelledError):
                    _patiently(future.exception)
        except (SystemExit, OSError):
            # A dropped connection or a reboot of the login node is no wish to lose the job.
            if not args.cancel_on_exit:
                executor.detach()
                with contextlib.suppress(OSError, JobFailed):
                    print(f"paddock submit: Job {futures[0].job_id()} goes on.", file=sys.stderr)
            raise
    results = [future.outcome for future in futures if future.outcome and args.wait]
    if args.json:
        jobs = [dataclasses.asdict(result) for result in results] or [{"id": job_id} for job_id in job_ids]
        output.print_json({"engine": executor.engine, "jobs": jobs})
    failed = [result for result in results if not result.ok]
    for result in failed:
        print(f"paddock submit: {output.printable(result)}", file=sys.stderr)
    return _status(failed[0]) if failed else 0
