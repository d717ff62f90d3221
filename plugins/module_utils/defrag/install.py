"""Putting the agent and the startd policy on a host, and taking them off."""

from __future__ import annotations

import dataclasses
import os

from .. import agent, bundle, files, storage, values
from ..errors import PaddockError
from ..files import File
from ..htcondor import bindings, config, daemons, parser
from ..outcome import Outcome
from . import settings, startd
from .settings import Settings

SITE_TOKENS = f"{storage.CONFIG}/defrag-tokens"
LEDGER = f"{storage.STATE}/defrag-ledger.json"
RUNTIMES = f"{storage.STATE}/defrag-runtimes.json"
METRICS = f"{storage.STATE}/metrics/defrag.prom"


def condor_defrag_is_active(view: parser.View) -> bool:
    rate = parser.View(view.settings, "DEFRAG").value("DEFRAG_DRAINING_MACHINES_PER_HOUR")
    return "DEFRAG" in view.daemons and bool(rate.strip("0. "))


def _agent(chosen: Settings, token: str = "") -> agent.Agent:
    return agent.Agent(
        "defrag",
        "Paddock: frees room for large HTCondor jobs",
        "defrag run",
        service=[
            f"WatchdogSec={max(chosen.lease, 900):.0f}",
            "RuntimeDirectory=paddock/defrag",
            "NoNewPrivileges=yes",
        ],
        unit=["After=condor.service"],
        config=[
            File.text(settings.PATH, storage.dump(dataclasses.asdict(chosen), settings.FORMAT)),
            File(f"{SITE_TOKENS}/site", f"{token}\n".encode() if token else None, mode=0o600, secret=True),
        ],
    )


def _check(chosen: Settings, view: parser.View | None, outcome: Outcome) -> None:
    if not view:
        if not outcome.check:
            raise PaddockError("HTCondor is not installed on this host. Apply the role htcondor first.")
        outcome.warnings.append("The agent's settings were not validated, because HTCondor is not installed.")
    elif condor_defrag_is_active(view) and not chosen.observe_only:
        raise PaddockError(
            "condor_defrag is active on this host, and the two would fight. Take DEFRAG out of DAEMON_LIST,"
            " set DEFRAG_DRAINING_MACHINES_PER_HOUR to 0, or set defrag_observe_only."
        )
    elif chosen.constraint != "true" and not bindings.is_expression(chosen.constraint):
        raise values.invalid("defrag_constraint", chosen.constraint, 'is not a ClassAd expression, like Rack != "r12".')


def converge(
    wanted: dict[str, bool | None], chosen: Settings, token: str, version: str, outcome: Outcome
) -> dict[str, bool]:
    """`wanted` has "agent" and "policy". Where one is None, the host's daemons decide."""
    view = parser.read() if (wanted["agent"] or None in wanted.values()) and parser.installed() else None
    listed = view.daemons if view else []
    daemon = {"agent": "NEGOTIATOR", "policy": "STARTD"}
    parts = {part: daemon[part] in listed if given is None else given for part, given in wanted.items()}
    if parts["agent"]:
        _check(chosen, view, outcome)
        bundle.claim("defrag", version, outcome)
    policy = startd.config(parts["policy"])
    if parts["policy"] or os.path.exists(policy.path) or os.path.exists(daemons.RECONFIG_OWED):
        config.converge(policy, outcome)
    if parts["agent"]:
        agent.converge(_agent(chosen, token), version, outcome)
    else:
        _remove_agent(outcome)
    if not token and not outcome.check:
        files.remove_empty_folders(SITE_TOKENS)
    return parts


def _remove_agent(outcome: Outcome) -> None:
    installed = _agent(Settings())
    records = [File(path, secret=True) for path in (LEDGER, RUNTIMES, METRICS)]
    if files.stale([*records, File(installed.unit_path), File(settings.PATH), File(f"{bundle.CLAIMS}/defrag")]):
        agent.remove(dataclasses.replace(installed, config=[*installed.config, *records]), outcome)
        if not outcome.check:
            files.remove_empty_folders(SITE_TOKENS, os.path.dirname(METRICS), storage.CONFIG, storage.STATE)
