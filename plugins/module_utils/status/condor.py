"""The local startd and schedd at a glance. It uses HTCondor's tools, so it works under any Python."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import command
from ..defrag import startd as marks
from ..errors import PaddockError
from ..htcondor import classads, daemons, health
from ..htcondor.parser import View

TIMEOUT = 20
# The seconds that a new daemon has to reach its collector.
JOINING = 60
SLOT = (
    *("Cpus", "GlobalJobId", "Draining", "DrainReason", *marks.MARK),
    *("PaddockOffline", "PaddockOfflineReason", "PaddockMaintenance", "PaddockMaintenanceReason"),
)
QUEUE = {"running": "TotalRunningJobs", "idle": "TotalIdleJobs", "held": "TotalHeldJobs"}


def _query(subsystem: str, attributes: Sequence[str], *options: str) -> list[dict[str, Any]]:
    # Slots are the default. HTCondor 23 takes -startd for another kind of ad, which a startd refuses.
    kind = ["-schedd"] if subsystem == "SCHEDD" else []
    argv = ["condor_status", *kind, *options, "-json", "-attributes", ",".join(attributes)]
    return json.loads(command.run(argv, timeout=TIMEOUT).stdout.strip() or "[]")


def _ads(subsystem: str, attributes: Sequence[str]) -> list[dict[str, Any]]:
    address = daemons.address(subsystem)
    try:
        return _query(subsystem, attributes, "-direct", address)
    except PaddockError as error:
        # HTCondor's own words hold the address, so no two hosts would have the same trouble.
        raise PaddockError(
            f"it refuses condor_status -direct, or takes over {TIMEOUT} s. See its log (condor_config_val LOG)."
        ) from error


def _drains(slot: dict[str, Any]) -> dict[str, Any]:
    """Each way in which the slot is kept from ordinary work, with its reason."""
    found = {}
    if slot.get("Draining") is True:
        found["draining"] = slot.get("DrainReason")
    if slot.get("PaddockOffline") is True:
        found["offline"] = slot.get("PaddockOfflineReason")
    if stage := slot.get("PaddockMaintenance"):
        found[f"maintenance {stage}"] = slot.get("PaddockMaintenanceReason")
    if mark := marks.mark_of({name.lower(): value for name, value in slot.items()}, time.time()):
        found["defrag"] = f"making room for a job of {mark.shape.cpus} CPUs"
    return found


def summarize(slots: Sequence[dict[str, Any]], checks: Mapping[str, str]) -> dict[str, Any]:
    """`checks` has the attribute of each health check."""
    busy = [slot for slot in slots if slot.get("GlobalJobId")]
    drains = {kind: reason for slot in slots for kind, reason in _drains(slot).items()}
    return {
        "cpus": sum(slot.get("Cpus", 0) for slot in slots),
        "busy_cpus": sum(slot.get("Cpus", 0) for slot in busy),
        "jobs": len(busy),
        "drains": [{"kind": kind, "reason": str(reason or "no reason given")} for kind, reason in drains.items()],
        "failing_checks": [name for name, key in checks.items() if any(slot.get(key) is not True for slot in slots)],
    }


def startd(config: View) -> dict[str, Any]:
    checks = health.declared(config)
    return summarize(_ads("STARTD", [*SLOT, *checks.values()]), checks)


def schedd() -> dict[str, int]:
    ads = _ads("SCHEDD", list(QUEUE.values()))
    return {state: sum(ad.get(attribute, 0) for ad in ads) for state, attribute in QUEUE.items()}


def absence(now: daemons.Running, config: Callable[[], View]) -> str | None:
    """Why the pool does not see this host's startd or schedd, if it does not."""
    for subsystem in filter(now.children.__contains__, ("STARTD", "SCHEDD")):
        collector = f"The collector {config().value('COLLECTOR_HOST')}"
        here = f"Machine == {classads.quote(config().value('FULL_HOSTNAME'))}"
        try:
            ads = _query(subsystem, ["Name"], "-constraint", here)
        except PaddockError:
            return f"{collector} does not answer this host, or refuses it."
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - now.children[subsystem].started / os.sysconf("SC_CLK_TCK")
        if not ads and age > JOINING:
            return f"{collector} has no ad of this host's {subsystem.lower()}. See its log (condor_config_val LOG)."
    return None
