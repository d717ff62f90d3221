"""The two ways to a task's group: root does the work itself, and an owner asks the broker."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping
from typing import Any

from .. import kernel
from ..cgroup import members
from ..errors import PaddockError
from . import group, leases
from .leases import Lease


class Direct:
    def __init__(self, options: Mapping[str, object]) -> None:
        self.lease = group.create(group.parse(options), leases.identify(os.getpid()))
        # v1 moves a lone thread without the lock that stops every fork on the host.
        file = "cgroup.procs" if group.host().unified else "tasks"
        try:
            self._files = [f"{folder}/{file}" for folder in group.entries(self.lease)]
        except BaseException:
            self.destroy()
            raise

    def enter(self) -> None:
        """Runs in the child, between fork and exec."""
        for file in self._files:
            kernel.write(file, 0)

    def destroy(self) -> dict[str, Any]:
        try:
            return group.destroy(self.lease)
        except PaddockError:
            # A process that hangs in the kernel outlives SIGKILL. The broker removes the group once it can.
            return group.measure(self.lease.real)


class Brokered:
    # Tasks that ended while the broker was down. It sweeps only after runners that die, and a worker lives long.
    _owed: set[str] = set()  # noqa: RUF012

    def __init__(self, options: Mapping[str, object]) -> None:
        from . import client  # Root does without it, and without the socket module.

        group.parse(options)
        self._client = client
        # First, because those tasks may hold cores that count against max_cores.
        for name in list(self._owed):
            try:
                client.ask("destroy", task=name)
            except client.Unreachable:
                raise
            except PaddockError:
                pass
            self._owed.discard(name)
        self.lease = Lease(**client.ask("create", options=options)["lease"])

    def enter(self) -> None:
        self._client.ask("enter", task=self.lease.name)

    def destroy(self) -> dict[str, Any]:
        try:
            return self._client.ask("destroy", task=self.lease.name)
        except PaddockError:
            # The broker is down, or the caller is no longer an owner. The report is due all the same.
            self._owed.add(self.lease.name)
        counted = group.measure(self.lease.real)
        members.send(group.folders(self.lease.real), signal.SIGKILL)
        return counted


def open_group(options: Mapping[str, object]) -> Direct | Brokered:
    return Brokered(options) if os.geteuid() else Direct(options)
