"""On an access point: giving a job that was held for memory a larger request, and releasing it."""

from __future__ import annotations

import math
import re

from .. import command
from ..errors import PaddockError
from .policy import MIB, SUBCODE, Release
from .startd import TIMEOUT

COUNT, HANDLED = "PaddockOomReleases", "PaddockOomHandledHold"
# Code 34 is HTCondor's own hold for a kernel OOM; with other subcodes it is about disk.
HELD = (
    f"JobStatus == 5 && ((HoldReasonCode == 21 && HoldReasonSubCode == {SUBCODE})"
    f" || (HoldReasonCode == 34 && member(HoldReasonSubCode, {{0, {SUBCODE}}})))"
)
# RequestMemory is often an expression, which the schedd evaluates for us.
COLUMNS = (
    "ClusterId",
    "ProcId",
    "int(RequestMemory)",
    "EnteredCurrentStatus",
    f"int({COUNT} ?: 0)",
    f"int({HANDLED} ?: 0)",
)
BATCH = 100


def larger(request: int, reason: str, policy: Release) -> int:
    """In MiB: the factor times the request, or what the hold reason suggests if that is more, up to the cap."""
    suggested = re.search(r"request_memory = ([0-9]{1,9})\b", reason)
    return min(max(math.ceil(request * policy.factor), int(suggested[1]) if suggested else 0), policy.max_memory // MIB)


def release_held(policy: Release) -> list[str]:
    """Return a line for each job that was released."""
    due = f"({COUNT} ?: 0) < {policy.count} && RequestMemory < {policy.max_memory // MIB}"
    # A job that the startd holds may run on until its grace is over, and must not get a second copy.
    ended = f"(HoldReasonCode == 34 || time() - EnteredCurrentStatus >= {int(policy.delay)})"
    # An owner can set these, and rows that cannot be read would fill every batch.
    readable = " && ".join(f"{column} >= 0" for column in COLUMNS)
    constraint = f"{HELD} && {ended} && {readable} && ({HANDLED} =?= EnteredCurrentStatus || ({due}))"
    argv = ["condor_q", "-allusers", "-limit", str(BATCH), "-constraint", constraint, "-af:V", *COLUMNS, "HoldReason"]
    released, failures = [], []
    for line in command.run(argv, timeout=TIMEOUT).stdout.split("\n"):
        if not (found := re.fullmatch(r"(\d+) " * len(COLUMNS) + "(.*)", line, re.ASCII)):
            continue
        cluster, process, request, held_at, count, handled = map(int, found.groups()[:-1])
        job, memory = f"{cluster}.{process}", request
        try:
            # The edit is one transaction that names the hold, so a watcher that dies here does not raise it twice.
            if handled != held_at:
                memory = larger(request, found[len(COLUMNS) + 1], policy)
                edits = [f"RequestMemory={memory}", f"{COUNT}={count + 1}", f"{HANDLED}={held_at}"]
                command.run(["condor_qedit", job, *edits], timeout=TIMEOUT)
            command.run(["condor_release", job], timeout=TIMEOUT)
            released.append(f"Released job {job} with request_memory = {memory}.")
        except PaddockError as error:
            failures.append(error)
    if failures and not released:
        raise failures[0]
    return released
