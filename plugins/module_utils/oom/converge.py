"""Installing and removing the watcher, with what HTCondor needs to follow its orders."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import agent, bundle, command, files, storage, systemd, values
from ..cgroup import declaration, hierarchy, paths, record
from ..cgroup.hierarchy import Hierarchy
from ..errors import PaddockError
from ..files import File
from ..htcondor import config as htcondor
from ..htcondor import daemons, parser
from ..htcondor.clauses import Clauses, Hold
from ..htcondor.configfile import ConfigFile
from ..outcome import Outcome
from . import freezer, history, policy, state
from .policy import Config, Policy

NAME = "oomwatch"
CONDOR_FILE = "85-paddock-oomwatch"
# Room between the last threshold and the kernel's limit, in which the watcher must notice a job and freeze it.
MARGIN_RATIO, MARGIN_MB = 1.1, 256
SERVICE = (
    f"ExecReload={bundle.COMMAND} oom reload $MAINPID",
    "WatchdogSec=60",
    "# It must keep running, and keep its pages, while the host is out of memory.",
    *("OOMScoreAdjust=-1000", "OOMPolicy=continue", "MemoryMin=48M", "Nice=-10"),
    *("LimitNOFILE=524288", "LimitMEMLOCK=infinity", "TasksMax=1024"),
    "# HTCondor's tools prove who they are through the host's /tmp, so there is no PrivateTmp.",
    *("NoNewPrivileges=yes", "ProtectSystem=full", "ProtectHome=read-only", "ProtectKernelModules=yes"),
    *("RestrictNamespaces=yes", "RestrictRealtime=yes", "RestrictSUIDSGID=yes", "LockPersonality=yes"),
    "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK",
    "SystemCallArchitectures=native",
    "CapabilityBoundingSet=CAP_KILL CAP_DAC_OVERRIDE CAP_IPC_LOCK CAP_SYSLOG CAP_SETUID CAP_SETGID",
)


def _agent(config: Config) -> agent.Agent:
    return agent.Agent(
        NAME,
        "Paddock's OOM watch",
        "oom watch",
        SERVICE,
        [f"Before={daemons.SERVICE}"],
        [File(policy.PATH, storage.dump(policy.spell(config), policy.FORMAT).encode())],
    )


def condor_file(jobs: Policy | None) -> ConfigFile:
    if not jobs:
        return ConfigFile(CONDOR_FILE)
    reason, kill = f"MY.{policy.REASON}", f"MY.{policy.KILL}"
    return ConfigFile(
        CONDOR_FILE,
        knobs={
            "CGROUP_MEMORY_LIMIT_POLICY": "custom",
            "CGROUP_HARD_MEMORY_LIMIT_EXPR": f"ceiling(MY.Memory * {jobs.ratios[-1] * MARGIN_RATIO:g}) + {MARGIN_MB}",
        },
        clauses=Clauses(
            hold={"memory": Hold(f"isString({reason})", reason, str(policy.SUBCODE))}, kill={"memory": kill}
        ),
    )


def _bases(layout: Hierarchy, base: str) -> list[str]:
    """Where jobs are, and where they will be after a pending restart. It differs between HTCondor's versions."""
    homes = {""}
    if layout.unified:
        now = systemd.show([daemons.SERVICE], "ControlGroup")[daemons.SERVICE].get("ControlGroup", "")
        slices = {"system.slice", layout.real(policy.JOB_PATHS[0]), paths.parent(now.strip("/")) or "system.slice"}
        homes |= {*slices, *(f"{each}/{daemons.SERVICE}" for each in slices)}
    # Jobs stay where they began, also when the role htcondor sets or drops BASE_CGROUP.
    names = {os.path.normpath(f"/{base}").strip("/"), "htcondor"}
    names |= set() if layout.unified else {f"{policy.JOB_PATHS[0]}/htcondor"}
    return sorted(f"{home}/{name}".lstrip("/") for home in homes for name in names if name)


