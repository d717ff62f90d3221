"""The policy: one pure function from a snapshot of the pool to the marks that its nodes should bear."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterable

from . import forecast, stops
from .forecast import Forecast, Survey
from .model import Demand, Mark, Node, Plan, Rest, Shape, Snapshot, Verdict
from .runtimes import HOUR, Outlook
from .settings import Settings

# Only the oldest queues are served in one cycle, and only a shortlist of nodes gets a full forecast.
MAX_QUEUES = 16
SHORTLIST = 6
# A drain moves to another node only if that is better by this much.
LOYALTY = 0.85
# A job that has waited this long is twice as urgent as a new one.
PATIENCE = 24 * HOUR
# Jobs with a limit fill a gap if the room is no likelier than this to be free before that limit.
FILL_RISK = 0.5
REST, LONGEST_REST = HOUR, 24 * HOUR


def plan(snapshot: Snapshot, outlook: Outlook, settings: Settings) -> Plan:
    cycle = _Cycle(snapshot, outlook, settings)
    cycle.screen()
    queues = [] if cycle.plan.halt else cycle.queues()
    cycle.serve(queues)
    cycle.dismiss_the_rest(queues)
    return cycle.plan


def agent_at_work(snapshot: Snapshot) -> str:
    """An agent that has marks goes on. If two have, the one whose name sorts first does."""
    return min((node.mark.agent for node in snapshot.nodes if node.mark), default=snapshot.agent)


def taken(node: Node, mark: Mark) -> bool:
    return any(job.start >= mark.since and job.shape.holds(mark.shape) and not job.preemptable for job in node.jobs)


def _halt(snapshot: Snapshot) -> str:
    if snapshot.inhibit_file:
        return f"{snapshot.inhibit_file} exists"
    first = agent_at_work(snapshot)
    standby = "" if first == snapshot.agent else f"the agent on {first} is at work"
    return snapshot.halt or stops.of_others(snapshot) or standby


def _hours(seconds: float) -> str:
    return f"{seconds / HOUR:.1f} h" if seconds >= HOUR else f"{seconds / 60:.0f} min"


class _Cycle:
    """One call's working state. `open` are the nodes with no verdict yet, and `marks` the drains that may go on."""

    def __init__(self, snapshot: Snapshot, outlook: Outlook, settings: Settings) -> None:
        self.snapshot, self.outlook, self.settings, self.now = snapshot, outlook, settings, snapshot.now
        self.plan = Plan(rests=[rest for rest in snapshot.rests if rest.until > snapshot.now])
        self.plan.halt = _halt(snapshot)
        self.open: dict[str, Node] = {}
        self.marks: dict[str, Mark] = {}
        self.passed_over: dict[str, str] = {}
        self.by_cores = settings.max_draining < 1
        self.cap = settings.max_draining * (sum(node.total.cpus for node in snapshot.nodes) if self.by_cores else 1)
        self.used = 0
        budget = settings.waste_budget
        self.budget = math.inf if budget is None else (budget - snapshot.spent) * HOUR

    def weight(self, shape: Shape) -> int:
        return shape.cpus if self.by_cores else 1

    def slots(self, shape: Shape) -> int:
        """How many more nodes may be marked for this shape. A small pool's share still allows one."""
        return max(int((self.cap - self.used) // self.weight(shape)), self.cap > 0 and not self.used)

    def dismiss(self, node: Node, why: str) -> None:
        ours = node.mark is not None and node.mark.agent == self.snapshot.agent
        self.plan.verdicts[node.name] = Verdict("release" if ours else "skip", why)
        if ours:
            self.plan.orders[node.name] = None

    def screen(self) -> None:
        """Settle the nodes that must be left alone, and the drains that are over."""
        resting = {rest.node for rest in self.plan.rests if not rest.shape}
        for node in self.snapshot.nodes:
            mark = node.mark
            if why := node.unfit or self.plan.halt:
                self.dismiss(node, why)
            elif mark and mark.agent != self.snapshot.agent:
                self.dismiss(node, f"marked by the agent on {mark.agent}")
            elif node.name in resting:
                self.dismiss(node, "resting after a drain that stalled or a mark that it did not take")
            elif not mark:
                self.open[node.name] = node
            elif taken(node, mark):
                self.passed_over[node.name] = "the large job has started"
                self.open[node.name] = node
            elif mark.ready and not mark.victims and self.now > mark.ready + self.settings.hold:
                self.lapse(node, mark)
            elif self.now > mark.give_up and not node.free.holds(mark.shape):
                self.plan.rests.append(Rest(self.now + REST, node.name))
                self.dismiss(node, f"stalled after {_hours(self.now - mark.since)}")
            else:
                self.open[node.name], self.marks[node.name] = node, mark

    def lapse(self, node: Node, mark: Mark) -> None:
        """Something unseen holds these jobs back, like a quota or a full disk. Each try waits longer."""
        since = min((demand.since for demand in self.snapshot.demands if demand.shape == mark.shape), default=self.now)
        pause = min(max(self.now - since, REST), LONGEST_REST)
        self.plan.rests.append(Rest(self.now + 2 * pause, node.name, mark.shape, mark.ready))
        self.dismiss(node, f"no job took the room within {_hours(self.settings.hold)}")

    def queues(self) -> list[Demand]:
        """The demand that counts, oldest first, with jobs that want the same room on the same nodes together."""
        merged: dict[tuple[Shape, frozenset[str]], Demand] = {}
        for demand in sorted(self.snapshot.demands, key=lambda demand: demand.since):
            lapses = [
                rest
                for rest in self.plan.rests
                if rest.shape == demand.shape and rest.node in demand.nodes and demand.since <= rest.since
            ]
            # One lapse may be the node's fault. After two the jobs pause, and then try other nodes.
            refused = len(lapses) > 1 and any(self.now < (rest.since + rest.until) / 2 for rest in lapses)
            if lapses:
                demand = demand._replace(nodes=demand.nodes - {rest.node for rest in lapses})
            if demand.waiting and not refused and not demand.nodes.isdisjoint(self.open):
                older = merged.get(key := (demand.shape, demand.nodes))
                merged[key] = older._replace(waiting=older.waiting + demand.waiting) if older else demand
        return list(merged.values())[:MAX_QUEUES]

    def serve(self, queues: list[Demand]) -> None:
        shapes = {queue.shape for queue in queues}
        for name, mark in self.marks.items():
            if mark.schedd in self.snapshot.silent_schedds and mark.shape not in shapes:
                why = f"{mark.schedd} does not answer, so its jobs may still be waiting"
                self.order(self.open[name], mark, Verdict("hold" if mark.ready else "drain", why))
        if not queues:
            return
        smallest = Shape(*map(min, zip(*shapes)))
        surveys = [forecast.survey(node, self.outlook, self.now, smallest) for node in self.open.values()]
        # Room that is already held for one queue is not offered to another.
        promised = {name: mark.shape for name, mark in self.marks.items() if mark.ready and mark.shape in shapes}
        # Jobs may have been vacated for it, so it also keeps its place under the cap.
        kept = Counter(promised.values())
        self.used += sum(map(self.weight, promised.values()))
        ahead: dict[int, int] = {}
        for queue in queues:
            shape = queue.shape
            self.used -= kept.pop(shape, 0) * self.weight(shape)
            matching = [seen for seen in surveys if seen.node.name in queue.nodes and seen.node.total.holds(shape)]
            offered = [
                seen
                for seen in matching
                if seen.node.name in self.open and promised.get(seen.node.name, shape) == shape
            ]
            ahead[shape.cpus] = self.serve_one(queue, matching, offered, ahead.get(shape.cpus, 0))

    def serve_one(self, queue: Demand, matching: list[Survey], offered: list[Survey], ahead: int) -> int:
        """Mark nodes for one queue. Return how many jobs still wait, counting the `ahead` from older queues."""
        shape, waiting, waited = queue.shape, queue.waiting, max(self.now - queue.since, 0)
        price = self.settings.wait_price * shape.cpus * (1 + waited / PATIENCE)
        peers = [(size.cpus, chance) for seen in matching for size, chance in seen.wide if size.holds(shape)]
        rate = sum(chance for _, chance in peers) / HOUR
        allowed = self.settings.max_large_share * sum(seen.node.total.cpus for seen in matching)
        allowed -= sum(cpus for cpus, _ in peers)
        why = "other nodes cost less"
        for option in self.options(queue, offered, price) if self.slots(shape) else []:
            node, begun = option.node, self.begun(option.node, shape)
            if waiting <= 0 or not self.slots(shape):
                break
            if option.ready and not option.victims:
                refusal = ""
            elif allowed <= 0:
                refusal = "jobs this large have their share of the pool"
            elif not begun and option.waste > self.budget:
                refusal = "the waste budget is spent"
            elif peers and option.gain(forecast.still_wanted(waiting + ahead, rate, waited), price) <= 0:
                refusal = "a running large job should end in time"
            else:
                refusal = ""
            if refusal:
                why = self.passed_over[node.name] = refusal
                continue
            self.mark(option, queue)
            self.budget -= option.waste
            allowed -= shape.cpus
            waiting -= max(min(free // size for free, size in zip(node.free, shape) if size), 1)
        if waiting > 0 and not self.slots(shape):
            why = "as many nodes are draining as max_draining allows"
        for seen in offered:
            self.passed_over.setdefault(seen.node.name, why)
        return ahead + max(waiting, 0)

    def begun(self, node: Node, shape: Shape) -> Mark | None:
        mark = self.marks.get(node.name)
        return mark if mark and mark.shape == shape else None

    def options(self, queue: Demand, offered: list[Survey], price: float) -> Iterable[Forecast]:
        """The likeliest nodes, cheapest first."""
        shape, now = queue.shape, self.now
        draining = [seen for seen in offered if seen.node.name in self.marks]
        fresh = [seen for seen in offered if seen.node.name not in self.marks]
        length = SHORTLIST + max(min(queue.waiting, self.slots(shape)) - len(draining), 0) * 3 // 2
        best = heapq.nsmallest(length, fresh, key=lambda seen: forecast.rough_cost(seen, shape, price, now))

        def cost(option: Forecast) -> float:
            return (option.waste + price * option.duration + 1) * (LOYALTY if self.begun(option.node, shape) else 1)

        return sorted((forecast.forecast(seen, shape, price, self.outlook, now) for seen in draining + best), key=cost)

    def mark(self, option: Forecast, queue: Demand) -> None:
        node, now = option.node, self.now
        old = self.begun(node, queue.shape)
        give_up = now + max(self.settings.stall, 3 * option.duration)
        mark = old or Mark(self.snapshot.agent, queue.shape, queue.schedd, now, 0, give_up)
        if not option.ready:
            mark = mark._replace(ready=0, victims=(), fill_until=now + option.ready_within(FILL_RISK))
            why = f"ready in about {_hours(option.duration)}, at {option.waste / HOUR:.1f} core-hours"
            verdict = Verdict("drain", why)
        else:
            chosen = tuple(sorted(job.id for job in option.victims))
            # The hold is timed from the moment when the room is really free.
            ready = mark.ready if mark.ready and chosen == mark.victims else now
            mark = mark._replace(ready=ready, victims=chosen, fill_until=0)
            loss = f"{len(chosen)} preemptable jobs go, losing {option.lost / HOUR:.1f} core-hours"
            verdict = Verdict("vacate", loss) if chosen else Verdict("hold", "the room is free")
        self.order(node, mark, verdict)

    def order(self, node: Node, mark: Mark, verdict: Verdict) -> None:
        """A node is written to only when more than its forecast has changed, or half of its lease is gone."""
        lease, old = self.settings.lease, node.mark
        if not old or mark._replace(fill_until=old.fill_until) != old or old.until - self.now <= lease / 2:
            self.plan.orders[node.name] = mark._replace(until=self.now + lease)
        self.plan.verdicts[node.name] = Verdict(verdict.action, f"for {mark.shape}: {verdict.why}")
        self.used += self.weight(mark.shape)
        del self.open[node.name]

    def dismiss_the_rest(self, queues: list[Demand]) -> None:
        why = "no waiting large job matches it" if self.snapshot.demands else "no large job is waiting"
        if not queues and any(rest.shape for rest in self.plan.rests) and self.snapshot.demands:
            why = "the waiting jobs did not take the last room that was freed"
        for name, node in self.open.items():
            self.dismiss(node, self.passed_over.get(name, why))
