"""paddock defrag: show the plan, run the agent, or simulate a job log."""

from __future__ import annotations

import argparse
import dataclasses
import fcntl
import os
import sys
import time
from collections import Counter

from ..plugins.module_utils import storage
from ..plugins.module_utils.defrag import install, settings
from ..plugins.module_utils.defrag.cycle import Cycles, Report
from ..plugins.module_utils.defrag.records import Ledger
from ..plugins.module_utils.errors import PaddockError
from . import daemon, output
from .daemon import Metric

ACTIONS = ("vacate", "hold", "drain", "release", "skip")


def _plan(args: argparse.Namespace) -> int:
    snapshot, plan = Cycles(settings.load()).look(onlooker=not os.path.exists(settings.PATH))
    verdicts = sorted(plan.verdicts.items(), key=lambda item: (ACTIONS.index(item[1].action), item[0]))
    if args.json:
        demand = [
            {**each.shape._asdict(), "waiting": each.waiting, "schedd": each.schedd, "matching_nodes": len(each.nodes)}
            for each in snapshot.demands
        ]
        nodes = [{"name": name, **verdict._asdict()} for name, verdict in verdicts]
        silent = list(snapshot.silent_schedds)
        output.print_json({"halt": plan.halt or None, "silent_schedds": silent, "demand": demand, "nodes": nodes})
        return 0
    if plan.halt:
        print(f"Nothing is drained: {output.printable(plan.halt)}.\n")
    for schedd in snapshot.silent_schedds:
        print(f"The schedd {output.printable(schedd)} does not answer, so its demand is unknown.\n")
    if snapshot.demands:
        rows = ((each.waiting, each.shape, each.schedd, len(each.nodes)) for each in snapshot.demands)
        print(output.table(("WAITING", "SHAPE", "SCHEDD", "MATCHING NODES"), rows), end="\n\n")
    print(output.table(("NODE", "ACTION", "WHY"), ((name, *verdict) for name, verdict in verdicts)))
    return 0


def _metrics(report: Report, ledger: Ledger, observing: bool) -> list[Metric]:
    snapshot, plan, failed = report
    actions = Counter(verdict.action for verdict in plan.verdicts.values())
    started = ledger.started or float("nan")
    waiting = sum(each.waiting for each in snapshot.demands if each.nodes)
    plain = (
        ("last_cycle_timestamp_seconds", "When the pool was last read.", snapshot.now),
        ("halted", "1 while an inhibit file, condor_defrag or another agent stops all drains.", int(bool(plan.halt))),
        ("observe_only", "1 if plans are not carried out.", int(observing)),
        ("waiting_jobs", "Idle large jobs that match a node.", waiting),
        ("silent_schedds", "Schedds that did not answer.", len(snapshot.silent_schedds)),
        ("failed_marks", "Nodes that did not take their mark in the last cycle.", len(failed)),
        ("idled_core_hours_total", "Cores kept free on marked nodes.", ledger.idled),
        ("lost_core_hours_total", "Work of vacated jobs.", ledger.lost),
        ("vacated_jobs_total", "Preemptable jobs vacated.", ledger.vacated),
        ("large_jobs_started_total", "Large jobs that took a marked room.", ledger.started),
        ("idled_core_hours_per_large_job", "The first total over the last.", ledger.idled / started),
        ("lost_core_hours_per_large_job", "The second total over the last.", ledger.lost / started),
    )
    by_action = [({"action": action}, actions[action]) for action in ACTIONS]
    return [
        Metric("paddock_defrag_nodes", "gauge", "Nodes by what the last plan does with them.", by_action),
        *(
            Metric(f"paddock_defrag_{name}", "counter" if name.endswith("_total") else "gauge", text, [({}, value)])
            for name, text, value in plain
        ),
    ]


def _news(report: Report, observing: bool) -> dict[str, str]:
    """Lines for the log, each under a key that changes only when there is something new to say."""
    snapshot, plan, failed = report
    news = {
        f"{name} {action}": f"{name}: {'would ' * observing}{action}, {why}"
        for name, (action, why) in plan.verdicts.items()
        if action != "skip" or name in failed
    }
    news.update({name: f"{name} does not answer, so its demand is unknown" for name in snapshot.silent_schedds})
    return {**news, plan.halt: f"Nothing is drained: {plan.halt}"} if plan.halt else news


def _run(args: argparse.Namespace) -> int:
    chosen = settings.load()
    chosen = dataclasses.replace(chosen, observe_only=chosen.observe_only or args.observe_only)
    storage.make_folders(storage.RUNTIME)
    try:
        lock = os.open(f"{storage.RUNTIME}/defrag.lock", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise PaddockError("An agent already runs on this host. `paddock defrag plan` shows what it does.") from None
    cycles = Cycles(chosen)
    said: dict[str, str] = {}
    daemon.notify("READY=1")
    while True:
        began, news = time.monotonic(), {}
        try:
            report = cycles.act()
            news = _news(report, chosen.observe_only)
            cycles.save()
            daemon.write_metrics(install.METRICS, _metrics(report, cycles.ledger, chosen.observe_only))
            del report
        except PaddockError as error:
            # The collector may be down, or the disk full. Marks lapse by themselves if this goes on.
            if args.once:
                raise
            news[str(error)] = str(error)
        for key in news.keys() - said:
            print(output.printable(news[key]), file=sys.stderr)
        if args.once:
            return 0
        said = news
        daemon.notify("WATCHDOG=1")
        time.sleep(max(chosen.interval - (time.monotonic() - began), chosen.interval / 10))


def _simulate(argv: list[str]) -> int:
    if not os.path.isdir(f"{os.path.dirname(__file__)}/../plugins/plugin_utils"):
        raise PaddockError("The simulator is not sent to hosts. Run it where ansible-paddock is installed with pip.")
    from . import defrag_simulate

    return defrag_simulate.main(argv)


def main(argv: list[str]) -> int:
    if argv[:1] == ["simulate"]:
        return _simulate(argv[1:])
    parser = argparse.ArgumentParser(prog="paddock defrag")
    verbs = parser.add_subparsers(dest="verb", required=True)
    plan = verbs.add_parser("plan", help="say what would be done with each node now, and why")
    plan.add_argument("--json", action="store_true", help="print for programs")
    run = verbs.add_parser("run", help="be the agent (systemd calls this)")
    run.add_argument("--once", action="store_true", help="end after one cycle")
    run.add_argument("--observe-only", action="store_true", help="mark no node")
    verbs.add_parser("simulate", help="compare Paddock with condor_defrag and the RAL script on a job log")
    args = parser.parse_args(argv)
    return _plan(args) if args.verb == "plan" else _run(args)
