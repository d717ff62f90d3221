"""Models of no defragmentation, of condor_defrag and of the RAL script."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from .pool import Gate, Host, Pool, Running

RANKS: dict[str, Callable[[Host, float], float]] = {
    # The default rank is the least badput. Where jobs may retire for long, that is the fewest busy cores.
    "default": lambda host, now: host.cpus,
    # What the default comes to where retirement is short.
    "youngest": lambda host, now: -sum((now - job.start) * job.task.cpus for job in host.jobs.values()),
    "most-jobs": lambda host, now: len(host.jobs),
}
BACKFILLS: dict[str, Gate] = {
    "none": lambda host, line: False,
    "preemptable": lambda host, line: line.preemptable,
    "short": lambda host, line: line.limit <= 3600,
    "both-1h": lambda host, line: line.preemptable or line.limit <= 3600,
    "both-4h": lambda host, line: line.preemptable or line.limit <= 4 * 3600,
}


class Idle:
    """No defragmentation."""

    interval = math.inf

    def poll(self, pool: Pool) -> None:
        pass

    def ended(self, pool: Pool, job: Running) -> None:
        pass


@dataclass
class CondorDefrag:
    """Graceful drains with unlimited retirement. A drain is cancelled once `whole_cpus` and `whole_memory` are free."""

    per_hour: float
    max_concurrent: int
    whole_cpus: int
    whole_memory: int = 0
    rank: str = "default"
    backfill: str = "none"
    interval: float = 60

    def __post_init__(self) -> None:
        self._draining: dict[Host, set[int]] = {}
        self._random = random.Random(0)

    def _quota(self, now: float) -> int:
        """Whole drains are spread over the polls. What is left over comes at the turn of each hour and day."""
        rate = self.per_hour * self.interval / 3600
        quota = math.floor(rate + 1e-5)
        rest = (rate - quota) * 3600 / self.interval
        hourly = math.floor(rest + 1e-5)
        for extra, period in ((hourly, 3600), (round(24 * (rest - hourly)), 86400)):
            quota += extra if now % period < self.interval else 0
        return quota

    def _whole(self, host: Host) -> bool:
        return host.cpus >= self.whole_cpus and host.memory >= self.whole_memory

    def _resume(self, pool: Pool, host: Host) -> None:
        del self._draining[host]
        pool.set_gate(host, None)

    def poll(self, pool: Pool) -> None:
        # The cap is tested on the count before any drain is cancelled, and does not trim the quota.
        capped = len(self._draining) >= self.max_concurrent
        whole = [host for host in self._draining if self._whole(host)]
        for host in whole:
            self._resume(pool, host)
        if capped or not (quota := self._quota(pool.now)):
            return
        hosts = [host for host in pool.hosts if not host.gate and not self._whole(host) and host not in whole]
        self._random.shuffle(hosts)
        for host in sorted(hosts, key=lambda host: -RANKS[self.rank](host, pool.now))[:quota]:
            self._draining[host] = set(host.jobs)
            pool.set_gate(host, BACKFILLS[self.backfill])

    def ended(self, pool: Pool, job: Running) -> None:
        """When the last job from before the drain ends, those accepted since are evicted."""
        if job.host.gate:
            original = self._draining[job.host]
            original.discard(job.number)
            if not original:
                pool.evict(list(job.host.jobs.values()))
                self._resume(pool, job.host)


@dataclass
class Ral(Idle):
    """`default` nodes drain, or with more than `idle` large jobs waiting `high`, or with over `running` too `low`."""

    high: int = 60
    low: int = 20
    default: int = 2
    idle: int = 20
    running: int = 300
    cpus: int = 8
    interval: float = 60

    def __post_init__(self) -> None:
        self._random = random.Random(0)

    def poll(self, pool: Pool) -> None:
        busy = self.low if pool.large_running > self.running else self.high
        wanted = busy if pool.large_waiting > self.idle else self.default
        draining: list[Host] = []
        others: list[Host] = []
        for host in pool.hosts:
            if host.cpus + host.preemptable_cpus >= self.cpus:
                self._finish(pool, host)
            else:
                (draining if host.gate else others).append(host)
        if len(draining) > wanted:
            for host in sorted(draining, key=_killable)[: len(draining) - wanted]:
                pool.set_gate(host, None)
        elif len(draining) < wanted:
            # The script breaks ties in the collector's order, and would drain the same nodes again. This is kinder.
            self._random.shuffle(others)
            cores = pool.workload.cores
            others.sort(key=lambda host: -(cores - _killable(host)) / (self.cpus - _killable(host)))
            for host in others[: wanted - len(draining)]:
                pool.set_gate(host, BACKFILLS["preemptable"])

    def _finish(self, pool: Pool, host: Host) -> None:
        """Kill newest first, with or without demand. The script removes them, so they do not come back."""
        kills = _killable(host) // self.cpus * self.cpus - host.cpus
        if kills > 0:
            pool.evict(
                sorted((job for job in host.jobs.values() if job.task.preemptable), key=lambda job: -job.start)[:kills],
                requeue=False,
            )
        if kills > 0 or host.gate:
            pool.set_gate(host, None)


def _killable(host: Host) -> int:
    return host.cpus + host.preemptable_cpus
