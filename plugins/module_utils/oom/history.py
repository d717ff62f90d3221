"""Records, their wording, and the bounded file that keeps them."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from .. import storage, values

FORMAT = 1
FOLDER = f"{storage.STATE}/oom"
PATH = f"{FOLDER}/history.jsonl"
FIELDS = (
    *("cgroup", "real_path", "job", "owner", "slot", "process", "kills", "cause", "cause_cgroup"),
    *("limit_bytes", "peak_bytes", "usage_bytes", "request_bytes", "trigger"),
)
_KEYS = frozenset(("id", "time", "kind", "dry_run", *FIELDS))
Record = dict[str, Any]


def new(kind: str, at: float | None = None, **fields: object) -> Record:
    """Every record has every field. None is what cannot be known or does not apply."""
    stamp = {"format": FORMAT, "id": os.urandom(8).hex(), "time": round(at or time.time(), 6), "kind": kind}
    return {**stamp, **dict.fromkeys(FIELDS), "dry_run": False, **fields}


def of_job(job: dict[str, Any] | None) -> Record:
    """The fields that the startd's answer fills."""
    return {key: job[key] for key in ("job", "owner", "slot", "request_bytes")} if job else {}


def sentence(record: Record) -> str:
    subject = record["cgroup"] + (f" (job {record['job']} of {record['owner']})" if record["job"] else "")
    if record["kind"] == "oom":
        process = "{name} (pid {pid})".format(**record["process"]) if record["process"] else None
        count = f"{record['kills']} process{'es' * (record['kills'] != 1)}"
        victims = process if process and record["kills"] == 1 else count + (f", first {process}," if process else "")
        why = {
            "own": "it hit its own limit",
            "parent": f"{record['cause_cgroup'] or 'a group above it'} hit its limit",
            "host": "the host ran out of memory",
            None: "whose limit was hit is not known",
        }[record["cause"]]
        text = f"The kernel killed {victims} in {subject}: {why}"
    else:
        verbs = {"soft": ("Asked {} to stop", "Would ask {} to stop"), "hard": ("Killed {}", "Would kill {}")}
        why = {
            "soft": "it passed its soft threshold",
            "hard": "it passed its hard threshold",
            "grace": "it did not stop in time",
            "short": f"it is furthest over its request, and {record['cause_cgroup'] or 'the host'} runs short",
        }[record["trigger"]]
        text = f"{verbs[record['kind']][record['dry_run']].format(subject)}: {why}"
    keys = [key for key in ("usage", "peak", "request", "limit") if record[f"{key}_bytes"] is not None]
    sizes = ", ".join(f"{key} {values.format_size(record[f'{key}_bytes'])}" for key in keys)
    return f"{text} ({sizes})." if sizes else f"{text}."


def _lines(path: str) -> list[bytes]:
    try:
        with open(path, "rb") as file:
            return file.readlines()
    except FileNotFoundError:
        return []


def newest_first(path: str = PATH) -> Iterator[Record]:
    """A line that a crash or a full disk cut short is left out."""
    for line in reversed(_lines(path)):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(record, dict) and record.get("format") == FORMAT and record.keys() >= _KEYS:
            yield record


def append(records: Sequence[Record], keep: int, path: str = PATH) -> None:
    """Add those that the file lacks, and cut it back whenever it would hold more than `keep`."""
    old = _lines(path)
    whole = [line for line in old if line.endswith(b"\n")]
    present = set(whole[-2 * len(records) :])
    lines = [line for record in records if (line := json.dumps(record, sort_keys=True).encode() + b"\n") not in present]
    if not old or whole != old or len(old) + len(lines) > keep:
        # Cutting a tenth more makes most writes plain appends, which wait for no disk.
        room = keep - keep // 10 if len(whole) + len(lines) > keep else keep
        storage.write(path, b"".join([*whole, *lines][-room:]))
    else:
        with open(path, "ab") as file:
            file.writelines(lines)
