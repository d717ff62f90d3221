"""The watcher's view as plain data, for `paddock oom top`, `paddock status` and the audit."""

from __future__ import annotations

import os
from typing import Any

from .. import systemd
from ..cgroup import hierarchy, usage
from . import history, policy, state, victims
from .tree import Tree

UNIT = "paddock-oomwatch.service"


def health() -> dict[str, Any] | None:
    """None where the role is not applied."""
    if not os.path.exists(policy.PATH):
        return None
    unit, saved = systemd.show([UNIT], "ActiveState", "NRestarts")[UNIT], state.load()
    return {
        "active": unit["ActiveState"] == "active",
        "restarts": int(unit["NRestarts"]),
        "config_error": saved.get("config_error"),
        "being_stopped": len(saved.get("episodes", ())),
        "counts": saved.get("counts", {}),
    }


def nearest() -> list[dict[str, Any]]:
    """Each job and limited group with its next threshold, the nearest first."""
    saved = state.load()
    config = policy.parse(saved.get("settings") or policy.stored())
    tree = Tree(hierarchy.detect(), config, follow=False)
    tree.rescan()
    rows = []
    for group in tree.groups.values():
        group.job = saved.get("jobs", {}).get(str(group.inode))
        stage = saved.get("episodes", {}).get(str(group.inode), {}).get("stage")
        ahead = {"limit": group.limit} if group.limit and group.inside else {}
        if (rule := victims.rule(config, group)) and not victims.spared(tree, config, group):
            ratios = {"soft": None if stage else rule[0].soft, "hard": rule[0].hard}
            ahead.update({kind: int(ratio * rule[1]) for kind, ratio in ratios.items() if ratio})
        if ahead:
            kind, used = min(ahead, key=ahead.__getitem__), usage.unreclaimable(tree.hierarchy, group.real)
            rows.append(
                {
                    "cgroup": group.name,
                    "job": None,
                    "owner": None,
                    "slot": None,
                    "request_bytes": None,
                    **history.of_job(group.job),
                    "usage_bytes": used,
                    "limit_bytes": group.limit,
                    "stage": stage,
                    "threshold": kind,
                    "threshold_bytes": ahead[kind],
                    "ratio": round(used / ahead[kind], 4),
                }
            )
    return sorted(rows, key=lambda row: -row["ratio"])
