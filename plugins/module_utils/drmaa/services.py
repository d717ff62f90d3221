"""The services that get the variables: the host's for root, and otherwise the account's own."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Mapping, Sequence

from .. import command, files, systemd
from ..files import File
from ..outcome import Outcome
from .wiring import Place


def _user_systemctl(*argv: str) -> str:
    runtime = {"XDG_RUNTIME_DIR": os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.geteuid()}")}
    return command.run(["systemctl", "--user", *argv], check=False, env=runtime).stdout


def show(units: Sequence[str], place: Place) -> dict[str, dict[str, str]]:
    properties = ("LoadState", "MainPID", "ExecMainStartTimestampMonotonic")
    if not systemd.running():
        return {}
    if not place.home:
        return systemd.show(units, *properties)
    shown = {unit: _user_systemctl("show", f"--property={','.join(properties)}", "--", unit) for unit in units}
    return {unit: dict(line.partition("=")[::2] for line in text.splitlines()) for unit, text in shown.items()}


def loaded(shown: Mapping[str, Mapping[str, str]]) -> list[str]:
    return [unit for unit, facts in shown.items() if facts.get("LoadState") == "loaded"]


def converge(drop_ins: Sequence[File], place: Place, outcome: Outcome) -> None:
    if not place.home:
        systemd.converge_units(drop_ins, outcome)
    elif files.converge(drop_ins, outcome) and not outcome.check:
        files.remove_empty_folders(*(os.path.dirname(file.path) for file in drop_ins))
        _user_systemctl("daemon-reload")


def _lacks(facts: Mapping[str, str], variables: Mapping[str, str], drop_in: str, unwritten: Collection[str]) -> bool:
    try:
        with open(f"/proc/{facts['MainPID']}/environ", "rb") as file:
            has = set(file.read().split(b"\0"))
    except (FileNotFoundError, ProcessLookupError):
        return False
    except PermissionError:
        has = set()
    if all(os.fsencode(f"{name}={value}") in has for name, value in variables.items()):
        return False
    # A server that sets its process title overwrites what /proc shows, so its start time decides.
    started = time.time() - time.monotonic() + int(facts["ExecMainStartTimestampMonotonic"]) / 1e6
    return drop_in in unwritten or not os.path.exists(drop_in) or started < os.path.getmtime(drop_in)


def restart_pending(
    units: Sequence[str], variables: Mapping[str, str], place: Place, unwritten: Collection[str] = ()
) -> list[str]:
    """The services that run without the variables. In check mode, some drop-ins are still `unwritten`."""
    shown = show(units, place)
    return [unit for unit in loaded(shown) if _lacks(shown[unit], variables, place.drop_in(unit), unwritten)]
