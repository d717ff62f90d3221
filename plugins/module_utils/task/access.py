"""Which users may use which groups."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping

from ..cgroup import paths, record
from ..cgroup.settings import Settings
from ..errors import PaddockError


@functools.lru_cache(maxsize=1)
def _owned(_versions: tuple[object, ...]) -> dict[int, dict[str, Settings]]:
    owned: dict[int, dict[str, Settings]] = {}
    for path, group in record.load().groups.items():
        if "owner" in group.settings:
            owned.setdefault(group.settings["owner"]["uid"], {})[path] = group.settings
    return owned


def _version(path: str) -> object:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def owned(uid: int) -> Mapping[str, Settings]:
    """The user's groups. The record is parsed again only when it has changed."""
    return _owned((_version(record.PERSISTENT), _version(record.TRANSIENT))).get(uid, {})


def require(uid: int, group: str) -> None:
    if uid and group not in owned(uid):
        yours = f"Yours: {', '.join(sorted(owned(uid)))}." if owned(uid) else "You own no group."
        raise PaddockError(f"{group}: only root and the group's owner may use it. {yours}")


def charged(uid: int, given: object, parent: str) -> str | None:
    """The group against whose max_cores a reservation counts: the given one, or the user's most generous."""
    if given is None and not uid:
        return None
    mine = owned(uid)
    under = sorted(path for path in mine if paths.within(path, parent))
    group = max(under, key=lambda path: mine[path].get("max_cores", 0), default=parent)
    group = group if given is None else paths.parse(given, "parent")
    require(uid, group)
    return group
