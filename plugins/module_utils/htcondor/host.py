"""The role htcondor on one host, in one call."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from .. import bundle, command, files, storage, systemd, values
from ..errors import PaddockError
from ..files import File
from ..maintain import node
from ..outcome import Outcome
from . import (
    bindings,
    config,
    daemons,
    declaration,
    firewall,
    health,
    packages,
    parser,
    restart,
    schedd,
    security,
    sizing,
    slots,
)
from .configfile import ConfigFile
from .daemons import SERVICE
from .declaration import Declaration
from .parser import View
from .tokens import KEYS, TOKENS

SOURCES = ("auto", "distribution", "upstream", "none")
CLAIM = "htcondor"
FLAGS = {"firewall": True, "restart": True, "require_cgroups": True, "gpus": False, "retire_old_keys": False}
# The role removes only a package that it installed.
INSTALLED = f"{storage.STATE}/htcondor-installed.json"


def present(params: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    given_flags = {name: default if values.is_empty(params[name]) else params[name] for name, default in FLAGS.items()}
    params = {**params, **{name: values.boolean(value, f"htcondor_{name}") for name, value in given_flags.items()}}
    kept = security.held(ConfigFile(declaration.MAIN).path) if params["security"] == "keep" else None
    declared = declaration.parse(params, kept or params["credentials"])
    source = values.choice(params["install"], "htcondor_install", SOURCES)
    wanted, installed = packages.parse_version(params["version"]), packages.version()
    # Users of the pool get the command `paddock` and the Python package from it.
    bundle.claim(CLAIM, params["bundle"], outcome)
    result: dict[str, Any] = {"version": installed, "roles": declared.roles}
    if source != "none" and not packages.satisfies(installed, wanted):
        plan = packages.plan(source, wanted, packages.os_release(), params["mirror"] or packages.UPSTREAM)
        if not outcome.check:
            if installed:
                _prepare_upgrade(wanted, outcome)
            else:
                storage.write(INSTALLED, storage.dump({}, 1).encode())
            return {**config.INACTIVE, **result, "install": plan}
        outcome.change(
            "package condor", installed or "", f"{plan['package']} from {plan.get('repository', 'the distribution')}"
        )
    given = params["credentials"]
    if given and installed and declared.roles == ["execute"] and params["confirm_name"]:
        name = _own_name(declared)
        if not security.same_host(name, security.holder(given)):
            return {"host_name": name}
    with config.locked(outcome):
        return {**result, **_converge(declared, params, wanted if source != "none" else "", outcome)}


def _prepare_upgrade(wanted: str, outcome: Outcome) -> None:
    """On a host that the role meets for the first time, nothing yet keeps an upgrade from ending jobs."""
    files.converge(packages.guards(True, wanted, outcome), outcome)
    first = ConfigFile(declaration.DEFAULTS, declaration.UPGRADE_SAFELY)
    if not os.path.exists(first.path):
        config.converge(first, outcome)


def _own_name(declared: Declaration) -> str:
    with parser.staged([ConfigFile(declaration.MAIN, overrides=_naming(declared)).file()]) as stage:
        return stage.read().value("FULL_HOSTNAME")


def _naming(declared: Declaration) -> dict[str, object]:
    naming = ("NETWORK_HOSTNAME", "DEFAULT_DOMAIN_NAME", "NO_DNS")
    return {knob: value for knob, value in declared.main.overrides.items() if knob.upper() in naming}


def _converge(declared: Declaration, params: Mapping[str, Any], pinned: str, outcome: Outcome) -> dict[str, Any]:
    given, executes = params["credentials"], "execute" in declared.roles
    automatic = str(params["started"]).strip().lower() == "auto"
    start = systemd.running() if automatic else values.boolean(params["started"], "htcondor_started")
    seen: list[View] = []

    def guard(view: View) -> None:
        seen.append(view)
        if executes and start and params["require_cgroups"]:
            sizing.require_cgroups(view, packages.version() or "0")
        if declared.layout:
            slots.check_fit(declared.layout, _totals(view, declared))

    extras = health.scripts(declared.checks)
    if given:
        extras += [
            *security.wanted_files(given),
            *security.retirement(given, declared.roles, params["retire_old_keys"], outcome),
        ]
        for folder in (KEYS, TOKENS) if parser.installed() and not outcome.check else ():
            os.makedirs(folder, 0o700, exist_ok=True)
        if declared.roles == ["execute"] and os.path.exists(f"{KEYS}/POOL"):
            outcome.warnings.append(
                f"{KEYS}/POOL is not Paddock's. While a manager has the same key, this host can act as any other. "
                "Remove it from every host once no token needs it."
            )
    elif params["security"] != "keep":
        extras += security.removal()
    sizes = sizing.defaults(params["planned"] or {}, outcome.warnings) if executes else {}
    result = config.apply(declared.files(sizes), outcome, params["restart"], extras, guard)
    files.converge(packages.guards(True, pinned, outcome), outcome)
    port = seen[0].value("SHARED_PORT_PORT") if seen else ""
    # The daemons listen on the old port until they restart.
    if "SHARED_PORT_PORT" not in result["restart_knobs"]:
        firewall.converge((port if port.isdigit() else str(declaration.PORT)) if params["firewall"] else None, outcome)
    _run(start, seen[0] if seen else None, outcome)
    if executes and params["gpus"] and not (result["restart_pending"] or (outcome.check and result["restarted"])):
        _warn_of_no_gpus(outcome)
    return result


def _warn_of_no_gpus(outcome: Outcome) -> None:
    with contextlib.suppress(PaddockError):
        if "STARTD" in daemons.running().children and not daemons.slots(["Name"], "TotalGPUs > 0"):
            outcome.warnings.append(
                "htcondor_gpus is true, and HTCondor found no GPU. Run condor_gpu_discovery on the host."
            )


def _totals(view: View, declared: Declaration) -> dict[str, float]:
    def amount(*names: str) -> float:
        text = next(filter(None, map(view.value, names)), "0")
        return float(text if text.isdigit() else bindings.evaluate(text) or 0)

    custom = {
        name.lower(): float(text if text.isdigit() else text.count(",") + 1)
        for name, text in declared.resources.items()
    }
    memory = amount("MEMORY", "DETECTED_MEMORY") - amount("RESERVED_MEMORY")
    return {"cpus": amount("NUM_CPUS") or amount("DETECTED_CPUS"), "memory": memory, **custom}


def _run(start: bool, view: View | None, outcome: Outcome) -> None:
    links = f"{systemd.UNITS}/multi-user.target.wants"
    if os.path.isdir(systemd.UNITS) and not os.path.lexists(f"{links}/{SERVICE}") and _has_systemctl():
        outcome.change(SERVICE, "disabled", "enabled")
        if not outcome.check:
            systemd.systemctl("enable", SERVICE)
    if start and not daemons.running().master:
        outcome.change("HTCondor", "stopped", "running")
        if view and not outcome.check:
            restart.start(view)


def _has_systemctl() -> bool:
    return any(os.path.exists(f"{folder}/systemctl") for folder in ("/usr/bin", "/bin"))


def absent(outcome: Outcome) -> dict[str, Any]:
    """Stop HTCondor and remove what the role wrote. The spool and the logs stay."""
    owned = [ConfigFile(declaration.DEFAULTS), ConfigFile(declaration.MAIN)]
    manager = packages.family(packages.os_release())
    uninstall = os.path.exists(INSTALLED) and parser.installed()
    with config.locked(outcome):
        if uninstall or any(os.path.exists(each.path) for each in owned):
            _stop(_last_view(owned), outcome)
        result = config.apply(owned, outcome, None, [*security.removal(), *health.scripts([])])
        files.converge([*packages.guards(False, "", outcome), *packages.repository_removal()], outcome)
        firewall.converge(None, outcome)
        node.forget(outcome)
        files.converge([] if uninstall else [File(INSTALLED)], outcome)
        if not outcome.check:
            storage.remove(restart.STARTED_WITH)
            storage.remove(restart.CLOSED)
            files.remove_empty_folders(health.FOLDER, storage.CONFIG, storage.STATE)
    bundle.release(CLAIM, outcome)
    if uninstall and outcome.check:
        outcome.change("package condor", "installed", "")
    return {**result, "uninstall": manager} if uninstall and not outcome.check else result


def _last_view(owned: list[ConfigFile]) -> View:
    """A file of the role's that no longer parses must not keep itself from being removed."""
    if not parser.installed():
        return View({})
    with contextlib.suppress(PaddockError):
        return parser.read()
    with parser.staged([each.file() for each in owned]) as stage:
        return stage.read()


def _stop(view: View, outcome: Outcome) -> None:
    now = daemons.running()
    jobs = restart.running_jobs(now, submitted=False) + schedd.unfinished(view, now)
    if "NEGOTIATOR" in now.children:
        jobs += restart.pool_jobs()
    restart.refuse("HTCondor cannot be removed", sorted(set(jobs)))
    if now.master:
        outcome.change("HTCondor", "running", "stopped")
    if outcome.check:
        return
    with restart.closed(now, whole=True) as empty:
        restart.refuse("HTCondor cannot be removed", [] if empty else ["one has just started"])
        if now.master and restart.under_systemd():
            systemd.systemctl("stop", SERVICE)
        elif now.master:
            command.run(["condor_off", "-fast", "-master", "-addr", daemons.address("MASTER")])
        daemons.wait(lambda: not daemons.running().master, "HTCondor to stop")
    if _has_systemctl():
        systemd.systemctl("disable", SERVICE, check=False)
