"""Marked blocks in files that belong to somebody else, and in the account's crontab."""

from __future__ import annotations

import dataclasses
import os
import shutil
from collections.abc import Collection, Mapping

from .. import command, files
from ..outcome import Outcome
from . import wiring


def _shown(text: str) -> str:
    """Only our block goes into a diff: the rest of a profile or a crontab may hold secrets."""
    return "".join(wiring.BLOCK.findall(text))


def crontab_obstacle() -> str | None:
    if not shutil.which("crontab", path=command.search_path()):
        return "crontab is not installed"
    done = command.run(["crontab", "-l"], check=False)
    if "\ufffd" in done.stdout:
        return "the crontab is not UTF-8, and would be damaged. Convert it with iconv"
    return done.stderr.strip() if done.returncode and "no crontab" not in done.stderr else None


def _crontab(block: str, outcome: Outcome) -> None:
    if crontab_obstacle():
        return
    old = command.run(["crontab", "-l"], check=False).stdout
    # A variable reaches only the lines below it.
    new = wiring.with_block(old, block, "The crontab", first=True)
    if new != old:
        outcome.change("crontab", _shown(old), _shown(new))
        if not outcome.check:
            command.run(["crontab", "-" if new else "-r"], stdin=new)


def _file(path: str, block: str, created: bool, outcome: Outcome) -> None:
    # Start-up files are often links into a repository.
    found = files.read(os.path.realpath(path))
    old = os.fsdecode(found.content or b"")
    # A stock .bashrc returns early unless the shell is interactive.
    new = wiring.with_block(old, block, path, first=path.endswith("rc"))
    if new != old:
        outcome.change(path, _shown(old), _shown(new))
        if not outcome.check:
            owner = None if os.geteuid() else found.owner
            files.put(dataclasses.replace(found, content=os.fsencode(new) if new or not created else None, owner=owner))


def converge(blocks: Mapping[str, str], created: Collection[str], outcome: Outcome) -> None:
    """An empty block is removed, and with it a file that was `created` for it and holds nothing else."""
    for path, block in blocks.items():
        if path == wiring.CRONTAB:
            _crontab(block, outcome)
        else:
            _file(path, block, path in created, outcome)
