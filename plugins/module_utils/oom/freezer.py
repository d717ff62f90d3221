"""Holding a group still."""

from __future__ import annotations

import signal

from .. import kernel
from ..cgroup import members
from ..cgroup.hierarchy import Hierarchy


def freeze(hierarchy: Hierarchy, real: str, frozen: bool) -> None:
    """A frozen job cannot grow, and HTCondor does not take it for one that has ended."""
    file, value = (
        ("cgroup.freeze", int(frozen)) if hierarchy.unified else ("freezer.state", ("THAWED", "FROZEN")[frozen])
    )
    try:
        kernel.write(f"{hierarchy.folder(real, 'freezer')}/{file}", value)
    except kernel.Rejected:
        members.send([hierarchy.folder(real)], signal.SIGSTOP if frozen else signal.SIGCONT)
