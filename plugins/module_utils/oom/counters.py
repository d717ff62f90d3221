"""The kernel's OOM counters and alarms for each group, in the same terms on v1 and v2."""

from __future__ import annotations

import contextlib
import os
import select
import time
from collections.abc import Callable
from dataclasses import dataclass

from .. import kernel
from . import linux
from .tree import Group, Tree

NEVER = float("-inf")
# How long after an alarm its kill may come: the kernel first prints a report, perhaps to a slow console.
WINDOW = 3.0


@dataclass
class Tally:
    """`kills` are those already explained. `hits` count the OOMs of the group's own limit, the last at `hit_at`.

    On v1, `signals` is all that the eventfd got, `alarms` those of them that were OOMs here or above, and
    `inherited` the parent's alarms from before. On v2, `below` counts the OOMs of limits further down.
    """

    kills: int = 0
    hits: int = 0
    hit_at: float = NEVER
    explained_at: float = NEVER
    descriptor: int | None = None
    peak: int | None = None
    signals: int = 0
    alarms: int = 0
    inherited: int = 0
    below: int = 0
    below_at: float = NEVER


class Counters:
    """One descriptor a group: an eventfd on v1, and on v2 memory.events, which sends no event unless it is open.

    `alarmed` gets each v1 group in which the kernel is about to look for a victim.
    """

    def __init__(self, tree: Tree, poller: select.epoll, alarmed: Callable[[Group], None]) -> None:
        self.tree, self._poller, self._alarmed = tree, poller, alarmed
        self.unified = tree.hierarchy.unified
        # Whether a group's counters include those of the groups below it, also of removed ones.
        self.nested = self.unified and "memory_localevents" not in (kernel.read("/proc/self/mounts") or "")
        self.tallies: dict[Group, Tally] = {}
        self._by_eventfd: dict[int, Group] = {}

    def arm(self, group: Group) -> None:
        tally, folder = self.tallies.setdefault(group, Tally()), self.tree.folder(group)
        if tally.descriptor is not None or not group.inode:
            return
        # The group may be gone or lack the controller, and v1's root has no alarms.
        with contextlib.suppress(OSError, kernel.Rejected), contextlib.ExitStack() as cleanup:
            if self.unified:
                tally.descriptor = os.open(f"{folder}/memory.events", os.O_RDONLY)
                return
            if group.parent:
                self.listen(group.parent)
                tally.inherited = self.tallies[group.parent].alarms
            control = os.open(f"{folder}/memory.oom_control", os.O_RDONLY)
            cleanup.callback(os.close, control)
            tally.descriptor = linux.eventfd()
            self._by_eventfd[tally.descriptor] = group
            self._poller.register(tally.descriptor, select.EPOLLIN)
            kernel.write(f"{folder}/cgroup.event_control", f"{tally.descriptor} {control}")

    def disarm(self, group: Group) -> None:
        if (descriptor := self.tallies[group].descriptor) is not None:
            self.tallies[group].descriptor = None
            if self._by_eventfd.pop(descriptor, None):
                self._poller.unregister(descriptor)
            os.close(descriptor)

    def kills(self, group: Group) -> int | None:
        """None once the group is gone."""
        file = "memory.events" if self.unified else "memory.oom_control"
        found = None if group.gone else kernel.read_keyed(f"{self.tree.folder(group)}/{file}").get("oom_kill")
        return found if found is not None and (not found or self.tree.alive(group)) else None

    def read_peak(self, group: Group) -> int | None:
        """The last known peak, if the group is gone."""
        file = "memory.peak" if self.unified else "memory.max_usage_in_bytes"
        if (text := kernel.read(f"{self.tree.folder(group)}/{file}")) and self.tree.alive(group):
            self.tallies[group].peak = int(text)
        return self.tallies[group].peak

    def ready(self, descriptor: int) -> None:
        if group := self._by_eventfd.get(descriptor):
            self.listen(group)

    def listen(self, group: Group) -> None:
        """Bring `hits` up to date."""
        tally = self.tallies[group]
        hits = self._events(group, tally) if self.unified else self._alarms(group, tally)
        if hits > tally.hits:
            tally.hits, tally.hit_at = hits, time.monotonic()
            self.read_peak(group)

    def _events(self, group: Group, tally: Tally) -> int:
        folder = self.tree.folder(group)
        total = 0 if group.gone else kernel.read_keyed(f"{folder}/memory.events").get("oom", 0)
        if not total or not self.tree.alive(group):
            return 0
        hits = kernel.read_keyed(f"{folder}/memory.events.local").get("oom", 0)
        if total - hits > tally.below:
            tally.below, tally.below_at = total - hits, time.monotonic()
        return hits

    def _alarms(self, group: Group, tally: Tally) -> int:
        """An OOM signals the group at its limit, then all below it. Removing a group signals it once more."""
        if tally.descriptor is None or not (fresh := linux.signals(tally.descriptor)):
            return 0
        tally.signals += fresh
        before = tally.alarms
        tally.alarms = max(before, tally.signals - (not self.tree.alive(group)))
        if tally.alarms == before:
            return 0
        self._alarmed(group)
        above = 0
        if group.parent in self.tallies and group.parent:
            self.listen(group.parent)
            above = self.tallies[group.parent].alarms - tally.inherited
        return tally.alarms - above


def _host_total() -> int:
    return int((kernel.read("/proc/vmstat") or "").partition("\noom_kill ")[2].partition("\n")[0] or 0)


class HostKills:
    """A host-wide OOM raises no alarm on v1, and the log may be silent. The host's total still moves.

    `unclaimed` are its recent kills that no record has explained.
    """

    def __init__(self) -> None:
        self._total, self.unclaimed, self.moved_at = _host_total(), 0, NEVER

    def sample(self) -> None:
        now, total = time.monotonic(), _host_total()
        if total != self._total:
            self.unclaimed += total - self._total
            self._total, self.moved_at = total, now
        elif now - self.moved_at > WINDOW:
            self.unclaimed = 0

    def claim(self, kills: int) -> None:
        self.sample()
        self.unclaimed = max(self.unclaimed - kills, 0)
