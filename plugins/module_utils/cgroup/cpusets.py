"""v1's cpus and mems. A child must lie within its parent after every write, and inherits nothing."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Mapping

from .. import cpulist, kernel
from . import paths, walk

Ids = frozenset[int]


def read(mount: str, tops: Iterable[str], key: str) -> dict[str, Ids]:
    """The `cpus` or `mems` of the root ("") and of every group from `tops` down, by real path."""
    folders = [mount, *(folder for top in tops for folder in walk.subtree(f"{mount}/{top}"))]
    texts = {folder[len(mount) + 1 :]: kernel.read(f"{folder}/cpuset.{key}") for folder in folders}
    parsed = {text: cpulist.parse(text) for text in set(texts.values()) if text is not None}
    found: dict[str, Ids] = {}
    for real, text in texts.items():
        # A group may be made again between the reads of it and of its child.
        if text is not None and (not real or paths.parent(real) in found):
            found[real] = parsed[text]
    return found


def write(file: str, text: str) -> None:
    """Set one list. Children too deep for read() get the same, if they stand in the way."""
    try:
        kernel.write(file, text)
    except kernel.Rejected as error:
        if error.errno != errno.EBUSY:
            raise
        (folder, name), cuts = os.path.split(file), list[walk.Cut]()
        next(walk.subtree(folder, cuts), None)
        old = kernel.read(file)
        for step in walk.beyond(cuts):
            kernel.write(f"{step.folder}/{name}", old if step.entering else text)
        kernel.write(file, text)


def retarget(current: Mapping[str, Ids], pinned: Mapping[str, Ids | None]) -> dict[str, Ids]:
    """Every group's next ids. A pinned group gets its own or, with None, its parent's.

    The others behave as on v2: one that had all of its parent's ids follows it, and one that
    had fewer keeps those that are left, or else gets the parent's.
    """
    final = {"": current[""]}
    for real in sorted((current.keys() | pinned.keys()) - {""}):
        above = final[paths.parent(real)]
        if real in pinned:
            final[real] = pinned[real] or above
        elif current[real] == current[paths.parent(real)]:
            final[real] = above if current[real] else current[real]
        else:
            final[real] = (current[real] & above or above) if current[real] else current[real]
    return final


def steps(current: Mapping[str, Ids], final: Mapping[str, Ids]) -> list[tuple[str, Ids, Ids]]:
    """(group, old, new) in an order that the kernel accepts: widen from the top, then narrow from the bottom."""
    old = {real: current.get(real, frozenset()) for real in sorted(final)}
    wide = {real: old[real] | final[real] for real in old}
    widen = [(real, old[real], wide[real]) for real in old if wide[real] != old[real]]
    return widen + [(real, wide[real], final[real]) for real in reversed(old) if wide[real] != final[real]]
