"""paddock defrag simulate. It needs the controller's half of the collection."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys

from ..plugins.module_utils import storage, values
from ..plugins.module_utils.errors import PaddockError
from ..plugins.plugin_utils.defrag import compare, report, traces, workloads
from ..plugins.plugin_utils.defrag.workloads import Workload
from . import output

MAX_CORES = 100_000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="paddock defrag simulate")
    parser.add_argument("--trace", metavar="FILE", help="an SWF log or condor_history -json (default: an invented log)")
    parser.add_argument("--nodes", default="24", metavar="N", help="default: 24")
    parser.add_argument("--cores", default="32", metavar="C", help="of each node (default: 32)")
    parser.add_argument("--memory", metavar="SIZE", help="of each node, like 128G (default: never short)")
    parser.add_argument(
        "--mix", choices=workloads.MIXES, help="saturate the pool, and take only run times from the log"
    )
    parser.add_argument("--days", metavar="D", help="default: 30 of a log, or 6 of a mix")
    parser.add_argument("--seed", default="1", help="for a mix (default: 1)")
    parser.add_argument("--json", action="store_true", help="print every run as JSON")
    parser.add_argument("--report", metavar="FILE.html", help="write a page with a plot of waste against wait")
    return parser


def _workload(args: argparse.Namespace) -> tuple[Workload, str]:
    """The workload, and a sentence that says what it is."""
    nodes, cores = values.integer(args.nodes, "--nodes", 1, 10_000), values.integer(args.cores, "--cores", 2, 1024)
    if nodes * cores > MAX_CORES:
        raise PaddockError(f"{nodes * cores} cores are more than the {MAX_CORES} simulated. Take a part of the pool.")
    seed, days = values.integer(args.seed, "--seed"), args.days and values.number(args.days, "--days", 0.001, 366)
    memory = max(values.size(args.memory, "--memory") >> 20, 1) if args.memory else None
    log = traces.read(args.trace) if args.trace else workloads.invented(seed)
    source = os.path.basename(args.trace) if args.trace else "an invented log"
    pool = f"{nodes} nodes of {cores} cores"
    if not args.mix and any(1 < task.cpus <= cores for task in log):
        workload = workloads.replay(log, nodes, cores, memory, days or 30)
        return workload, (
            f"{len(workload.arrivals)} of the {len(log)} jobs in {source}, as they were submitted, on {pool}."
            f" Jobs that fit no node or came after {days or 30:g} days are left out."
        )
    if memory:
        raise PaddockError("--memory goes with a log's own multicore jobs. A mix sets the nodes' memory itself.")
    mix = args.mix or "steady"
    fitting = [task for task in log if task.cpus <= cores] or log
    why = " The log has no multicore job that fits a node." if args.trace and not args.mix else ""
    workload = workloads.saturated(fitting, workloads.MIXES[mix], nodes, cores, days or 6, seed)
    return workload, f"{days or 6:g} days of the {mix} mix with the run times of {source}, on {pool}.{why}"


def main(argv: list[str]) -> int:
    args = _parser().parse_args(argv)
    if not all(map(importlib.util.find_spec, ("tqdm", "matplotlib"))):
        raise PaddockError("The simulator needs tqdm and matplotlib. Install ansible-paddock on Python 3.10 or later.")
    from tqdm import tqdm

    if args.report and (os.path.isdir(args.report) or not os.access(os.path.dirname(args.report) or ".", os.W_OK)):
        raise values.invalid("--report", args.report, "cannot be written. Name a file in a folder that exists.")
    if args.report and args.trace and os.path.realpath(args.report) == os.path.realpath(args.trace):
        raise values.invalid("--report", args.report, "is the log. Name another file.")
    workload, about = _workload(args)
    with tqdm(desc="Simulating", unit="sweep", leave=False, file=sys.stderr, disable=None) as bar:

        def progress(done: int, steps: int) -> None:
            bar.total, bar.n = steps, done
            bar.refresh()

        runs = compare.compare(workload, progress)
    if args.report:
        storage.write(args.report, report.page(runs, about).encode(errors="replace"))
    if args.json:
        best = {policy: compare.best(runs, policy) for policy in compare.RIVALS}
        output.print_json({"format": 1, "workload": about, "runs": runs, "best": best})
    else:
        table = output.table([name.upper() for name in report.COLUMNS], map(report.row, report.summary(runs)))
        print(output.printable(about), table, report.RULE, sep="\n\n")
    return 0
