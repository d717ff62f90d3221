"""Visiting the groups below one. An owner can nest them until no system call takes their paths."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# The kernel takes 4,096 bytes. This leaves room for a control file's name.
MAX_PATH = 4000
# A folder, and the name of a child whose path would be too long.
Cut = tuple[str, str]


class Step(NamedTuple):
    """Into or out of a group. `folder` leads to it, and `above` is its parent's descriptor, until the next step."""

    entering: bool
    folder: str
    above: int
    name: str


def _children(folder: str) -> list[str]:
    # A folder has two links, and one more for each child. Listing its files would cost far more.
    return [entry.name for entry in os.scandir(folder) if entry.is_dir()] if os.stat(folder).st_nlink > 2 else []


def subtree(folder: str, cuts: list[Cut] | None = None) -> Iterator[str]:
    """The folder and those below it that have a usable path, parents first. `cuts` gets the ways to the others."""
    pending = [folder]
    while pending:
        current = pending.pop()
        try:
            names = _children(current)
        except FileNotFoundError:
            continue
        for name in names:
            if len(os.fsencode(child := f"{current}/{name}")) <= MAX_PATH:
                pending.append(child)
            elif cuts is not None:
                cuts.append((current, name))
        yield current


def beyond(cuts: Iterable[Cut]) -> Iterator[Step]:
    """Go through the groups past the cuts. It builds no path and holds two descriptors, however deep they are."""
    for top, first in cuts:
        with contextlib.suppress(FileNotFoundError):
            yield from _descend(os.open(top, os.O_PATH), first)


def _descend(here: int, first: str) -> Iterator[Step]:
    trail: list[str] = []
    pending = [[first]]
    try:
        while trail or pending[-1]:
            entering = bool(pending[-1])
            name = pending[-1].pop() if entering else trail.pop()
            try:
                # A group can be renamed but not moved, so ".." leads back.
                left, here = here, os.open(name if entering else "..", os.O_PATH, dir_fd=here)
            except FileNotFoundError:
                if entering:
                    continue
                raise
            try:
                own, above = (here, left) if entering else (left, here)
                yield Step(entering, folder := f"/proc/self/fd/{own}", above, name)
            finally:
                os.close(left)
            if entering:
                trail.append(name)
                pending.append([])
                with contextlib.suppress(FileNotFoundError):
                    pending[-1] = _children(folder)
            else:
                pending.pop()
    finally:
        os.close(here)


def everything(folder: str) -> Iterator[str]:
    """Like subtree(), to any depth. A path is good only until the next one comes."""
    cuts: list[Cut] = []
    yield from subtree(folder, cuts)
    if cuts:
        yield from (step.folder for step in beyond(cuts) if step.entering)
