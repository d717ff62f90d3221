"""Acting on policies: ask once, then kill. Each step is saved before it is taken."""

from __future__ import annotations

import collections
import json
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from ..cgroup import members, usage
from . import freezer, history, startd, victims
from .gauge import SHORTEST_TICK, TICK, TOP_SPEED, Gauge
from .history import Record
from .policy import Config, Policy
from .startd import Job, Startd
from .tree import Group, Tree

CHECK_EVERY = 0.05
# A job's grace begins when the startd signals it, or after this many seconds if it does not.
STARTD_DELAY = 20


@dataclass
class Episode:
    """A group that is being stopped. Its grace runs from `since`, `pids` were asked, and `reason` is for a hold."""

    real: str
    stage: str
    since: float
    dry_run: bool
    peak: int = 0
    pids: list[int] = field(default_factory=list)
    reason: str = ""
    counted: bool = False
    # Whether the last kill fell behind the group's forks. New pids are then no newcomers.
    outrun: bool = False


class Enforcer:
    """`emit` saves the state with a record. `site_command` runs a policy's command without waiting for it."""

    def __init__(
        self,
        tree: Tree,
        config: Config,
        scheduler: Startd,
        saved: Mapping[str, Any],
        counts: collections.Counter[str],
        emit: Callable[[Record], None],
        site_command: Callable[[tuple[str, ...], str, Mapping[str, str]], None],
    ) -> None:
        self.tree, self._config, self._startd, self._counts = tree, config, scheduler, counts
        self._emit, self._site_command = emit, site_command
        self._saved_episodes: Mapping[str, dict[str, Any]] = saved.get("episodes", {})
        self._saved_jobs: Mapping[str, Job] = saved.get("jobs", {})
        self._recent = collections.deque[float](saved.get("victims", ()))
        self.episodes: dict[Group, Episode] = {}
        self._jobs: set[Group] = set()
        self._capped: set[Group] = set()
        self._check_at = self._relieve_at = 0.0
        self.changed = False
        parents = [*map(tree.hierarchy.real, config.policies), *(config.bases if config.job_policy else ())]
        self._gauge = Gauge(tree, parents, self._look)
        scheduler.named, scheduler.answered = self._named, self._answered
        tree.on_add.append(self._added)
        tree.on_remove.append(self._removed)
        tree.on_change.append(self._touched)

    def snapshot(self) -> dict[str, Any]:
        return {
            "episodes": {str(group.inode): asdict(episode) for group, episode in self.episodes.items()},
            "jobs": {str(group.inode): group.job for group in self._jobs},
            "victims": list(self._recent),
        }

    def _added(self, group: Group) -> None:
        if job := self._saved_jobs.get(str(group.inode)):
            group.job = job
            self._named(group)
        elif group.holder is group:
            self._startd.look_up(group)
        self._touched(group, "")
        if fields := self._saved_episodes.get(str(group.inode)):
            episode = Episode(**fields)
            if victims.rule(self._config, group) and episode.dry_run == self._config.dry_run:
                self.episodes[group] = episode
            elif not episode.dry_run:
                freezer.freeze(self.tree.hierarchy, group.real, False)
                if group.job:
                    self._startd.withdraw()

    def _removed(self, group: Group) -> None:
        self._gauge.remove(group)
        self._capped.discard(group)
        self.changed |= group in self._jobs or group in self.episodes
        self._jobs.discard(group)
        self.episodes.pop(group, None)

    def _touched(self, group: Group, file: str) -> None:
        if file in ("", "memory.max", "memory.limit_in_bytes") and victims.rule(self._config, group):
            self._gauge.add(group)

    def _named(self, group: Group) -> None:
        if not group.gone:
            self._jobs.add(group)
            self.changed = True
            self._touched(group, "")

    def _used(self, group: Group) -> int:
        return usage.unreclaimable(self.tree.hierarchy, group.real)

    def _look(self, group: Group) -> float | None:
        rule, episode = victims.rule(self._config, group), self.episodes.get(group)
        if not rule or (episode and episode.stage == "hard"):
            return None
        policy, base = rule
        used = self._used(group)
        kind, room = policy.decide(base, used, asked=bool(episode))
        if episode:
            episode.peak = max(episode.peak, used)
        if kind and self._confirmed(group, kind):
            self._act(group, policy, kind, kind, used)
        return room

    def _confirmed(self, group: Group, kind: str) -> bool:
        """Read all again: the limit may just have been raised, or the name given to a new group."""
        self.tree.read_limit(group)
        rule = victims.rule(self._config, group)
        if not rule or rule[0].decide(rule[1], self._used(group), group in self.episodes)[0] != kind:
            return False
        return self._populated(group) and not self._spared(group)

    def _spared(self, group: Group) -> bool:
        return victims.spared(self.tree, self._config, group)

    def _populated(self, group: Group) -> bool:
        return bool(members.pids(self.tree.folder(group))) and self.tree.alive(group)

    def _admit(self, group: Group, now: float) -> bool:
        """The cap counts victims, so it never holds back the kill of one that was already asked."""
        while self._recent and now - self._recent[0] > 60:
            self._recent.popleft()
        if len(self._recent) >= self._config.max_kills_per_minute:
            self._counts["kills_capped"] += group not in self._capped
            self._capped.add(group)
            return False
        self._capped.discard(group)
        self._recent.append(now)
        return True

    def _act(self, group: Group, policy: Policy, kind: str, trigger: str, used: int, **cause: object) -> None:
        now, dry_run, folder = time.monotonic(), self._config.dry_run, self.tree.folder(group)
        earlier = self.episodes.get(group)
        if not earlier and not self._admit(group, now):
            return
        pids = sorted(members.pids(folder))
        peak = max(used, earlier.peak if earlier else 0)
        episode = self.episodes[group] = Episode(group.real, kind, now, dry_run, peak, pids[:1000])
        if group.job:
            episode.since += 0 if dry_run else STARTD_DELAY
            episode.reason = startd.hold_reason(group.job, peak, trigger == "short")
        facts = {"cgroup": group.name, "real_path": group.real, "cause": "own", "cause_cgroup": group.name, **cause}
        sizes = {"limit_bytes": group.limit, "usage_bytes": used, "peak_bytes": peak}
        record = history.new(
            kind, None, trigger=trigger, dry_run=dry_run, kills=len(pids), **facts, **sizes, **history.of_job(group.job)
        )
        self._emit(record)
        if dry_run:
            return
        if kind == "hard":
            self._stop(group, episode)
            if group.job:
                victims.offer_to_kernel(folder)
        elif policy.command:
            env = {"PADDOCK_CGROUP": group.name, "PADDOCK_CGROUP_FOLDER": folder}
            self._site_command(policy.command, json.dumps(record) + "\n", env)
        elif not group.job:
            members.send([folder], signal.SIGTERM)

    def _stop(self, group: Group, episode: Episode) -> None:
        """HTCondor takes an outside SIGKILL for a normal end, so a job is only frozen, and the startd kills it."""
        if group.job:
            freezer.freeze(self.tree.hierarchy, group.real, True)
        else:
            episode.outrun = not victims.kill(self.tree.hierarchy, group.real)

    def _follow_up(self, group: Group, episode: Episode, now: float) -> None:
        rule, used = victims.rule(self._config, group), self._used(group)
        pids = members.pids(self.tree.folder(group))
        over = rule is not None and used > rule[0].ratios[0] * rule[1]
        # Those who were asked have left, and others now use the group.
        left = not (group.job or over or episode.outrun) and pids.isdisjoint(episode.pids)
        calm = episode.dry_run and not over and not group.job
        if not (rule and pids and self.tree.alive(group)) or left or calm or self._spared(group):
            del self.episodes[group]
            self.changed = True
            self._touched(group, "")
            if not group.job and episode.stage == "hard" and not episode.dry_run and self.tree.alive(group):
                freezer.freeze(self.tree.hierarchy, group.real, False)  # A watcher may have died while it killed.
        elif episode.stage == "hard":
            if not episode.dry_run:
                self._stop(group, episode)
        elif now - episode.since >= rule[0].grace:
            self._act(group, rule[0], "hard", "grace", used)
        elif over and not episode.counted and now - episode.since > 1:
            episode.counted = True
            self._counts["kills_under_way"] += 1

    def _answered(self, running: Mapping[str, Job]) -> None:
        for group, episode in self.episodes.items():
            if not (job := group.job) or episode.dry_run:
                continue
            still = running.get(job["slot"], {})
            ended = (still.get("global_id"), still.get("started")) != (job["global_id"], job["started"])
            if ended or still["leaving"]:
                episode.since = min(episode.since, time.monotonic())
            # Once the startd has let go of a job, what is left in its group can be killed without being misread.
            if ended and episode.stage == "hard" and self.tree.alive(group):
                victims.kill(self.tree.hierarchy, group.real)

    def _relieve(self, policy: Policy) -> float:
        """In each parent that runs short, stop the job furthest over its request. Return the seconds to wait."""
        parents = {each for job in self._jobs for each in job.upward() if each.limit and not each.holder}
        total, available = victims.host_memory()
        rooms: dict[Group | None, float] = {None: available - victims.reserve(total, policy.short)}
        for parent in parents:
            limit = parent.limit or 0
            rooms[parent] = limit - self._used(parent) - victims.reserve(limit, policy.short)
        for short, room in rooms.items():
            if room < 0:
                self._make_room(policy, short, -room)
        least = min(rooms.values())
        return min(max(least / TOP_SPEED, 5 * SHORTEST_TICK if least > 0 else TICK), 1)

    def _make_room(self, policy: Policy, parent: Group | None, needed: float) -> None:
        jobs = {}
        for group in self._jobs:
            if group.job and (parent is None or parent in group.upward()):
                used, episode = self._used(group), self.episodes.get(group)
                if episode and episode.stage == "hard":
                    needed -= used
                elif victims.rule(self._config, group) and (
                    used <= group.job["request_bytes"] or self._populated(group)
                ):
                    jobs[group] = (used, group.job["request_bytes"])
        if needed > 0 and (victim := victims.furthest_over(jobs)):
            cause = (
                {"cause": "parent", "cause_cgroup": parent.name or "/"}
                if parent
                else {"cause": "host", "cause_cgroup": None}
            )
            self._act(victim, policy, "hard", "short", jobs[victim][0], **cause)

    def step(self) -> float | None:
        """Return the seconds after which to call again."""
        try:
            return self._step()
        finally:
            # Trouble with one group must not keep the others' holds from the startd.
            live = ((group.job, episode) for group, episode in self.episodes.items() if not episode.dry_run)
            self._startd.order([(job, episode.reason, episode.stage == "hard") for job, episode in live if job])

    def _step(self) -> float | None:
        waits, now = [self._gauge.step()], time.monotonic()
        if self._jobs and (policy := self._config.job_policy):
            if now >= self._relieve_at:
                self._relieve_at = now + self._relieve(policy)
            waits.append(self._relieve_at - now)
        if self.episodes:
            if now >= self._check_at:
                for group, episode in list(self.episodes.items()):
                    self._follow_up(group, episode, now)
                self._check_at = now + CHECK_EVERY + 10 * (time.monotonic() - now)
            waits.append(self._check_at - now)
        return min((wait for wait in waits if wait is not None), default=None)
