"""An administrator's say over one startd: offline, drained, and live attributes.

One configuration file is both the mechanism and the record, so the state outlasts a restart and cannot be half written.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import kernel, values
from ..errors import PaddockError
from ..outcome import Outcome, transaction
from . import bindings, classads, config, daemons, knobs, parser, preemptable, restart
from .clauses import Clauses
from .configfile import ConfigFile
from .parser import View
from .schedd import MAX_LISTED

NAME = "90-paddock-startd"
FORMAT = 1
STATES = ("online", "offline", "drained")
OFFLINE, REASON = "PaddockOffline", "PaddockOfflineReason"
DRAIN = "Paddock drain: "
MAX_REASON = 500
# Retirement counts from a job's start, so even the unlimited one shrinks.
_HARMLESS = f"({restart.IDLE}) || (RetirementTimeRemaining > {365 * 86400}) =?= true || {preemptable.SLOT}"


@dataclass(frozen=True)
class Setting:
    """`reason` and the attributes are ClassAd text."""

    state: str = "online"
    reason: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)

    def file(self) -> ConfigFile:
        if self == Setting():
            return ConfigFile(NAME)
        own: dict[str, object] = {"PADDOCK_STARTD_FORMAT": FORMAT, "PADDOCK_STARTD_STATE": self.state}
        if self.state == "online":
            return ConfigFile(NAME, knobs=own, attributes=self.attributes)
        yielding = {"drained": preemptable.JOB} if self.state == "drained" else {}
        return ConfigFile(
            NAME,
            knobs={**own, **preemptable.KNOBS},
            attributes={OFFLINE: "true", REASON: self.reason, **self.attributes},
            clauses=Clauses(start={"online": "false"}, no_retirement=yielding),
        )


def _reserved(name: str) -> bool:
    return name.upper().startswith(("PADDOCK", "STARTD_"))


def read() -> Setting:
    path = ConfigFile(NAME).path
    lines = dict(re.findall(r"(?m)^(\w+) = (.*)$", kernel.read(path) or ""))
    if (found := lines.get("PADDOCK_STARTD_FORMAT", str(FORMAT))) != str(FORMAT):
        raise PaddockError(f"{path} has format {found}, and this Paddock reads {FORMAT}. Upgrade Paddock.")
    state = lines.get("PADDOCK_STARTD_STATE", "online")
    attributes = {name: text for name, text in lines.items() if not _reserved(name)}
    if state == "online":
        return Setting(attributes=attributes)
    return Setting(state if state in STATES else "offline", lines.get(REASON, '"unknown"'), attributes)


def plan(old: Setting, state: object, reason: object, attributes: object) -> Setting:
    """What is not given stays. An attribute with no value goes."""
    new = old.state if values.is_empty(state) else values.choice(state, "state", STATES)
    given = "" if values.is_empty(reason) else " ".join(str(reason).split())
    if len(given) > MAX_REASON:
        raise values.invalid("reason", reason, f"is longer than {MAX_REASON} characters.")
    if new == "online" and given and values.is_empty(state):
        raise values.invalid("reason", reason, "is for a node that is not online. Add state=offline.")
    if new != "online" and not (given or old.reason):
        raise PaddockError(f"state={new} needs a reason, so that others know why the node takes no jobs.")
    merged = {name.lower(): (name, text) for name, text in old.attributes.items()}
    for name, text in knobs.attributes(attributes).items():
        if _reserved(name):
            raise values.invalid("attributes", name, "starts like the names of Paddock or the startd. Choose another.")
        merged[name.lower()] = (name, text)
    kept = {name: text for name, text in sorted(merged.values()) if text != "undefined"}
    return Setting(new, "" if new == "online" else classads.quote(given, "reason") if given else old.reason, kept)


def _refuse_taken(names: list[str], view: View, up: bool) -> None:
    """An attribute has one source, or its value depends on who wrote last."""
    listed = view.value("STARTD_ATTRS").upper().replace(",", " ").split()
    shown = {key.upper() for ad in daemons.slots(names) for key in ad} if up and names else set()
    for name in names:
        source = view.get(name).file
        if "paddock" in source.rpartition("/")[2] and source != ConfigFile(NAME).path:
            raise values.invalid("attributes", name, f"is declared in {source}. Change it where it is declared.")
        if name.upper() in shown and name.upper() not in listed:
            raise values.invalid("attributes", name, "is set by HTCondor or by a cron job. Choose another name.")


def _refuse_evictions() -> None:
    jobs = [str(ad.get("GlobalJobId")) for ad in daemons.slots(["GlobalJobId"], f"!({_HARMLESS})")]
    if jobs:
        raise PaddockError(
            f"A drain would evict {', '.join(jobs[:10])} at the end of a limited retirement. "
            "Use state=offline, which lets every job end, or set evict."
        )


def _read_back(old: Setting, new: Setting) -> None:
    wanted = {OFFLINE: "undefined", **new.file().attributes}
    # Only plain values can be compared. A name that was removed may still have a value from the site's files.
    plain = {
        name: text for name, text in wanted.items() if re.fullmatch(r'true|false|undefined|-?\d+|"[^"\\$]*"', text)
    }
    for name in {OFFLINE, *(name for name in plain if plain[name] != old.attributes.get(name))}:

        def shown(name: str = name) -> bool:
            return not daemons.slots(["Name"], f"DynamicSlot =!= true && {name} =!= {plain[name]}")

        what = f"the slots to show {name} = {plain[name]}, which condor_update_machine_ad can hide until a restart"
        daemons.wait(shown, what, 60)


def _cancel(request: str) -> None:
    """When a drain's last job ends, the startd sets all retirement to 0 until it sees, at a later poll, that the
    drain is complete. Cancelled in between, it keeps the 0, and the next drain evicts every job at once.
    """

    def settled() -> bool:
        return daemons.running().starters > 0 or not daemons.slots(["Name"], 'State != "Drained" || Activity != "Idle"')

    at = daemons.address()
    daemons.wait(settled, "the drain to complete")
    bindings.cancel_drain(at, request)
    daemons.wait(lambda: not daemons.current_drain(), "the drain to end")


def _converge_drain(old: Setting, new: Setting, reason: str, evict: bool, outcome: Outcome) -> None:
    request, found = daemons.current_drain() or ("", "")
    if found and not found.startswith(DRAIN):
        outcome.warnings.append(f"The startd has a drain that is not Paddock's ({found}). It stays.")
        return
    # A restart forgets the drain. It also leaves the node empty, and the file keeps it so.
    start = new.state == "drained" and (new.reason != old.reason or old.state != "drained")
    start = start or (new.state == "drained" and not found and daemons.running().starters > 0)
    if found and (start or new.state != "drained"):
        outcome.change("drain", found, "")
        if not outcome.check:
            _cancel(request)
    if start:
        outcome.change("drain", "", DRAIN + reason)
        if not outcome.check:
            if not daemons.drain(DRAIN + reason, "true" if evict else _HARMLESS):
                raise PaddockError("A drain would evict a job that has just started. Use state=offline, or set evict.")
            daemons.wait(daemons.current_drain, "the drain to begin")


def configuration() -> View:
    if not parser.installed() or "STARTD" not in (view := parser.read()).daemons:
        raise PaddockError("This host has no startd. Apply the role htcondor to it, or leave it out of the run.")
    return view


def converge(params: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    patience = 0 if values.is_empty(params["wait"]) else values.duration(params["wait"], "wait")
    view = configuration()
    with config.locked(outcome):
        old, up = read(), "STARTD" in daemons.running().children
        new = plan(old, params["state"], params["reason"], params["attributes"])
        if patience and new.state == "online":
            raise values.invalid("wait", params["wait"], "is for a node that takes no jobs. Add state=offline.")
        _refuse_taken([name for name in new.attributes if name not in old.attributes], view, up)
        asked = up and not values.is_empty(params["state"])
        if asked and new.state == "drained" and not params["evict"] and not daemons.current_drain():
            _refuse_evictions()
        with transaction() as undo:
            config.apply([new.file()], outcome, None)
            if not outcome.check:
                undo.callback(config.apply, [old.file()], Outcome(), None)
                if up:
                    _read_back(old, new)
            if asked:
                reason = " ".join(str(params["reason"] or f"see {REASON}").split())
                _converge_drain(old, new, reason, params["evict"], outcome)
    if patience and not outcome.check:
        daemons.wait(lambda: not daemons.running().starters, f"the jobs to end. The node stays {new.state}", patience)
    jobs = restart.running_jobs(daemons.running(), submitted=False)
    return {"state": new.state, "attributes": dict(new.attributes), "jobs": jobs[:MAX_LISTED]}
