"""Paddock in the simulator: the live agent's learner and planner, shown only what a collector would show."""

from __future__ import annotations

from ...module_utils.defrag import planner
from ...module_utils.defrag.model import Demand, Job, Kind, Mark, Node, Rest, Shape, Snapshot
from ...module_utils.defrag.runtimes import History, Learner
from ...module_utils.defrag.settings import Settings
from .pool import Gate, Host, Line, Pool, Running


def _view(job: Running) -> Job:
    task = job.task
    kind = Kind(task.owner, task.cpus, task.declared, task.enforced)
    job.view = Job(str(job.number), job.start, Shape(task.cpus, task.memory), kind, task.preemptable)
    return job.view


def _gate(pool: Pool, mark: Mark) -> Gate:
    """The START clause of the startd policy."""
    cpus, memory, _ = mark.shape

    def admits(host: Host, line: Line) -> bool:
        if line.preemptable and not mark.ready:
            return True
        return (
            pool.now + line.limit <= mark.fill_until
            or (line.cpus >= cpus and line.memory >= memory and not line.preemptable)
            or (host.cpus - line.cpus >= cpus and host.memory - line.memory >= memory)
        )

    return admits


class Agent:
    """To save time it plans only when a large job comes or starts or a room is within reach, or after half a lease."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.interval = self.settings.interval
        self._learner = Learner(History(), self.interval)
        self._marks: dict[Host, Mark] = {}
        self._rests: list[Rest] = []
        self._ended: list[Job] = []
        self._polled = self._planned = 0.0
        self._changes = 0
        self._reach: list[int] = []

    def ended(self, pool: Pool, job: Running) -> None:
        if job.start <= self._polled:
            self._ended.append(job.view or _view(job))

    def poll(self, pool: Pool) -> None:
        running = (job.view or _view(job) for host in pool.hosts for job in host.jobs.values())
        self._learner.observe(running, self._ended, self._polled, pool.now)
        self._ended, self._polled = [], pool.now
        if not (pool.large_waiting or self._marks):
            return
        due = pool.now - self._planned >= self.settings.lease / 2 or pool.large_changes != self._changes
        if due or self._reach != self._within_reach():
            self._plan(pool)
            self._planned, self._changes, self._reach = pool.now, pool.large_changes, self._within_reach()

    def _within_reach(self) -> list[int]:
        """The free and preemptable cores of each marked node that has enough. One more may tip the balance."""
        reach = ((host.cpus + host.preemptable_cpus, mark) for host, mark in self._marks.items())
        return [cpus for cpus, mark in reach if cpus >= mark.shape.cpus]

    def _plan(self, pool: Pool) -> None:
        total = Shape(pool.workload.cores, pool.workload.memory)
        nodes = [
            Node(
                host.name,
                total,
                Shape(host.cpus, host.memory),
                [job.view or _view(job) for job in host.jobs.values()],
                self._marks.get(host),
            )
            for host in pool.hosts
        ]
        names = frozenset(node.name for node in nodes)
        demands = [
            Demand(Shape(line.cpus, line.memory), len(line), line[0][1].submit, names)
            for line in pool.large
            if not line.preemptable
        ]
        snapshot = Snapshot(pool.now, "simulator", nodes, demands, rests=self._rests)
        plan = planner.plan(snapshot, self._learner.outlook, self.settings)
        self._rests = plan.rests
        for host in pool.hosts:
            if host.name not in plan.orders:
                continue
            if mark := plan.orders[host.name]:
                self._marks[host] = mark
                pool.evict([job for job in host.jobs.values() if str(job.number) in mark.victims])
            else:
                del self._marks[host]
            pool.set_gate(host, _gate(pool, mark) if mark else None)
