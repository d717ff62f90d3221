"""paddock oom: what was killed, and who is nearest to it."""

from __future__ import annotations

import argparse
import itertools
import os
import signal
import time
from typing import Any

from ..plugins.module_utils import values
from ..plugins.module_utils.errors import PaddockError
from ..plugins.module_utils.oom import history, policy
from . import output


def _size(amount: int | None) -> str | None:
    return None if amount is None else values.format_size(amount)


def _list(args: argparse.Namespace) -> None:
    since = 0 if args.since is None else time.time() - values.duration(args.since, "--since")
    last = None if args.last is None else values.integer(args.last, "--last", 1)
    if not (os.path.exists(policy.PATH) or os.path.exists(history.PATH)):
        raise PaddockError("Nothing watches this host for OOMs. Apply the role oomwatch.")
    wanted = (each for each in history.newest_first() if each["time"] >= since and args.kind in (None, each["kind"]))
    records = list(itertools.islice(wanted, last))[::-1]
    if args.json:
        output.print_json(records)
    elif not records:
        print("No OOM and no kill is on record.")
    elif args.explain:
        for record in records:
            print(_when(record), output.printable(history.sentence(record)))
    else:
        header = ("TIME", "KIND", "CAUSE", "KILLS", "PEAK", "LIMIT", "JOB", "OWNER", "PROCESS", "GROUP")
        print(output.table(header, map(_row, records)))


def _when(record: history.Record) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record["time"]))


def _row(record: history.Record) -> list[Any]:
    return [
        *(_when(record), record["kind"] + " (dry run)" * record["dry_run"], record["cause"], record["kills"]),
        *(_size(record["peak_bytes"]), _size(record["limit_bytes"]), record["job"], record["owner"]),
        *((record["process"] or {}).get("name"), record["cgroup"]),
    ]


def _top(args: argparse.Namespace) -> None:
    from ..plugins.module_utils.oom import report

    count = values.integer(args.count, "--count", 1) if args.count is not None else None if args.json else 20
    rows = report.nearest()[:count]
    if args.json:
        output.print_json(rows)
    elif not rows:
        print("No watched group has a memory limit.")
    else:
        cells = (
            [
                *(f"{row['ratio']:.0%}", _size(row["usage_bytes"]), row["threshold"], _size(row["threshold_bytes"])),
                *(row["stage"], row["job"], row["owner"], row["cgroup"]),
            ]
            for row in rows
        )
        print(output.table(("NEAR", "USED", "NEXT", "AT", "STOPPING", "JOB", "OWNER", "GROUP"), cells))


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="paddock oom", description="Show OOM kills and the groups near one.")
    verbs = parser.add_subparsers(dest="verb", required=True)
    listing = verbs.add_parser("list", help="show OOMs and the watcher's own kills, oldest first")
    listing.add_argument("--since", metavar="DURATION", help="only the last 30m, 2d or the like")
    listing.add_argument("--last", metavar="N", help="only the newest N")
    listing.add_argument("--kind", choices=("oom", "soft", "hard"))
    listing.add_argument("--explain", action="store_true", help="a sentence for each")
    top = verbs.add_parser("top", help="show who is nearest to a threshold")
    top.add_argument("--count", metavar="N", help="how many; a table has 20 by default")
    for each in (listing, top):
        each.add_argument("--json", action="store_true", help="print a list for programs")
    verbs.add_parser("watch", help="run the watcher (systemd calls this)")
    verbs.add_parser("reload", help="make it read its policy (systemd calls this)").add_argument("pid", type=int)
    args = parser.parse_args(argv)
    if args.verb == "watch":
        from . import oomwatch

        return oomwatch.watch()
    if args.verb == "reload":
        # The watcher keeps its old policy if this one is bad. Parsing it here makes the reload fail and say why.
        os.kill(args.pid, signal.SIGHUP)
        policy.parse(policy.stored())
    else:
        {"list": _list, "top": _top}[args.verb](args)
    return 0
