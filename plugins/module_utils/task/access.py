"""Which users may use which groups."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from ..cgroup import paths, record
from ..cgroup.settings import Settings
from ..errors import PaddockError


@functools.lru_cache(maxsize=1)
def _by_owner(_edition: object) -> dict[int, dict[str, Settings]]:
    owned: dict[int, dict[str, Settings]] = {}
    for path, group in record.load().groups.items():
        if "owner" in group.settings:
            owned.setdefault(group.settings["owner"]["uid"], {})[path] = group.settings
    return owned


def owned(uid: int) -> Mapping[str, Settings]:
    """The user's groups."""
    return _by_owner(record.edition()).get(uid, {})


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
