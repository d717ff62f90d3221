"""Where this host's cgroups are mounted, and who manages them."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from typing import NamedTuple

from .. import kernel
from ..errors import PaddockError
from . import paths

ROOT = "/sys/fs/cgroup"
V1_CONTROLLERS = ("memory", "cpu", "cpuacct", "cpuset", "pids", "blkio", "freezer")


class Hierarchy(NamedTuple):
    """`mode` is v1, hybrid or v2. `mounts` has the root of each controller; on v2 they are all one."""

    mode: str
    mounts: Mapping[str, str]
    systemd: bool

    @property
    def unified(self) -> bool:
        return self.mode == "v2"

    @property
    def slices(self) -> bool:
        """Whether declared groups are systemd slices, as opposed to plain folders."""
        return self.unified and self.systemd

    def real(self, path: str) -> str:
        return paths.real(path, self.slices)

    def logical(self, real: str) -> str:
        return paths.logical(real, self.slices)

    def folder(self, real: str, controller: str = "memory") -> str:
        """The group's folder. Without that controller on v1, a path at which nothing exists."""
        mount = ROOT if self.unified else self.mounts.get(controller, f"{ROOT}/no-{controller}")
        return f"{mount}/{real}" if real else mount

    def folders(self, real: str) -> list[str]:
        """The group's folder in each hierarchy."""
        mounts = [ROOT] if self.unified else dict.fromkeys(self.mounts.values())
        return [f"{mount}/{real}" for mount in mounts]

    def group_of(self, pid: int | str, controller: str = "memory") -> str | None:
        """The real path of a process's group, or None if it has ended or is too deep for the kernel to say."""
        try:
            text = kernel.read(f"/proc/{pid}/cgroup") or ""
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            return None
        for line in text.split("\n"):
            controllers, colon, real = line.partition(":")[2].partition(":")
            if colon and ("" if self.unified else controller) in controllers.split(","):
                return real.lstrip("/")
        return None


def detect() -> Hierarchy:
    controllers = kernel.read(f"{ROOT}/cgroup.controllers")
    if controllers is not None:
        return Hierarchy("v2", dict.fromkeys(controllers.split(), ROOT), kernel.runs_systemd())
    mounts: dict[str, str] = {}
    mode = "v1"
    for line in (kernel.read("/proc/self/mounts") or "").split("\n"):
        point, kind, flags = line.split(" ")[1:4]
        if point.startswith(f"{ROOT}/") and kind == "cgroup2":
            mode = "hybrid"
        elif point.startswith(f"{ROOT}/") and kind == "cgroup" and os.path.isdir(point):
            for controller in set(flags.split(",")).intersection(V1_CONTROLLERS):
                mounts.setdefault(controller, point)
    if not mounts:
        raise PaddockError(f"No cgroup controller is mounted under {ROOT}.")
    return Hierarchy(mode, {name: mounts[name] for name in V1_CONTROLLERS if name in mounts}, kernel.runs_systemd())
