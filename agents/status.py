"""paddock status: this host as the audit sees it."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..plugins.module_utils.status import host, wording
from ..plugins.module_utils.status.wording import size
from . import output

GROUP_COLUMNS = ("GROUP", "MEMORY", "CACHE", "LIMIT", "USED", "CPUS", "CPU MAX", "CPU TIME", "PIDS", "PIDS MAX")


def _group_row(group: Mapping[str, Any]) -> list[object]:
    share = wording.fullness(group)
    return [
        group["path"],
        *map(size, (group["unreclaimable_bytes"], wording.cache(group), group["memory_max"])),
        None if share is None else f"{share:.0%}",
        *(group["cpus"], group["cpu_max"], wording.cpu_time(group["cpu_seconds"])),
        *(group["pids"], group["pids_max"]),
    ]


def sections(status: Mapping[str, Any]) -> Iterator[str]:
    yield output.printable(f"{status['name']}: {wording.platform(status)}")
    concerns = [f"! {output.printable(concern.text)}" for concern in wording.concerns(status)]
    yield "\n".join(concerns) or "Nothing needs attention. Only the audit can see drift from the inventory."
    nodes = (status["cpus"] or {}).get("nodes", {})
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        ("SERVICE", "STATE"): list(wording.facts(status)),
        GROUP_COLUMNS: [_group_row(group) for group in status["groups"] or ()],
        ("NUMA NODE", "CPUS", "HELD BY"): [(node, p["cpus"], p["owner"]) for node in nodes for p in nodes[node]],
        ("TIME (UTC)", "RECENT OOMS"): [(wording.moment(oom["time"]), oom["text"]) for oom in status["ooms"] or ()],
    }
    yield from (output.table(header, rows) for header, rows in tables.items() if rows)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="paddock status", description="Show this host's state. It changes nothing.")
    parser.add_argument("--json", action="store_true", help="print for programs")
    as_json = parser.parse_args(argv).json
    status = host.describe()
    if as_json:
        output.print_json(status)
    else:
        print("\n\n".join(sections(status)))
    return 0
