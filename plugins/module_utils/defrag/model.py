"""What the planner is given, and what it answers. Times are in seconds and memory is in MB."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

Number = TypeVar("Number", int, float)


def amount(number: Number) -> Number:
    """Numbers from ads and files pass through this, so that one absurd value cannot stop a whole cycle."""
    if not 0 <= number < 2**63:
        raise ValueError(f"{number} is out of range")
    return number


class Shape(NamedTuple):
    cpus: int
    memory: int = 0
    gpus: int = 0

    def holds(self, other: Shape) -> bool:
        return self.cpus >= other.cpus and self.memory >= other.memory and self.gpus >= other.gpus

    def plus(self, other: Shape) -> Shape:
        return Shape(self.cpus + other.cpus, self.memory + other.memory, self.gpus + other.gpus)

    def lacks(self, other: Shape) -> Shape:
        """What must be added to this to hold the other."""
        return Shape(max(other.cpus - self.cpus, 0), max(other.memory - self.memory, 0), max(other.gpus - self.gpus, 0))

    def __str__(self) -> str:
        gpus = f", {self.gpus} GPU{'s' * (self.gpus != 1)}" if self.gpus else ""
        return f"{self.cpus} CPU{'s' * (self.cpus != 1)}, {self.memory} MB{gpus}"


class Kind(NamedTuple):
    """Jobs that are expected to run alike. `declared` is a run time, or 0; HTCondor may have to enforce it."""

    owner: str = ""
    cpus: int = 1
    declared: float = 0
    enforced: bool = False


class Job(NamedTuple):
    """One run of a job. Its `id` includes the start, so that a later run is never taken for it."""

    id: str
    start: float
    shape: Shape
    kind: Kind
    preemptable: bool = False


class Mark(NamedTuple):
    """A lease on a node: until `until`, room of this shape is kept for a large job.

    While the room is still being freed, preemptable jobs may start, and so may jobs that must end by `fill_until`.
    From `ready` on it is held, for at most the setting `hold`, and the `victims` are vacated.
    """

    agent: str
    shape: Shape
    schedd: str
    since: float
    until: float
    give_up: float
    fill_until: float = 0
    ready: float = 0
    victims: tuple[str, ...] = ()


class Stop(NamedTuple):
    """A lease on the whole pool: until `until` no agent drains, because `path` exists on the host of `agent`."""

    until: float
    agent: str
    path: str


class Node(NamedTuple):
    """A partitionable slot. `unfit` says why it must be left alone. Its `mark` and `stops` have not lapsed."""

    name: str
    total: Shape
    free: Shape
    jobs: Sequence[Job]
    mark: Mark | None = None
    unfit: str = ""
    stops: Sequence[Stop] = ()


class Demand(NamedTuple):
    """Idle jobs of one shape, and the nodes that they would match if those were empty."""

    shape: Shape
    waiting: int
    since: float
    nodes: frozenset[str]
    schedd: str = ""


class Rest(NamedTuple):
    """Until `until`, a node is not drained: at all, or for the jobs of a shape that were idle at `since`."""

    until: float
    node: str
    shape: Shape | None = None
    since: float = 0


@dataclass(frozen=True)
class Snapshot:
    """`spent` is the core-hours wasted in the last day.

    `inhibit_file` is that of this host, if it exists, and `halt` any other reason to end every drain.
    """

    now: float
    agent: str
    nodes: Sequence[Node]
    demands: Sequence[Demand]
    silent_schedds: Collection[str] = ()
    rests: Sequence[Rest] = ()
    spent: float = 0
    halt: str = ""
    inhibit_file: str = ""


class Verdict(NamedTuple):
    """`action` is drain, vacate, hold, release or skip."""

    action: str
    why: str


@dataclass
class Plan:
    """`orders` are the marks to write, with None to take one off."""

    orders: dict[str, Mark | None] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    rests: list[Rest] = field(default_factory=list)
    halt: str = ""


def marks_after(nodes: Sequence[Node], orders: Mapping[str, Mark | None]) -> list[tuple[Node, Mark]]:
    """The nodes that bear a mark once these orders are carried out."""
    return [(node, mark) for node in nodes if (mark := orders.get(node.name, node.mark))]
