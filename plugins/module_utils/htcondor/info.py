"""What a host's HTCondor is and does, for htcondor_info."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import PaddockError
from . import daemons, health, packages, parser, restart
from .declaration import ROLES

SLOT = ("Name", "SlotType", "State", "Activity", "Cpus", "Memory", "TotalSlotCpus", "TotalSlotMemory", "GlobalJobId")


def gather(knobs: Sequence[str], attributes: Sequence[str], warnings: list[str]) -> dict[str, Any]:
    version, now = packages.version(), daemons.running()
    view = parser.read() if version else parser.View({})
    owed = restart.pending(view, now)
    settings = {knob: view.get(knob) for knob in knobs}
    result: dict[str, Any] = {
        "installed": bool(version),
        "version": version,
        "running": bool(now.master),
        "roles": [role for role, daemon in ROLES.items() if daemon in view.daemons],
        "daemons": sorted(["MASTER", *now.children]) if now.master else [],
        "knobs": {
            knob: {"value": each.value, "raw": each.raw, "source": each.source} for knob, each in settings.items()
        },
        "restart_pending": bool(owed),
        "restart_knobs": owed.knobs,
        "restart_reasons": owed.reasons,
        "slots": [],
        "jobs": [],
        "health": {},
    }
    checks = health.declared(view)
    try:
        if "STARTD" in now.children:
            slots = daemons.slots([*SLOT, "Draining", *checks.values(), *attributes])
            result["slots"] = sorted(slots, key=lambda ad: ad["Name"])
            result["health"] = {name: all(ad.get(key) is True for ad in slots) for name, key in checks.items()}
        result["jobs"] = restart.running_jobs(now)
    except PaddockError as error:
        warnings.append(f"The slots or the jobs are missing from this result. {error}")
    return result
