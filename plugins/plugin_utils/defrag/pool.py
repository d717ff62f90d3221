"""An event-driven model of a pool. A policy acts on it by putting gates on nodes and by evicting jobs.

Matching takes no time, and large jobs are offered every room first, under every policy alike.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from .traces import Task
from .workloads import Workload


class Line(deque[list[Any]]):
    """Waiting jobs that every gate treats alike, in order, each as [rank, task]. The task is None once it starts."""

    def __init__(self, cpus: int, memory: int, preemptable: bool, limit: float) -> None:
        self.cpus, self.memory, self.preemptable, self.limit = cpus, memory, preemptable, limit


class Running:
    __slots__ = ("host", "number", "rank", "start", "task", "view")

    def __init__(self, number: int, task: Task, rank: int, host: Host, start: float) -> None:
        self.number, self.task, self.rank, self.host, self.start = number, task, rank, host, start
        self.view: Any = None


class Host:
    """`cpus` and `memory` are what is free. A `gate` is a START expression."""

    def __init__(self, name: str, cpus: int, memory: int) -> None:
        self.name, self.cpus, self.memory = name, cpus, memory
        self.jobs: dict[int, Running] = {}
        self.gate: Gate | None = None
        self.preemptable_cpus = 0


Gate = Callable[[Host, Line], bool]


class Policy(Protocol):
    """`poll` is called every `interval` seconds, and `ended` after a job has left its node."""

    interval: float

    def poll(self, pool: Pool) -> None: ...

    def ended(self, pool: Pool, job: Running) -> None: ...


class Result(NamedTuple):
    waste_core_hours: float
    idle_core_hours: float
    evicted_core_hours: float
    throughput_core_hours: float
    large_wait_mean_s: float
    large_wait_p95_s: float
    large_started: int
    large_jobs: int


class Pool:
    def __init__(self, workload: Workload, policy: Policy) -> None:
        self.workload, self.policy, self.now = workload, policy, 0.0
        self.hosts = [Host(f"node{n}", workload.cores, workload.memory) for n in range(workload.nodes)]
        self.large: list[Line] = []
        self.large_waiting = self.large_running = self.large_changes = 0
        self._lines: dict[tuple[int, int, bool, float], Line] = {}
        self._small: list[Line] = []
        self._queue: deque[tuple[list[Any], Line]] = deque()
        self._small_waiting = self._large_cpus_waiting = 0
        self._depth = workload.nodes * workload.cores // 2
        self._least: float = math.inf
        self._opened = False
        self._gated: list[Host] = []
        self._ends: list[tuple[float, int, Running]] = [(math.inf, 0, None)]  # type: ignore[list-item]
        self._numbers = itertools.count(1)
        self._backlog: Iterator[Task] = itertools.cycle(workload.backlog)
        self._waits: dict[int, float] = {}
        self._work = self._evicted = 0.0

    def set_gate(self, host: Host, gate: Gate | None) -> None:
        if (host.gate is None) != (gate is None):
            (self._gated.append if gate else self._gated.remove)(host)
        host.gate = gate
        self._fill(host)

    def evict(self, jobs: list[Running], requeue: bool = True) -> None:
        """Requeued jobs go to the head of their lines. Their node is filled by the set_gate that follows."""
        for job in sorted(jobs, key=lambda job: -job.rank):
            self._leave(job)
            self._evicted += (self.now - job.start) * job.task.cpus
            self._work -= max(-job.start, 0) * job.task.cpus
            if requeue:
                self._enqueue(job.task, job.rank)

    def _enqueue(self, task: Task, rank: int = 0) -> None:
        key = (task.cpus, task.memory, task.preemptable, task.declared if task.enforced else math.inf)
        line = self._lines.get(key)
        if line is None:
            line = self._lines[key] = Line(*key)
        if not line:
            (self._small if task.cpus == 1 else self.large).append(line)
            self._opened = True
            if task.cpus == 1:
                self._least = min(self._least, task.memory)
        entry = [rank or next(self._numbers), task]
        (line.appendleft if rank else line.append)(entry)
        if task.cpus == 1:
            (self._queue.appendleft if rank else self._queue.append)((entry, line))
            self._small_waiting += 1
        else:
            self.large_waiting += 1
            self.large_changes += 1
            self._large_cpus_waiting += task.cpus

    def _place(self, task: Task, rank: int, host: Host, start: float) -> None:
        number = next(self._numbers)
        job = host.jobs[number] = Running(number, task, rank, host, start)
        host.cpus -= task.cpus
        host.memory -= task.memory
        if task.preemptable:
            host.preemptable_cpus += task.cpus
        heapq.heappush(self._ends, (start + task.runtime, number, job))

    def _leave(self, job: Running) -> None:
        host, task = job.host, job.task
        del host.jobs[job.number]
        host.cpus += task.cpus
        host.memory += task.memory
        if task.preemptable:
            host.preemptable_cpus -= task.cpus
        if task.cpus > 1:
            self.large_running -= 1

    def _next(self, host: Host, lines: list[Line]) -> Line | None:
        """The line with the oldest job that fits the node and passes its gate."""
        best, cpus, memory, gate = None, host.cpus, host.memory, host.gate
        for line in lines:
            if line.memory <= memory and line.cpus <= cpus and (best is None or line[0][0] < best[0][0]):
                best = line if gate is None or gate(host, line) else best
        return best

    def _fill(self, host: Host) -> None:
        while host.cpus > 1 and self.large and (line := self._next(host, self.large)):
            rank, task = line.popleft()
            if not line:
                self.large[:] = [other for other in self.large if other]
            self._waits.setdefault(rank, self.now - task.submit)
            self.large_waiting -= 1
            self.large_running += 1
            self.large_changes += 1
            self._large_cpus_waiting -= task.cpus
            self._place(task, rank, host, self.now)
        queue = self._queue
        while host.cpus and host.memory >= self._least:
            while queue[0][0][1] is None:
                queue.popleft()
            line = queue[0][1]
            if (host.gate or line.memory > host.memory) and not (line := self._next(host, self._small)):
                return
            entry = line.popleft()
            self._place(entry[1], entry[0], host, self.now)
            entry[1] = None
            self._small_waiting -= 1
            if not line:
                self._small = [other for other in self._small if other]
                self._least = min([other.memory for other in self._small], default=math.inf)
            if self.workload.backlog and self._small_waiting < self._depth:
                self._enqueue(next(self._backlog))

    def _settle(self) -> None:
        """Offer the nodes to jobs of a sort that was not waiting before, fullest node first as HTCondor does."""
        while self._opened:
            self._opened = False
            for host in sorted((host for host in self.hosts if host.cpus), key=lambda host: host.cpus):
                self._fill(host)
                if not (self._small_waiting or self.large_waiting):
                    break

    def _idle(self) -> float:
        """The cores that waiting jobs would fit. Only a gate can leave any."""
        least = self._least
        small = large = either = 0.0
        for host in self._gated:
            singles = min(host.cpus, host.memory // least) if least else host.cpus
            rooms = 0.0
            for line in self.large:
                if line.cpus <= host.cpus and line.memory <= host.memory:
                    rooms = max(rooms, line.cpus * min(host.cpus // line.cpus, host.memory // (line.memory or 1e-9)))
            small, large, either = small + singles, large + rooms, either + max(singles, rooms)
        return min(either, min(small, self._small_waiting) + min(large, self._large_cpus_waiting))

    def _begin(self) -> None:
        present = iter(self.workload.running)
        for host in self.hosts:
            for task in itertools.islice(present, self.workload.cores):
                if task.memory <= host.memory:
                    self._place(task, next(self._numbers), host, task.submit)
        for task in itertools.islice(self._backlog, self._depth):
            self._enqueue(task)
        self._settle()

    def run(self) -> Result:
        self._begin()
        ends, policy, end = self._ends, self.policy, self.workload.end
        arrivals = [Task(math.inf, 0, 0), *reversed(self.workload.arrivals)]
        poll, arrival = min(policy.interval, end), arrivals[-1].submit
        idle = rate = since = 0.0
        while True:
            if ends[0][0] <= poll and ends[0][0] <= arrival:
                self.now, number, job = heapq.heappop(ends)
                host = job.host
                if number not in host.jobs:
                    continue
                self._leave(job)
                self._work += (self.now - max(job.start, 0)) * job.task.cpus
                policy.ended(self, job)
                sorts = self._least, self.large_changes
                self._fill(host)
                plenty = self._small_waiting > rate + self.workload.cores
                if not (host.gate or self._opened) and plenty and sorts == (self._least, self.large_changes):
                    continue
            elif arrival <= poll:
                self.now = arrival
                while arrivals[-1].submit <= self.now:
                    self._enqueue(arrivals.pop())
                arrival = arrivals[-1].submit
            elif poll < end:
                self.now, poll = poll, min(poll + policy.interval, end)
                policy.poll(self)
            else:
                self.now = end
                return self._result(idle + rate * (end - since))
            self._settle()
            idle += rate * (self.now - since)
            rate, since = self._idle() if self._gated else 0, self.now

    def _result(self, idle: float) -> Result:
        started = len(self._waits)
        for rank, task in itertools.chain.from_iterable(self.large):
            self._waits.setdefault(rank, self.now - task.submit)
        waits = sorted(self._waits.values()) or [0.0]
        running = (job for host in self.hosts for job in host.jobs.values())
        work = self._work + sum((self.now - max(job.start, 0)) * job.task.cpus for job in running)
        idle, evicted = idle / 3600, self._evicted / 3600
        mean, p95 = sum(waits) / len(waits), waits[math.ceil(0.95 * len(waits)) - 1]
        return Result(idle + evicted, idle, evicted, work / 3600, mean, p95, started, len(self._waits))
