"""What the role `drmaa` set up, for the executor, the health check and the role's next run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .. import storage
from . import library

VERSION = 1
SYSTEM = f"{storage.CONFIG}/drmaa.json"
DEBIAN_SGE_ROOT = "/var/lib/gridengine"


def own_path() -> str:
    return SYSTEM if os.geteuid() == 0 else os.path.expanduser("~/.config/paddock/drmaa.json")


def load() -> dict[str, Any]:
    """The account's record or else the host's. Empty where the role has not run."""
    return storage.load(own_path(), VERSION) or storage.load(SYSTEM, VERSION)


def variables(record: Mapping[str, Any], engine: str | None = None) -> dict[str, str]:
    """What this process lacks to reach the engine: the role's variables, or else those of a stock install."""
    wanted = dict(record.get("environment", {})) if engine in (None, record.get("engine")) else {}
    if not wanted:
        root = os.environ.get("SGE_ROOT") or DEBIAN_SGE_ROOT
        if engine in (None, "gridengine") and os.path.isdir(root):
            wanted["SGE_ROOT"] = root
        places = (library.find(name, root) for name in ([engine] if engine else library.FOLDERS))
        if found := next(filter(None, places), None):
            wanted[library.VARIABLE] = found
    return {name: value for name, value in wanted.items() if not os.environ.get(name)}
