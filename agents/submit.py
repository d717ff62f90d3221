"""paddock submit: one job or one array, on any engine."""

from __future__ import annotations

import argparse
import dataclasses
import signal
import sys

from ..plugins.module_utils import values
from ..plugins.module_utils.drmaa import job as description
from ..plugins.module_utils.drmaa import native
from ..plugins.module_utils.drmaa.api import Executor, JobResult
from . import output

# As for timeout(1): the command has no status of its own.
NO_STATUS = 125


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
    add("--wait", action="store_true", help="wait, and exit as the job did; an interrupt or a hang-up cancels the job")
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


def main(argv: list[str]) -> int:
    args = parser().parse_args(argv)
    args.command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not args.command:
        parser().error("give a command")
    fields = {key: value for key, value in vars(args).items() if key in description.KEYS}
    job = description.parse({**fields, "environment": dict(map(_variable, args.env))}, "job")
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda caught, frame: sys.exit(128 + caught))
    with Executor(args.engine, gpu_resource=args.gpu_resource, patience="10m" if args.wait else "30s") as executor:
        futures = executor.submit_array(job, args.array) if args.array else [executor.submit(job)]
        job_ids = [future.job_id() for future in futures]
        # Once detached, the jobs outlive a failure to print.
        if not args.wait:
            executor.detach()
        if not args.json:
            print("\n".join(job_ids), flush=True)
    results = [future.outcome for future in futures if future.outcome and args.wait]
    if args.json:
        jobs = [dataclasses.asdict(result) for result in results] or [{"id": job_id} for job_id in job_ids]
        output.print_json({"engine": executor.engine, "jobs": jobs})
    failed = [result for result in results if not result.ok]
    for result in failed:
        print(f"paddock submit: {output.printable(result)}", file=sys.stderr)
    return _status(failed[0]) if failed else 0
