"""Finding each kernel OOM, its victim and its cause. Alarms and the log say when to look; the counters say what."""

from __future__ import annotations

import collections
import os
import select
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from .. import kernel
from ..cgroup import paths
from . import counters, kmsg
from .counters import WINDOW
from .drafts import Drafts
from .history import Record
from .tree import Group, Tree, display_name

# Several threads of one victim raise several alarms.
ECHO = 0.1
# A removed v1 group's last signal comes from a kernel worker, a little after rmdir.
LINGER = 1.0


class Explainer:
    """`saved` is an earlier watcher's snapshot. `resolving` says whether the startd is being asked about a group."""

    def __init__(
        self, tree: Tree, poller: select.epoll, saved: Mapping[str, Any], resolving: Callable[[Group], bool]
    ) -> None:
        self.tree = tree
        self.counters = counters.Counters(tree, poller, self._alarmed)
        self._tallies = self.counters.tallies
        self.log = kmsg.Log(saved.get("sequence"))
        self._saved: Mapping[str, list[int]] = saved.get("counters", {})
        self._covered: list[str] = saved.get("parents", [])
        self._incidents = [kmsg.Incident(**fields) for fields in saved.get("incidents", ())]
        self._drafts = Drafts(self.counters, saved.get("drafts", ()), resolving, self._collect)
        self._suspects: dict[Group, float] = {}
        self._unheard: set[Group] = set()
        self._departed: collections.deque[tuple[float, Group]] = collections.deque()
        # Where counters nest: the groups removed below each one since its totals were last explained.
        self._unsettled: dict[Group, list[Group]] = {}
        self._host = counters.HostKills()
        self._alarm_at = self._swept_at = counters.NEVER
        self.changed = True
        tree.on_add.append(self._added)
        tree.on_remove.append(self._removed)
        tree.on_change.append(self._touched)

    def started(self) -> None:
        """From here on, a new group's kills all count."""
        self._saved, self._covered = {}, self.tree.parents

    def snapshot(self) -> dict[str, Any]:
        live = ((group.inode, tally) for group, tally in self._tallies.items() if tally.kills or tally.hits)
        return {
            "parents": self.tree.parents,
            "sequence": self.log.parser.sequence,
            "counters": {str(inode): [tally.kills, tally.hits, tally.below] for inode, tally in live},
            "incidents": [asdict(incident) for incident in self._incidents],
            "drafts": [draft.record for draft in self._drafts.open],
        }

    def _added(self, group: Group) -> None:
        self.counters.arm(group)
        tally = self._tallies[group]
        pairs = ((group.real, parent) if group.inside else (parent, group.real) for parent in self._covered)
        known = any(paths.within(*pair) for pair in pairs)
        if str(group.inode) in self._saved:
            tally.kills, hits, tally.below = self._saved[str(group.inode)]
            tally.hits = hits if self.counters.unified else 0
        elif not known:
            self.counters.listen(group)
            tally.hit_at = tally.below_at = counters.NEVER
        kills = self.counters.kills(group) or 0
        if not known:
            tally.kills = kills
        elif kills > tally.kills and group.inside:
            self._unheard.add(group)
            self._suspect(group)

    def _removed(self, group: Group) -> None:
        self._departed.append((time.monotonic(), group))
        self.counters.listen(group)
        if self.counters.unified:
            self.counters.disarm(group)
        if self.counters.nested and group.parent and group.parent.inside:
            self._suspect(group.parent)
            self._unsettled[group.parent] = [
                *self._unsettled.get(group.parent, ()),
                *self._unsettled.pop(group, ()),
                group,
            ]

    def _touched(self, group: Group, file: str) -> None:
        if file == "cgroup.subtree_control":
            for child in group.children.values():
                self.counters.arm(child)
        elif file in ("", "memory.events"):
            self.counters.arm(group)
            self.counters.listen(group)
            self._suspect(group)

    def _suspect(self, group: Group, until: float = 0) -> None:
        if group.inside:
            self._suspects[group] = max(until, self._suspects.get(group, 0))

    def _alarmed(self, group: Group) -> None:
        """An alarm comes before its kill, so the group is read again for a while."""
        self._alarm_at = time.monotonic()
        self._suspect(group, self._alarm_at + WINDOW)

    def read_log(self) -> None:
        for incident in self.log.read():
            self.tree.update()
            if (group := self.tree.nearest(incident.victim)).inside:
                self._incidents.append(incident)
                self._alarmed(group)

    def sweep(self) -> None:
        """Call it each second."""
        self._host.sample()
        # The host's total moves just before the group's, so a kill is looked for in two sweeps at most.
        if self._host.unclaimed and not self.counters.nested and self._host.moved_at > self._swept_at - ECHO:
            self._swept_at = time.monotonic()
            for group in self.tree.groups.values():
                self._suspect(group)

    def step(self) -> tuple[list[Record], float | None]:
        """The records that are complete, and the seconds after which to call again."""
        now = time.monotonic()
        suspects = sorted(self._suspects, key=lambda group: -len(group.real))
        self._suspects = {group: until for group, until in self._suspects.items() if until > now}
        for group in suspects:
            self._collect(group)
        if not self.counters.nested:
            self._infer(now)
        for incident in list(self._incidents):
            self._settle(incident, now)
        while self._departed and now - self._departed[0][0] > LINGER:
            self._forget(self._departed.popleft()[1])
        if done := self._drafts.take_complete(now):
            self.changed = True
            self.read_log()  # It may name more victims by now.
        records = [draft.finished() for draft in done]
        if not (self._suspects or self._drafts.open or self._incidents):
            return records, None
        return records, min(max((now - self._alarm_at) / 8, 0.001), 0.1)

    def _forget(self, group: Group) -> None:
        self.counters.disarm(group)
        del self._tallies[group]
        self._suspects.pop(group, None)
        self._unheard.discard(group)
        self._unsettled.pop(group, None)

    def _collect(self, group: Group) -> None:
        tally, total = self._tallies[group], self.counters.kills(group)
        if total is None:
            return
        if self.counters.nested and total > tally.kills:
            # The kernel counts from the victim upward, so the children already show all that `total` holds.
            self.tree.update()
            self.tree.scan(group)
            for child in list(group.children.values()):
                if total > tally.kills:
                    self._collect(child)
        gone = [each for each in self._unsettled.pop(group, ()) if each in self._tallies]
        if (count := total - tally.kills) <= 0:
            return
        for each in group.upward() if self.counters.nested else [group]:
            self._tallies[each].kills += count
        self.read_log()
        self._attribute(group, gone, count)

    def _attribute(self, group: Group, gone: list[Group], count: int) -> None:
        """`count` kills were in this group or, where counters nest, in one of those below it that are `gone`."""
        nested = self.counters.nested
        found = [
            i for i in self._incidents if (self.tree.nearest(i.victim) is group if nested else i.victim == group.real)
        ]
        for incident in found[:count]:
            self._incidents.remove(incident)
            kills = count if incident is found[-1] else min(max(len(incident.killed), 1), count)
            self._draft(self._victim(incident), kills, incident)
            if not (count := count - kills):
                return
        # Groups below one that does not hand the controller down have no counters of their own.
        if gone and "memory" in (kernel.read(f"{self.tree.folder(group)}/cgroup.subtree_control") or ""):
            self._draft_departed(group, gone, count)
        else:
            self._draft(group, count)

    def _victim(self, incident: kmsg.Incident) -> Group:
        """The group that the log names: a live one, one just removed, or a stand-in for one never seen."""
        nearest = self.tree.nearest(incident.victim)
        for group in (nearest, *(group for _, group in reversed(self._departed))):
            if group.real == incident.victim:
                return group
        name = display_name(self.tree.hierarchy, incident.victim)
        return Group(incident.victim, name, nearest, 0, True, gone=True, holder=nearest.holder)

    def _draft_departed(self, parent: Group, gone: list[Group], count: int) -> None:
        """The victim's group was removed before its counter was read. Name it only if one candidate stands out."""
        drafted = [group for group in gone if self._drafts.taken_whole(group)]
        hit = [group for group in gone if self._unexplained(group)]
        candidates = drafted or hit or [group for group in gone if not any(other.parent is group for other in gone)]
        if len(candidates) == 1 or (hit and len(candidates) <= count):
            for group in candidates:
                self._draft(group, 1 + (count - len(candidates)) * (group is candidates[0]))
        else:
            name = f"{parent.name}/?"
            self._draft(Group(f"{parent.real}/?", name, parent, 0, True, gone=True, holder=parent.holder), count)

    def _unexplained(self, group: Group) -> bool:
        tally = self._tallies[group]
        return tally.hit_at > max(tally.explained_at + ECHO, time.monotonic() - WINDOW)

    def _infer(self, now: float) -> None:
        """On v1 a counter goes with its group. An alarm for a limit, and a kill on the host, then prove the OOM."""
        if now - self._alarm_at > WINDOW:
            return
        for group in filter(self._unexplained, {*self._suspects, *(group for _, group in self._departed)}):
            # Those that were there for the alarm, and are not an earlier OOM's victims.
            gone = [each for _, each in self._departed if group in each.upward() and self._may_be_victim(each)]
            # A living group's victim may yet show in a counter.
            ripe = group.gone or (gone and now - self._tallies[group].hit_at > ECHO)
            if ripe and group.inside:
                self._host.sample()
                self.read_log()
                if self._host.unclaimed and not any(paths.within(i.victim, group.real) for i in self._incidents):
                    for each in group.downward():
                        self._collect(each)
                    if self._unexplained(group):
                        self._draft(group, 1) if group.gone else self._draft_departed(group, gone, 1)

    def _may_be_victim(self, group: Group) -> bool:
        tally = self._tallies[group]
        return tally.explained_at == counters.NEVER and bool(tally.alarms or not group.inode)

    def _settle(self, incident: kmsg.Incident, now: float) -> None:
        """The log alone tells of a kill whose counter is lost."""
        late, victim = now - self._alarm_at > WINDOW, self._victim(incident)
        if late or (incident.killed and not self.counters.nested and not self.tree.alive(victim)):
            self._incidents.remove(incident)
            if incident.killed:
                self._draft(victim, len(incident.killed), incident)

    def _culprit(self, victim: Group) -> tuple[str | None, Group | None]:
        """The cause and the group whose limit was hit, from the alarms alone."""
        recent = time.monotonic() - WINDOW
        lineage = [group for group in victim.upward() if group in self._tallies]
        for group in lineage:
            self.counters.listen(group)
        hit = [group for group in lineage if self._tallies[group].hit_at > recent]
        below = victim.gone and any(self._tallies[group].below_at > recent for group in lineage if not group.gone)
        if fresh := [group for group in hit if self._unexplained(group)] or ([] if below else hit):
            return "parent", max(fresh, key=lambda group: self._tallies[group].hit_at)
        if below:
            return "own", victim
        if self.counters.unified or (victim not in self._unheard and time.time() - victim.seen > LINGER):
            return "host", None
        # It happened before the alarm was set. A peak at the limit is the only trace that v1 keeps.
        full = victim.limit and (self.counters.read_peak(victim) or 0) >= victim.limit
        return ("own", victim) if full else (None, None)

    def _draft(self, victim: Group, kills: int, incident: kmsg.Incident | None = None) -> None:
        self.changed = True
        self._host.claim(kills)
        cause, culprit = self._culprit(victim)
        if incident:
            cause = "host" if incident.culprit is None else "parent"
            culprit = next((group for group in victim.upward() if group.real == incident.culprit), None)
        self._unheard.discard(victim)
        now = self._alarm_at = time.monotonic()
        for each in (victim, culprit):
            if each in self._tallies and each:
                self._tallies[each].explained_at = now
        self._drafts.add(victim, kills, cause, culprit, incident)

    def close(self) -> None:
        for group in self._tallies:
            self.counters.disarm(group)
        if self.log.descriptor is not None:
            os.close(self.log.descriptor)
