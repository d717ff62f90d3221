"""The master's list of submit hosts. Slurm has none: it trusts whoever holds the cluster's key."""

from __future__ import annotations

import re
import socket
from collections.abc import Mapping, Sequence

from .. import command, values
from ..errors import PaddockError
from ..outcome import Outcome
from . import diagnosis, install

# OpenPBS admits every host until acl_host_enable is set, which is the administrator's choice.
ATTRIBUTES = {"torque": "submit_hosts", "pbs": "acl_hosts"}


class Refused(PaddockError):
    def __init__(self, said: str) -> None:
        super().__init__(diagnosis.explain(said))
        self.said, self.problem = said, diagnosis.classify(said)


def host_name(value: object, name: str) -> str:
    text = values.word(value, name)
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,252}", text):
        raise values.invalid(name, value, "is not a host's name.")
    return text


def _ask(argv: Sequence[str], variables: Mapping[str, str]) -> str:
    done = command.run(argv, check=False, env=variables, timeout=30)
    said = done.stdout + done.stderr
    if "no submit host defined" in said:
        return ""
    if done.returncode:
        raise Refused(said)
    return done.stdout


def listed(engine: str, variables: Mapping[str, str]) -> list[str]:
    if engine == "gridengine":
        return _ask(["qconf", "-ss"], variables).lower().split()
    # qmgr folds long values, and goes on after a tab.
    text = _ask(["qmgr", "-c", f"list server {ATTRIBUTES[engine]}"], variables).partition("=")[2]
    return [name.lstrip("+") for name in re.sub(r"\s+", "", text).lower().split(",") if name]


def _entry(name: str, hosts: Sequence[str]) -> str | None:
    """The list may have the name under which the resolver knows the host."""
    return name if name in hosts else next((each for each in hosts if each == socket.getfqdn(name).lower()), None)


def is_registered(engine: str, name: str, variables: Mapping[str, str]) -> bool:
    """Ask from the submit host itself."""
    try:
        return engine == "slurm" or bool(_entry(name, listed(engine, variables)))
    except Refused as error:
        if error.problem == "not_submit_host":
            return False
        # Grid Engine shows the list only to administrative hosts, and tells a stranger that it is neither.
        if re.search("(no|not an) admin host", error.said):
            return True
        raise


def second_opinion(said: str, variables: Mapping[str, str]) -> str:
    """Grid Engine's library takes a quarrel about names for a master that is down. Its client knows better."""
    if "qmaster" in said and diagnosis.classify(said) == "master_down":
        try:
            listed("gridengine", {**variables, **install.client_path("gridengine", variables.get("SGE_ROOT", ""))})
        except PaddockError as error:
            if isinstance(error, Refused) and error.problem == "names_disagree":
                return error.said
    return said


def converge(
    engine: str, names: Sequence[str], present: bool, variables: Mapping[str, str], outcome: Outcome
) -> list[str]:
    """On the master or an administrative host. Return the list as it then is."""
    if engine == "slurm":
        return []
    before = listed(engine, variables)
    edits = [_entry(name, before) or name for name in names if bool(_entry(name, before)) != present]
    if not edits:
        return before
    after = [*before, *edits] if present else [name for name in before if name not in edits]
    outcome.change("submit hosts", "\n".join(before), "\n".join(after))
    if outcome.check:
        return after
    for name in edits:
        if engine == "gridengine":
            argv = ["qconf", "-as" if present else "-ds", name]
        else:
            argv = ["qmgr", "-c", f"set server {ATTRIBUTES[engine]} {'+' if present else '-'}= {name}"]
        try:
            _ask(argv, variables)
        except Refused:
            # Another run may have been quicker.
            if bool(_entry(name, listed(engine, variables))) != present:
                raise
    after = listed(engine, variables)
    if wrong := [name for name in edits if bool(_entry(name, after)) != present]:
        raise PaddockError(f"The master lists {', '.join(wrong)} under another name. Use one of {', '.join(after)}.")
    return after
