"""Which nodes go out next. A pure function of the ledger and of what the nodes and the collector say."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .. import values

DEFAULT_SHARE = 10
SILENT = "it went out and does not answer"
# Phases in which nothing has been done to a node, so that a stopped roll can leave it as it is.
UNTOUCHED = ("", "draining", "emptying")


class Limit(NamedTuple):
    """A percentage or a number of cores. With neither, the default share, or one node if that is more."""

    percent: float | None = None
    cores: int | None = None

    def of(self, total: int) -> int:
        if self.cores is not None:
            return self.cores
        return int(total * (self.percent or DEFAULT_SHARE) / 100 + 1e-9)


def parse_limit(given: object, name: str = "maintain_max_out") -> Limit:
    if values.is_empty(given):
        return Limit()
    found = re.fullmatch(r"(\S+?)\s*(?:(%)|cores?)", values.word(given, name))
    if not found:
        raise values.invalid(name, given, "has no unit. Write it like 10% or 64 cores.")
    if found[2]:
        return Limit(percent=values.number(found[1], name, 0.001, 100))
    return Limit(cores=values.integer(found[1], name, 1))


@dataclass(frozen=True)
class Node:
    """What a node says of itself.

    `work` is what it needs, and `note` what it waits for. `idle` marks cores that are out for another cause.
    `ticket` is that of its time out, or of the last one if it has no `phase`. `visited` is about this run.
    """

    machine: str
    cores: int
    work: str = ""
    phase: str = ""
    ticket: str = ""
    failure: str = ""
    note: str = ""
    jobs: int = 0
    idle: bool = False
    visited: bool = False
    claim: str = ""


@dataclass(frozen=True)
class Entry:
    """A node that may be out. It is written before the node closes, and goes only when the node shows the ticket."""

    ticket: str
    machine: str
    cores: int
    failure: str = ""


@dataclass(frozen=True)
class Plan:
    """`advance` are the hosts to visit now, and `failures` stop the roll. `waiting` gives each host's reason."""

    ledger: dict[str, Entry]
    advance: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)
    too_large: list[str] = field(default_factory=list)
    out: int = 0
    allowed: int = 0
    total: int = 0


def _reconcile(
    ledger: Mapping[str, Entry], nodes: Mapping[str, Node], silent: Collection[str], ticket: str
) -> dict[str, Entry]:
    result = {host: replace(entry, failure=SILENT) if host in silent else entry for host, entry in ledger.items()}
    for host, node in nodes.items():
        entry = result.get(host)
        if node.phase:
            entry = entry or Entry(node.ticket or ticket, node.machine, node.cores)
        if entry and not node.phase and node.ticket == entry.ticket:
            del result[host]
        elif entry:
            # What a node said before this run visited it may be older than another run's news of a failure.
            result[host] = replace(entry, failure=node.failure or ("" if node.visited else entry.failure))
    return result


def plan(
    ledger: Mapping[str, Entry],
    nodes: Mapping[str, Node],
    pool: Sequence[Node],
    limit: Limit,
    ticket: str,
    silent: Collection[str] = (),
    cancel: bool = False,
    last: bool = False,
) -> Plan:
    """`nodes` are this run's hosts, `silent` those of them that do not answer, and `pool` is the collector's view.

    The `last` plan of a run only takes stock.
    """
    book = _reconcile(ledger, nodes, silent, ticket)
    machines = {node.machine: node for node in (*pool, *nodes.values())}
    cores = {name: node.cores for name, node in machines.items()}
    cores.update({entry.machine: entry.cores for entry in book.values()})
    gone = {name for name, node in machines.items() if node.idle or node.phase}
    gone.update(entry.machine for entry in book.values())
    total, out = sum(cores.values()), sum(cores[name] for name in gone)
    allowed = limit.of(total)
    failures = {host: entry.failure for host, entry in book.items() if entry.failure}

    def goes_on(host: str) -> bool:
        return not last and (not failures or cancel or host in failures or nodes[host].phase not in UNTOUCHED)

    advance = [host for host in sorted(book) if host in nodes and not nodes[host].visited and goes_on(host)]
    waiting, too_large = {}, []
    needy = [host for host, node in nodes.items() if node.work and host not in book and not cancel]
    # Empty nodes come back within the run, so they go before any that would hold its share for days.
    for host in sorted(needy, key=lambda host: (not nodes[host].idle, nodes[host].jobs, host)):
        node = nodes[host]
        cost = 0 if node.machine in gone else node.cores
        fits = out + cost <= allowed or (limit == Limit() and not book and not (cost and out))
        if node.note or node.visited or failures or last:
            waiting[host] = node.note or ("the roll to go on" if failures else "the next run")
        elif fits or (not cost and sum(entry.cores for entry in book.values()) + node.cores <= allowed):
            book[host] = Entry(ticket, node.machine, node.cores)
            advance.append(host)
            out += cost
        else:
            waiting[host] = "its turn" if book or not out else "offline or drained nodes, which use up maintain_max_out"
            too_large += [host] * (node.cores > allowed and limit != Limit())
    return Plan(book, advance, failures, waiting, too_large, out, allowed, total)
