"""From the results of a check run to the audit's report. docs/audit.md lists its fields."""

from __future__ import annotations

import difflib
import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils.status import wording

FORMAT = 1
# Worst first. The first three fail the audit.
VERDICTS = ("unreachable", "error", "drifted", "attention", "ok")
MAX_COMPARED = 5000
MAX_LINES = 100
MAX_WIDTH = 500
Result = Mapping[str, Any]


def _text(side: object) -> str:
    return "\n".join(f"{key}: {value}" for key, value in side.items()) if isinstance(side, Mapping) else str(side or "")


@functools.lru_cache(maxsize=256)
def difference(found: str, declared: str) -> tuple[str, ...]:
    """The lines that only the host has, after "-", and those that it lacks, after "+"."""
    # Split at \n alone, so that a file that differs only in its line ends shows it.
    old, new = (side.removesuffix("\n").split("\n")[:MAX_COMPARED] if side else [] for side in (found, declared))
    lines = [line[:MAX_WIDTH] for line in list(difflib.unified_diff(old, new, n=0))[2:] if line[0] != "@"]
    left_out = [f" and {len(lines) - MAX_LINES:,} more lines"] if len(lines) > MAX_LINES else []
    return (*lines[:MAX_LINES], *left_out)


def _drift(role: str, result: Result) -> Iterator[dict[str, Any]]:
    for change in (result.get("diff") or [{}]) if result.get("changed") else ():
        yield {
            "role": role,
            "subject": change.get("after_header", f"the role {role}"),
            "diff": list(difference(_text(change.get("before")), _text(change.get("after")))),
        }


def _message(result: Result) -> str:
    return str(result.get("msg") or "It failed with no message.").removeprefix("Task failed: ").strip()


def host(probe: Result, results: Mapping[str, Result], failed: Result | None) -> dict[str, Any]:
    """`probe` is the result of status_info, `results` those of the roles, and `failed` that of a task that failed."""
    status = probe.get("status")
    drift = [change for role, result in results.items() for change in _drift(role, result)]
    concerns = [concern._asdict() for concern in wording.concerns(status)] if status else []
    lost = next((result for result in (probe, *results.values()) if result.get("unreachable")), None)
    error = _message(lost or failed or probe) if lost or failed or not status else None
    applies = (lost, error, drift, concerns, True)
    return {
        "verdict": next(verdict for verdict, holds in zip(VERDICTS, applies) if holds),
        "error": error,
        "drift": drift,
        "concerns": concerns,
        "warnings": [str(warning) for result in results.values() for warning in result.get("warnings", ())],
        "status": status,
    }


def fleet(hosts: Mapping[str, Result], at: float) -> dict[str, Any]:
    counts = Counter(each["verdict"] for each in hosts.values())
    summary = {"hosts": len(hosts), **{verdict: counts[verdict] for verdict in VERDICTS}}
    passed = not any(counts[verdict] for verdict in VERDICTS[:3])
    return {"format": FORMAT, "time": round(at), "passed": passed, "summary": summary, "hosts": hosts}


def failure(entry: Result) -> str | None:
    """Why a host fails the audit, if it does."""
    if entry["error"]:
        return f"{'No answer' if entry['verdict'] == 'unreachable' else 'Could not be checked'}: {entry['error']}"
    subjects = list(dict.fromkeys(change["subject"] for change in entry["drift"]))
    more = f" and {len(subjects) - 5} more" if len(subjects) > 5 else ""
    return f"Drifted: {', '.join(subjects[:5])}{more}. paddock.batch.site mends it." if subjects else None


def headline(summary: Mapping[str, int]) -> str:
    words = {"drifted": "drifted", "error": "could not be checked", "unreachable": "did not answer"}
    bad = [f"{summary[verdict]:,} {text}" for verdict, text in words.items() if summary[verdict]]
    hosts = wording.count(summary["hosts"], "host")
    drift = f"Of {hosts}, {', '.join(bad)}." if bad else f"No drift on {hosts}."
    needy = summary["attention"]
    return f"{drift} {needy:,} {'more ' * bool(bad)}need{'s' * (needy == 1)} attention." if needy else drift
