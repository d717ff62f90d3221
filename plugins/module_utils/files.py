"""Files as a declaration: compare, show and write them."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, replace

from . import storage
from .outcome import Outcome

HEADER = "# Managed by Paddock. Edits are overwritten.\n"


@dataclass(frozen=True)
class File:
    """A file with `content`, a symbolic link to `target` or, with neither, nothing at that path."""

    path: str
    content: bytes | None = None
    target: str | None = None
    mode: int = 0o644
    owner: tuple[int, int] | None = None
    secret: bool = False

    @classmethod
    def text(cls, path: str, text: str | None, mode: int = 0o644) -> File:
        return cls(path, None if text is None else text.encode(), mode=mode)

    @property
    def present(self) -> bool:
        return self.content is not None or self.target is not None


def read(path: str) -> File:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return File(path)
    if stat.S_ISLNK(status.st_mode):
        return File(path, target=os.readlink(path))
    with open(path, "rb") as file:
        return File(path, file.read(), mode=stat.S_IMODE(status.st_mode), owner=(status.st_uid, status.st_gid))


def _differs(old: File, new: File) -> bool:
    if (old.content, old.target) != (new.content, new.target):
        return True
    return new.content is not None and (old.mode != new.mode or new.owner not in (None, old.owner))


def stale(wanted: Iterable[File]) -> list[tuple[File, File]]:
    """Each file that differs from what is wanted, as (old, new)."""
    pairs = ((replace(read(new.path), secret=new.secret), new) for new in wanted)
    return [(old, new) for old, new in pairs if _differs(old, new)]


def put(file: File) -> None:
    if file.content is not None:
        storage.write(file.path, file.content, file.mode, file.owner)
    elif file.target is not None:
        storage.link(file.path, file.target)
    else:
        storage.remove(file.path)


def _sides(old: File, new: File) -> list[str]:
    if old.content is not None and old.content == new.content:
        return [f"mode {side.mode:04o}, owner {side.owner or old.owner}" for side in (old, new)]
    if new.secret:
        return ["(a secret)" if old.present else "", "(a new secret)" if new.present else ""]
    return [
        f"link to {side.target}" if side.target else (side.content or b"").decode(errors="replace")
        for side in (old, new)
    ]


def converge(wanted: Iterable[File], outcome: Outcome, undo: contextlib.ExitStack | None = None) -> list[File]:
    """Make the files so, and return those that differed."""
    edits = stale(wanted)
    for old, new in edits:
        outcome.change(new.path, *_sides(old, new))
        if not outcome.check:
            put(new)
            if undo:
                undo.callback(put, old)
    return [new for old, new in edits]


def remove_empty_folders(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            os.rmdir(path)
