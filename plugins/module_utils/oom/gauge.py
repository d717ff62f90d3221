"""Deciding which groups to measure, so that a quiet host costs one read a tick however many groups it has.

A group that is new, or closing in on a threshold, is followed: it is measured at every tick. The odometer adds up the
growth of the policies' parents that those groups do not explain. No other group can have grown by much more, so one
with room for N bytes is left alone until the odometer has gone N/2 further.
"""

from __future__ import annotations

import heapq
import itertools
import time
from collections.abc import Callable, Iterable, Iterator

from ..cgroup import paths, usage
from .policy import MIB
from .tree import Group, Tree

# Bytes a second. No parent is assumed to grow faster.
TOP_SPEED = 4096 * MIB
TICK, SHORTEST_TICK, LONGEST_TICK = 0.04, 0.002, 0.25
# The most time that one tick spends on groups that are merely due.
SLICE = 0.005
# One group's growth can hide behind another's shrinking, so all are measured in turn, at this many a second.
ROUND_RATE = 30
# A group is followed from this many seconds before its threshold, until it has not been so near for FOLLOW_FOR.
NEAR, FOLLOW_FOR, MAX_NEW = 5, 1, 64
# The kernel updates its statistics in batches, so a parent and its children disagree by a little.
NOISE = 2 * MIB


class Gauge:
    """`look` measures a group, acts on it, and returns the bytes left to its next threshold, if it has one."""

    def __init__(self, tree: Tree, parents: Iterable[str], look: Callable[[Group], float | None]) -> None:
        self._tree, self._look = tree, look
        given = set(parents)
        self._levels = {real: 0 for real in given if not given.intersection(paths.lineage(real)[:-1])}
        self._odometer = self._unexplained = 0.0
        self._heap: list[tuple[float, int, Group]] = []
        # For each group: the number of its valid entry in the heap, its room, and when that was measured.
        self._known: dict[Group, tuple[int, float, float]] = {}
        self._followed_until: dict[Group, float] = {}
        self._round: list[Group] = []
        self._numbers = itertools.count()
        self._round_at = self._tick_at = 0.0

    def add(self, group: Group) -> None:
        """Measure a group at the next tick."""
        self._plan(group, 0, 0)
        if len(self._followed_until) < MAX_NEW:
            self._followed_until[group] = time.monotonic() + FOLLOW_FOR
        self._tick_at = min(self._tick_at, time.monotonic() + TICK)

    def remove(self, group: Group) -> None:
        self._known.pop(group, None)
        self._followed_until.pop(group, None)

    def _plan(self, group: Group, room: float, now: float) -> None:
        number = next(self._numbers)
        self._known[group] = (number, room, now)
        heapq.heappush(self._heap, (self._odometer + (max(room, MIB) / 2 if now else 0), number, group))

    def _measure(self, group: Group) -> float:
        """Return the seconds that the group needs to reach its threshold, at its present pace."""
        _number, before, then = self._known[group]
        room, now = self._look(group), time.monotonic()
        if room is None:
            self.remove(group)
            return LONGEST_TICK
        grown = before - room if then else 0
        # The growth of a group below this one would be counted twice.
        if group in self._followed_until and (group.holder or not group.children):
            self._unexplained -= grown
        left = room * (now - then) / grown if grown > 0 and room > 0 else float("inf")
        if left < NEAR:
            self._followed_until[group] = now + FOLLOW_FOR
        elif self._followed_until.get(group, now) < now:
            del self._followed_until[group]
        self._plan(group, room, now)
        # One still reading does not mean that its growth has ended.
        return min(left, max(room, 0) / TOP_SPEED * 2 + 5 * SHORTEST_TICK) if group in self._followed_until else left

    def step(self) -> float | None:
        """Return the seconds after which to call again."""
        now = time.monotonic()
        if not self._known:
            self._heap.clear()
            self._tick_at = now + TICK
            return None
        if now >= self._tick_at:
            self._tick_at = self._tick(now) + time.monotonic()
        return max(self._tick_at - time.monotonic(), 0)

    def _tick(self, now: float) -> float:
        soonest = min(map(self._measure, list(self._followed_until)), default=float("inf"))
        for real, before in self._levels.items():
            self._levels[real] = usage.unreclaimable(self._tree.hierarchy, real) if real in self._tree.groups else 0
            self._unexplained += self._levels[real] - before
        self._odometer += max(self._unexplained, 0)
        self._unexplained = min(max(self._unexplained, -NOISE), 0)
        if now >= self._round_at and not self._round:
            self._round_at = now + max(len(self._known) / ROUND_RATE, LONGEST_TICK)
            self._round = list(self._known)
            self._heap = sorted(entry for entry in self._heap if self._valid(*entry[1:]))
        deadline = time.monotonic() + SLICE
        for group in self._due():
            soonest = min(soonest, self._measure(group))
            if time.monotonic() > deadline:
                return min(SLICE, max(soonest / 2, SHORTEST_TICK))
        ahead = (self._heap[0][0] - self._odometer) / TOP_SPEED if self._heap else LONGEST_TICK
        return min(max(ahead, TICK), LONGEST_TICK, max(soonest / 2, SHORTEST_TICK))

    def _due(self) -> Iterator[Group]:
        while self._heap and self._heap[0][0] <= self._odometer:
            _at, number, group = heapq.heappop(self._heap)
            if self._valid(number, group):
                yield group
        while self._round:
            if (group := self._round.pop()) in self._known:
                yield group

    def _valid(self, number: int, group: Group) -> bool:
        return group in self._known and self._known[group][0] == number
