"""Converging owned configuration files: validate, write, read back, and tell the daemons."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from .. import files, storage
from ..errors import PaddockError
from ..files import File
from ..outcome import Outcome, transaction
from . import checks, clauses, daemons, knobs, parser, restart
from .configfile import ConfigFile
from .parser import View

LOCK = "htcondor"
INACTIVE: dict[str, Any] = {
    "activation": "none",
    "restarted": False,
    "restart_pending": False,
    "restart_knobs": [],
    "restart_reasons": [],
    "jobs_at_stake": [],
}


def locked(outcome: Outcome) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if outcome.check else storage.lock(LOCK)


def converge(config: ConfigFile, outcome: Outcome) -> dict[str, Any]:
    """Own one file, in any pool. It never restarts a daemon; ConfigFile(name) removes the file."""
    with locked(outcome):
        return apply([config], outcome, may_restart=None)


def _refuse_foreign(edits: Sequence[tuple[File, File]]) -> None:
    for old, _ in edits:
        ours = "paddock" in os.path.basename(old.path) or (old.content or b"").startswith(files.HEADER.encode())
        if (old.target or old.content) and not ours:
            raise PaddockError(f"{old.path} is not Paddock's. Choose another name, or remove that file.")


def _validate(configs: Sequence[ConfigFile], edited: bool, outcome: Outcome) -> View:
    """Return the candidate as the site wrote it, without the epilogue."""
    with parser.staged([*(config.file() for config in configs), File(clauses.HOOK)]) as stage:
        view = stage.read()
        # Only persistent settings are in files that differ from one daemon to the next.
        subsystems = [name for name in view.daemons if name in knobs.DAEMONS]
        persistent = view.enabled("ENABLE_PERSISTENT_CONFIG")
        views = [stage.read(name) if persistent else View(view.settings, name) for name in subsystems]
        known = set(parser.known_knobs())
        for config in configs:
            checks.winners(stage, views or [view], config)
            outcome.warnings.extend(checks.spelling(view, config, known))
            if edited:
                checks.expressions(view, config)
                checks.types(view, config, known)
    return view


def _activate(before: View | None, view: View) -> None:
    """Reconfig, and wait until the daemons show the new values."""
    now = daemons.running()
    if not now.master:
        return
    logs = daemons.Logs(view)
    daemons.reconfig(now.master)
    old = before.settings if before else {}
    changed = [key for key, each in view.settings.items() if key not in old or old[key].raw != each.raw]
    changed = [key for key in changed if view.settings[key].source != "<Detected>"]
    changed += [key for key in old if key not in view.settings]
    for name in ("MASTER", "STARTD", "SCHEDD", "COLLECTOR"):
        if name == "MASTER" or (name in now.children and name in view.daemons):
            _read_back(parser.read(name), changed, logs)
    if before and before.daemons != view.daemons:
        restart.remember(view, restart.wait_until_up(view, logs))


def _read_back(view: View, changed: Sequence[str], logs: daemons.Logs) -> None:
    names = list(dict.fromkeys(key.removeprefix(f"{view.subsystem}.") for key in changed))
    names = [name for name in names if "." not in name]
    # A daemon reads all files at once, so one knob proves it, unless runtime settings can mask some.
    maskable = [name for name in names[1:] if view.enabled("ENABLE_RUNTIME_CONFIG") and not name.startswith("PADDOCK_")]
    for knob in names[:1] + maskable:
        shown = functools.partial(_shows, view, knob, logs)
        daemons.wait(shown, f"the {view.subsystem.lower()} to show {knob} = {view.get(knob).raw}")


def _shows(view: View, knob: str, logs: daemons.Logs) -> bool:
    logs.check()
    setting = daemons.live(view.subsystem, knob)
    if setting.raw.split() == view.get(knob).raw.split():
        return True
    daemon = view.subsystem.lower()
    mends = {
        "<runtime>": f"Undo that with condor_config_val -{daemon} -runset {knob}",
        "<Environment>": f"Take _CONDOR_{knob} out of the service's environment",
    }
    if setting.source in mends:
        found = f"the {daemon} has {setting.raw} from {setting.source}"
        raise daemons.Final(f"{knob} would have no effect: {found}. {mends[setting.source]}.")
    return False


def _live() -> View | None:
    """None if the files on disk do not parse."""
    with contextlib.suppress(PaddockError):
        return parser.read()
    return None


def _revive() -> None:
    """After the old files are back: have the daemons read them, and start those that the new ones made exit."""
    master, view = daemons.running().master, _live()
    if master and view:
        logs = daemons.Logs(view)
        daemons.reconfig(master)
        with contextlib.suppress(PaddockError):
            for name in set(view.daemons).intersection(knobs.DAEMONS[1:]) - set(daemons.running().children):
                daemons.turn_on(name)
            now = restart.wait_until_up(view, logs)
            if restart.has_broken_slots(now) and restart.pending(view, now).knobs:
                restart.restart_if_idle(view, whole=False)
    storage.remove(daemons.RECONFIG_OWED)


def apply(
    configs: Sequence[ConfigFile],
    outcome: Outcome,
    may_restart: bool | None,
    extras: Sequence[File] = (),
    guard: Callable[[View], None] | None = None,
) -> dict[str, Any]:
    """Hold LOCK. With `may_restart` None, restarts are left to others and not even reported.

    `extras`, such as keys, go live together with the files. `guard` may refuse the candidate.
    """
    wanted = [config.file() for config in configs]
    edits = files.stale(wanted)
    _refuse_foreign(edits)
    if not parser.installed():
        if any(file.present for file in wanted) and not outcome.check:
            raise PaddockError("HTCondor is not installed on this host. Apply the role htcondor first.")
        wanted += [] if any(file.present for file in wanted) else clauses.unused([file.path for file in wanted])
        return _unvalidated([*extras, *wanted], "HTCondor is not installed", outcome)
    if outcome.check and any(checks.may_run_commands((new.content or b"").decode()) for _, new in edits):
        return _unvalidated([*extras, *wanted], "parsing it could run a command", outcome)
    candidate = _validate(configs, bool(edits), outcome)
    if guard:
        guard(candidate)
    # A file that others refer to comes before them and goes after them.
    wanted = [
        *(f for f in extras if f.present),
        *wanted,
        *clauses.epilogue(candidate),
        *(f for f in extras if not f.present),
    ]
    now, before = daemons.running(), _live()
    owed = bool(now.master) and os.path.exists(daemons.RECONFIG_OWED)
    stale = bool(files.stale(wanted))
    if stale or owed:
        restart.refuse_harmful_reconfig(before or candidate, candidate, now)
    if owed and not stale:
        outcome.change("HTCondor", "reconfig owed", "reconfigured")
    if before and not outcome.check:
        restart.remember(before, now)
    view = candidate
    with transaction() as undo:
        if outcome.check:
            files.converge(wanted, outcome)
        elif stale or owed:
            undo.callback(_revive)
            storage.write(daemons.RECONFIG_OWED, b"")
            files.converge(wanted, outcome, undo)
            view = parser.read()
            checks.composed(view)
            _activate(before, view)
            storage.remove(daemons.RECONFIG_OWED)
        elif before:
            checks.composed(before)
        result = dict(INACTIVE) if may_restart is None else restart.settle(view, outcome, may_restart, before)
    needs_restart = result["restarted"] or (stale and result["restart_pending"] and _restart_knobs_differ(before, view))
    activation = "restart" if needs_restart else "reconfig" if now.master and (stale or owed) else "none"
    return {**result, "activation": activation}


def _restart_knobs_differ(before: View | None, after: View) -> bool:
    return not before or any(
        knobs.needing_restart(before, each) != knobs.needing_restart(after, each) for each in knobs.RESTART
    )


def _unvalidated(wanted: Sequence[File], reason: str, outcome: Outcome) -> dict[str, Any]:
    for file in files.converge(wanted, outcome):
        if file.present and not file.secret:
            outcome.warnings.append(f"{file.path} was not validated, because {reason}.")
    return dict(INACTIVE)
