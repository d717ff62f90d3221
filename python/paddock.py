"""Paddock from Python. Each name loads on first use, so `import paddock` costs next to nothing."""

from __future__ import annotations

import importlib
import os
import sys

_EXPORTS = {
    "main": "agents.main",
    "PaddockError": "plugins.module_utils.errors",
    **dict.fromkeys(("run", "start", "Task", "Report"), "plugins.module_utils.task.api"),
    **dict.fromkeys(("Executor", "Job", "JobResult", "JobFailed"), "plugins.module_utils.drmaa.api"),
}
__all__ = sorted(_EXPORTS)

_HERE = os.path.dirname(os.path.realpath(__file__))
if os.path.isfile(f"{_HERE}/bin/paddock"):
    import fcntl

    # This is a bundle on a host. The lock keeps an upgrade from pruning it while we run.
    _lock = os.open(_HERE, os.O_RDONLY)
    fcntl.flock(_lock, fcntl.LOCK_SH)
    sys.path.insert(0, _HERE)


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'paddock' has no attribute {name!r}")
    value = getattr(importlib.import_module(f"ansible_collections.paddock.batch.{_EXPORTS[name]}"), name)
    globals()[name] = value
    return value
