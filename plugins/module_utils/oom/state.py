"""What a watcher leaves for the next, and what others may read of it. It lasts until the host reboots."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from .. import storage
from ..errors import PaddockError

FORMAT = 1
PATH = f"{storage.RUNTIME}/oomwatch.json"
METRICS = f"{storage.STATE}/metrics/paddock_oomwatch.prom"


def load() -> dict[str, Any]:
    """Empty if it is damaged: the watcher then starts from what the kernel and the startd show."""
    with contextlib.suppress(PaddockError):
        return storage.load(PATH, FORMAT)
    return {}


def save(snapshot: Mapping[str, Any]) -> None:
    storage.write(PATH, storage.dump(snapshot, FORMAT).encode())
