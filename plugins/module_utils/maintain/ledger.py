"""The pool's list of nodes that are out. One host keeps it, under a lock, for every run from every controller."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from .. import files, storage, values
from ..htcondor import bindings
from ..outcome import Outcome
from . import planner
from .planner import Entry, Limit, Node, Plan

PATH = f"{storage.STATE}/maintenance-ledger.json"
FORMAT = 1
MAX_LINES = 50


def _load() -> dict[str, Entry]:
    try:
        return {host: Entry(**entry) for host, entry in storage.load(PATH, FORMAT).get("out", {}).items()}
    except storage.Damaged:
        # The nodes know that they are out, and their ads say so.
        return {}


def _pool() -> list[Node]:
    projection = ["Machine", "TotalCpus", "Draining", "PaddockOffline", "PaddockMaintenance"]
    return [
        Node(ad["Machine"], int(ad.get("TotalCpus") or 0), idle=any(ad.get(name) for name in projection[2:]))
        for ad in bindings.query("Startd", projection, "DynamicSlot =!= true && Machine =!= undefined")
    ]


def _report(plan: Plan, nodes: Mapping[str, Node], silent: list[str], name: str, limit: Limit) -> list[str]:
    lines = [f"{host}: FAILED: {failure}" for host, failure in plan.failures.items()]
    for host in sorted(plan.ledger.keys() - plan.failures.keys()):
        node = nodes.get(host, Node(host, 0, phase="out", note="a run that includes it"))
        state = node.phase or f"next, for {node.work or 'nothing'}"
        lines.append(f"{host}: {state}" + (f"; waits for {node.note}" if node.note else ""))
    lines += [f"{host}: does not answer" for host in silent if host not in plan.ledger]
    lines += [f"{host}: needs {nodes[host].work}; waits for {reason}" for host, reason in plan.waiting.items()]
    done = len(nodes.keys() - plan.ledger.keys() - plan.waiting.keys())
    head = f"{done} of {len(nodes) + len(silent)} nodes need nothing more{f' for {name}' if name else ''}."
    one_node = limit == Limit() and any(node.cores > plan.allowed for node in nodes.values())
    head += f" {plan.out} of {plan.total} cores are out; the limit is {plan.allowed}{', or one node' * one_node}."
    return [head, *lines[:MAX_LINES], *([f"and {len(lines) - MAX_LINES} more"] if lines[MAX_LINES:] else [])]


def _error(plan: Plan) -> str:
    if plan.failures:
        listed = "; ".join(f"{host}: {failure.rstrip('.')}" for host, failure in list(plan.failures.items())[:10])
        return f"The roll has stopped. {listed}. Mend the node and run this again."
    if plan.too_large:
        return (
            f"maintain_max_out allows {plan.allowed} of {plan.total} cores, which is less than "
            f"{', '.join(plan.too_large[:10])} alone. Raise it."
        )
    return ""


def next_wave(request: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    nodes = {host: Node(**node) for host, node in request["nodes"].items()}
    limit, pool, silent = planner.parse_limit(request["max_out"]), _pool(), request["silent"]
    with contextlib.nullcontext() if outcome.check else storage.lock("maintenance-ledger"):
        old = _load()
        forgotten = values.names(request["forget"], "maintain_forget")
        kept = {host: entry for host, entry in old.items() if host not in forgotten}
        plan = planner.plan(kept, nodes, pool, limit, request["run"], silent, request["cancel"], request["last"])
        if plan.ledger != old:
            outcome.change("nodes out", *("\n".join(sorted(book)) for book in (old, plan.ledger)))
        if not outcome.check and not plan.ledger:
            storage.remove(PATH)
            files.remove_empty_folders(storage.STATE)
        elif not outcome.check and plan.ledger != old:
            entries = {host: asdict(entry) for host, entry in plan.ledger.items()}
            storage.write(PATH, storage.dump({"out": entries}, FORMAT).encode())
    return {
        "advance": {} if outcome.check else {host: plan.ledger[host].ticket for host in plan.advance},
        "wave": request["wave"],
        "complete": not (plan.waiting or silent or plan.ledger.keys() & nodes.keys()),
        "report": _report(plan, nodes, silent, request["order"]["name"], limit),
        "error": _error(plan),
    }
