"""paddock cpuset: reserve, release and show exclusive cores."""

from __future__ import annotations

import argparse
import os
import shutil
from collections.abc import Mapping
from typing import Any

from ..plugins.module_utils.cpuset import reservations, view
from ..plugins.module_utils.task import client
from . import output


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="paddock cpuset")
    verbs = parser.add_subparsers(dest="verb", required=True)
    reserve = verbs.add_parser("reserve", help="take CPUs out of the shared pool")
    reserve.add_argument("name", help="what to call the reservation")
    amount = reserve.add_mutually_exclusive_group(required=True)
    amount.add_argument("--cores", metavar="N", help="this many whole cores")
    amount.add_argument("--cpus", metavar="LIST", help="these CPU ids, such as 2-3,6")
    reserve.add_argument("--numa-node", metavar="N", help="only cores of this node")
    reserve.add_argument("--placement", metavar="pack|spread", help="into one cache and node (default), or across all")
    reserve.add_argument("--pid", help="release it when this process ends")
    reserve.add_argument("--parent", metavar="P", help="for an owner: the group whose max_cores it counts against")
    release = verbs.add_parser("release", help="give a reservation's CPUs back")
    release.add_argument("name", help="the reservation")
    show = verbs.add_parser("show", help="draw sockets, cores and threads with their owners")
    for verb in (reserve, release, show):
        verb.add_argument("--json", action="store_true", help="print JSON for programs")
    verbs.add_parser("reconcile", help="mend drift now")
    serve = verbs.add_parser("serve", help="run the reconciler and broker (systemd calls this)")
    serve.add_argument("--detached", action="store_true", help="close the output once ready")
    return parser


def _show(described: Mapping[str, Any]) -> None:
    print(view.draw(described, shutil.get_terminal_size((100, 24)).columns), end="\n\n")
    if described["parent"] is None:
        print("This host has no cpusets.")
        return
    rows = [[name, described[name], None, None] for name in ("system", "shared") if described[name]]
    for name, each in described["reservations"].items():
        holder = "declared" if each["declared"] else f"uid {each['uid']}"
        details = [holder, *each["services"], *([f"pid {each['pid']}"] if each["pid"] else [])]
        rows.append([name, each["cpus"] or None, each["mems"], ", ".join(details)])
    print("\n".join([output.table(("POOL", "CPUS", "MEMS", "HELD BY"), rows), *described["problems"]]))


def _change(args: argparse.Namespace) -> dict[str, Any]:
    if args.verb == "release":
        return client.ask("release", name=args.name) if os.geteuid() else reservations.release(args.name)
    options = {key: vars(args)[key] for key in ("cores", "cpus", "numa_node", "placement", "pid")}
    options["group"] = args.parent
    if os.geteuid():
        return client.ask("reserve", name=args.name, options=options)
    return reservations.reserve(args.name, options)


def main(argv: list[str]) -> int:
    args = _parser().parse_args(argv)
    if args.verb in ("serve", "reconcile"):
        from . import broker

        if args.verb == "serve":
            broker.serve(args.detached)
        else:
            print("\n".join(broker.reconcile()) or "Nothing to mend.")
    elif args.verb == "show":
        (output.print_json if args.json else _show)(view.describe())
    elif args.json:
        output.print_json(_change(args))
    else:
        print(_change(args)["cpus"])
    return 0
