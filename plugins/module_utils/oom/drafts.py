"""Records of kernel OOMs, from the first kill until nothing more can be learnt."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .. import kernel
from ..cgroup import members, paths
from . import history
from .counters import WINDOW, Counters
from .history import Record
from .kmsg import Incident
from .tree import Group

# A startd answers slowly just when its host is short of memory.
NAME_WAIT = 20.0


@dataclass(eq=False)
class Draft:
    """A record that may still gain kills, when the kernel takes the `whole` group, or the name of its job."""

    record: Record
    group: Group | None
    since: float
    whole: bool = False
    incident: Incident | None = None

    def finished(self) -> Record:
        if self.incident and len(self.incident.killed) > (not self.whole):
            # The kernel counts the first victim of a whole group twice.
            self.record["kills"] = len(self.incident.killed)
        return {**self.record, **history.of_job(self.group.job if self.group else None)}


class Drafts:
    """`resolving` says whether the startd is being asked about a group. `recount` looks for further kills in one."""

    def __init__(
        self,
        counters: Counters,
        saved: Iterable[Record],
        resolving: Callable[[Group], bool],
        recount: Callable[[Group], None],
    ) -> None:
        self._counters, self._tree, self._resolving, self._recount = counters, counters.tree, resolving, recount
        self.open = [Draft(record, None, 0) for record in saved]

    def taken_whole(self, group: Group) -> bool:
        return any(draft.whole and draft.group is group for draft in self.open)

    def add(
        self, victim: Group, kills: int, cause: str | None, culprit: Group | None, incident: Incident | None
    ) -> None:
        """`culprit` is the group whose limit was hit."""
        now = time.monotonic()
        whole = [each for each in victim.upward() if self._goes_whole(each)]
        group = victim.holder or (whole[-1] if whole else victim)
        for draft in self.open:
            if draft.whole and draft.group in list(victim.upward()) and not incident:
                draft.record["kills"] += kills
                return
        own = culprit is not None and paths.within(culprit.real, group.real)
        limit = group.limit or (incident.limit if incident and culprit is group else None)
        peak = self._counters.read_peak(group) if group in self._counters.tallies else None
        record = history.new(
            "oom",
            time.time() - max(now - incident.at, 0) if incident else None,
            cgroup=group.name,
            real_path=None if group.name.endswith("/?") else group.real,
            kills=kills,
            cause="own" if own else cause,
            cause_cgroup=culprit.name or "/" if culprit else None,
            process=incident.process if incident else None,
            limit_bytes=limit,
            peak_bytes=peak or (limit if culprit is group else None),
        )
        self.open.append(Draft(record, group, now, bool(whole), incident))

    def _goes_whole(self, group: Group) -> bool:
        if not self._counters.unified or group.gone:
            return False
        return kernel.read(f"{self._tree.folder(group)}/memory.oom.group") == "1"

    def take_complete(self, now: float) -> list[Draft]:
        done = [draft for draft in self.open if self._complete(draft, now)]
        self.open = [draft for draft in self.open if draft not in done]
        return done

    def _complete(self, draft: Draft, now: float) -> bool:
        group = draft.group
        if not group or now - draft.since > NAME_WAIT:
            return True
        if draft.whole and now - draft.since < WINDOW:
            if self._tree.alive(group) and members.pids(self._tree.folder(group)):
                return False
            for each in group.upward():
                if each.inside and each in self._counters.tallies:
                    self._recount(each)
        return not self._resolving(group)
