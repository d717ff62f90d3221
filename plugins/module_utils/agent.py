"""Installing one of Paddock's daemons as a systemd service."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from . import bundle, files, storage, systemd
from .errors import PaddockError
from .files import File
from .outcome import Outcome, transaction


@dataclass(frozen=True)
class Agent:
    """`paddock ARGUMENTS` as paddock-NAME.service. `service` and `unit` are further lines of those sections.

    A changed `config` file reloads the agent if `service` has an ExecReload, and restarts it otherwise.
    """

    name: str
    description: str
    arguments: str
    service: Sequence[str] = ()
    unit: Sequence[str] = ()
    config: Sequence[File] = ()

    @property
    def unit_name(self) -> str:
        return f"paddock-{self.name}.service"

    @property
    def unit_path(self) -> str:
        return f"{systemd.UNITS}/{self.unit_name}"

    @property
    def wants_path(self) -> str:
        return f"{systemd.UNITS}/multi-user.target.wants/{self.unit_name}"

    @property
    def restart_owed(self) -> str:
        return f"{storage.RUNTIME}/{self.name}.restart-owed"


def units(agent: Agent, version: str) -> list[File]:
    text = systemd.unit_text(
        Unit=[f"Description={agent.description}", "StartLimitIntervalSec=0", *agent.unit],
        Service=[
            # The version makes an upgrade a change of the unit, and so a restart.
            f"Environment=PADDOCK_BUNDLE={version}",
            f"ExecStart={bundle.COMMAND} {agent.arguments}",
            *("Type=notify", "Restart=always", "RestartSec=1", *agent.service),
        ],
        Install=["WantedBy=multi-user.target"],
    )
    return [File.text(agent.unit_path, text), File(agent.wants_path, target=agent.unit_path)]


def _state(agent: Agent) -> str:
    return systemd.show([agent.unit_name], "ActiveState")[agent.unit_name]["ActiveState"]


def converge(agent: Agent, version: str, outcome: Outcome) -> None:
    """Install the agent and have it running. If it does not come up, its old files are put back."""
    if not systemd.running():
        raise PaddockError(f"{agent.unit_name} needs systemd, which does not run on this host.")
    bundle.claim(agent.name, version, outcome)
    wanted = units(agent, version)
    state = _state(agent)
    restart = state != "active" or bool(files.stale([*wanted, File(agent.restart_owed)]))
    if not restart and not files.stale(agent.config):
        return
    reloads = any(line.startswith("ExecReload=") for line in agent.service)
    verb = "reload" if reloads and not restart else "restart"
    with transaction() as undo:
        if not outcome.check:
            storage.write(agent.restart_owed, b"")
            undo.callback(
                systemd.systemctl,
                "try-restart" if state == "active" else "stop",
                agent.unit_name,
                check=False,
            )
        files.converge(agent.config, outcome, undo)
        systemd.converge_units(wanted, outcome, undo)
        outcome.change(agent.unit_name, state, f"{verb}ed")
        if not outcome.check:
            _activate(agent, verb)


def _activate(agent: Agent, verb: str) -> None:
    try:
        systemd.systemctl(verb, agent.unit_name)
    except PaddockError as error:
        log = systemd.systemctl("status", "--lines=8", "--full", agent.unit_name, check=False)
        raise PaddockError(f"{agent.unit_name} did not {verb}:\n{log}") from error
    storage.remove(agent.restart_owed)


def remove(agent: Agent, outcome: Outcome) -> None:
    """Stop the agent and remove its unit and its `config` files."""
    if systemd.running() and (state := _state(agent)) != "inactive":
        outcome.change(agent.unit_name, state, "stopped")
        if not outcome.check:
            systemd.systemctl("stop", agent.unit_name)
            systemd.systemctl("reset-failed", agent.unit_name, check=False)
    systemd.converge_units([File(agent.wants_path), File(agent.unit_path)], outcome)
    files.converge([File(agent.restart_owed), *(File(file.path, secret=file.secret) for file in agent.config)], outcome)
    bundle.release(agent.name, outcome)
