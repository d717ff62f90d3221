"""Talking to systemd, and writing its unit files."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Sequence

from . import command, files, kernel, storage, values
from .files import File
from .outcome import Outcome

UNITS = "/etc/systemd/system"
RUNTIME_UNITS = "/run/systemd/system"
# Exists from the first edit of a unit until the reload, so a run that was killed between them is finished.
RELOAD_OWED = f"{storage.RUNTIME}/reload-owed"


def running() -> bool:
    return kernel.runs_systemd()


def systemctl(*argv: str, check: bool = True) -> str:
    return command.run(["systemctl", "--no-ask-password", *argv], check=check, timeout=600).stdout


def show(units: Sequence[str], *properties: str) -> dict[str, dict[str, str]]:
    """Properties of many units in one call, under the names that were asked for."""
    if not units:
        return {}
    blocks = systemctl("show", f"--property=Id,{','.join(properties)}", "--", *units).strip().split("\n\n")
    return {
        unit: {key: value for key, equals, value in (line.partition("=") for line in block.split("\n"))}
        for unit, block in zip(units, blocks)
    }


def service_names(value: object, name: str) -> list[str]:
    """Full unit names, from a list that may leave out ".service"."""
    units = []
    for given in values.names(value, name):
        stem = given.removesuffix(".service")
        other = re.search(r"\.(socket|target|slice|scope|timer|mount|path|device|swap)$", stem)
        if other or not re.fullmatch(r"\w[\w:.\\-]{0,150}(@[\w:.\\-]{1,80})?", stem, re.ASCII):
            raise values.invalid(name, given, "is not a service. Write it like squid or worker@1.service.")
        units.append(f"{stem}.service")
    return sorted(set(units))


def quote(text: str) -> str:
    """One word of a unit file, in which nothing is a specifier or an escape. ExecStart also needs $ doubled."""
    escaped = re.sub(r'[\\"\x00-\x1f\x7f]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'


def unit_text(**sections: Iterable[str]) -> str:
    """A unit file from its sections' lines: unit_text(Unit=[...], Service=[...])."""
    return files.HEADER + "\n".join("\n".join([f"[{name}]", *lines, ""]) for name, lines in sections.items())


def converge_units(wanted: Iterable[File], outcome: Outcome, undo: contextlib.ExitStack | None = None) -> bool:
    """Write unit files and drop-ins with at most one reload. Return whether any differed."""
    edits = [new for old, new in files.stale(wanted)]
    if not edits and not os.path.exists(RELOAD_OWED):
        return False
    if not edits:
        outcome.change("systemd", "reload owed", "reloaded")
    if outcome.check:
        files.converge(edits, outcome)
        return True
    if undo:
        undo.callback(_reload)
    storage.write(RELOAD_OWED, b"")
    files.converge(edits, outcome, undo)
    folders = {os.path.dirname(file.path) for file in edits if not file.present}
    files.remove_empty_folders(*(folder for folder in folders if folder.endswith(".d")))
    _reload()
    return True


def _reload() -> None:
    if running():
        systemctl("daemon-reload")
    storage.remove(RELOAD_OWED)
