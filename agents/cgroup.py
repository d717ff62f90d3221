"""paddock cgroup: what units call on hosts with plain groups."""

from __future__ import annotations

import argparse
import sys

from ..plugins.module_utils.cgroup import hierarchy, paths, services


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="paddock cgroup")
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("restore", help="make the recorded groups that are missing")
    verbs.add_parser("attach", help="move the calling service into a group").add_argument("group")
    args = parser.parse_args(argv)
    if args.verb == "attach":
        services.attach(hierarchy.detect(), paths.parse(args.group))
        return 0
    return _restore()


def _restore() -> int:
    # Imported late, as `attach` runs at each start of a service.
    from ..plugins.module_utils import bundle
    from ..plugins.module_utils.cgroup import converge
    from ..plugins.module_utils.cpuset import reservations
    from ..plugins.module_utils.outcome import Outcome
    from ..plugins.module_utils.task import service

    skipped = converge.restore()
    if not hierarchy.detect().systemd:
        service.converge(bundle.installed() or "", Outcome())
    reservations.reconcile()
    for problem in skipped:
        print(f"paddock cgroup: left out {problem}", file=sys.stderr)
    return 1 if skipped else 0