def _check_htcondor(config: Config, view: parser.View | None, outcome: Outcome) -> None:
    jobs = config.job_policy
    if jobs and view and "STARTD" in view.daemons and not view.value("BASE_CGROUP"):
        raise PaddockError(
            f"policies: a policy for HTCondor's jobs could never fire: {view.get('BASE_CGROUP').source} "
            "empties BASE_CGROUP, so jobs get no group. Set it to htcondor."
        )
    if jobs and not view:
        outcome.warnings.append(
            "HTCondor is not installed, so the policy for its jobs waits. Apply the role again then."
        )


def _check_groups(config: Config, layout: Hierarchy, outcome: Outcome) -> None:
    """A misspelt name would leave a policy idle, or a group unprotected. But a group may also come later."""
    known = {*declaration.BUILT_IN, *policy.JOB_PATHS, *record.salvage([]).groups}
    spellings = {path.lower(): path for path in known}
    for key in ("policies", "watch", "protected"):
        for given in getattr(config, key):
            names = itertools.takewhile(lambda name: set(name).isdisjoint("*?@"), given.split("/"))
            for path in paths.lineage("/".join(names)):
                if path in known or os.path.isdir(layout.folder(layout.real(path))):
                    continue
                if twin := spellings.get(path.lower()):
                    raise values.invalid(key, given, f"names no group, as letter case counts. Did you mean {twin}?")
                outcome.warnings.append(f"{key}: this host has no group {path} yet. Check the name.")
                break


def _check_programs(config: Config) -> None:
    for name, argv in {
        "hook": config.hook,
        **{f"policies: {p}: command": x.command for p, x in config.policies.items()},
    }.items():
        if argv and not shutil.which(argv[0], path=command.SYSTEM_PATH):
            raise values.invalid(
                name, argv[0], "is not a program on this host. Give its full path, and make it executable."
            )


def present(given: Mapping[str, Any], version: str, outcome: Outcome) -> dict[str, Any]:
    config, layout = policy.parse({key: given[key] for key in policy.SETTINGS}), hierarchy.detect()
    if "memory" not in layout.mounts:
        raise PaddockError(
            "The memory controller is off on this host. Remove cgroup_disable=memory from its boot line."
        )
    if not layout.systemd:
        raise PaddockError("The OOM watch needs systemd, which does not run on this host.")
    if not outcome.check:
        _check_programs(config)
    _check_groups(config, layout, outcome)
    view = parser.read() if parser.installed() else None
    _check_htcondor(config, view, outcome)
    executes = bool(view and "STARTD" in view.daemons)
    if view and executes:
        config = replace(config, bases=tuple(_bases(layout, view.value("BASE_CGROUP"))))
    if not (view and "SCHEDD" in view.daemons):
        config = replace(config, release=None)
    bundle.claim(NAME, version, outcome)
    _converge_htcondor(config.job_policy if executes else None, outcome)
    agent.converge(_agent(config), version, outcome)
    return {"jobs_watched": executes, "releases": bool(config.release)}


def _converge_htcondor(jobs: Policy | None, outcome: Outcome) -> None:
    wanted = condor_file(jobs)
    if jobs or os.path.exists(wanted.path) or os.path.exists(daemons.RECONFIG_OWED):
        htcondor.converge(wanted, outcome)


def absent(outcome: Outcome) -> None:
    # Without its clauses the startd ignores the orders that it has.
    _converge_htcondor(None, outcome)
    agent.remove(_agent(Config()), outcome)
    if not outcome.check:
        for episode in state.load().get("episodes", {}).values():
            if episode["stage"] == "hard" and not episode["dry_run"]:
                freezer.freeze(hierarchy.detect(), episode["real"], False)
    for path in filter(os.path.exists, (state.PATH, history.PATH, state.METRICS)):
        outcome.change(path, "present", "")
        if not outcome.check:
            storage.remove(path)
    if not outcome.check:
        files.remove_empty_folders(history.FOLDER, os.path.dirname(state.METRICS), storage.STATE)
