"""Choosing CPUs for requests. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from .. import cpulist, values
from ..errors import PaddockError
from ..topology import Cpu

Ids = frozenset[int]
Core = tuple[int, ...]
KEYS = ("cores", "cpus", "numa_node", "placement")
# The name under which the system cores are placed. No reservation can have it.
SYSTEM = "system"


class Want(NamedTuple):
    """Either `cpus` by id, or a number of whole `cores`."""

    cores: int = 0
    cpus: str = ""
    numa_node: int | None = None
    spread: bool = False


def parse(given: Mapping[str, object], name: str) -> Want:
    """From options that values.options() has checked."""
    if ("cores" in given) == ("cpus" in given):
        raise PaddockError(f"{name}: give either cores (how many) or cpus (which ids).")
    if "cpus" in given:
        if extra := given.keys() & {"numa_node", "placement"}:
            raise PaddockError(f"{name}: {min(extra)} goes with cores, not with cpus. Drop it.")
        if not (cpus := cpulist.parse(given["cpus"], f"{name}: cpus")):
            raise values.invalid(f"{name}: cpus", given["cpus"], "names no CPU. Write it like 0-3,8.")
        return Want(cpus=cpulist.render(cpus))
    node = given.get("numa_node")
    return Want(
        cores=values.integer(given["cores"], f"{name}: cores", 1, cpulist.MAX_ID + 1),
        numa_node=None if node is None else values.integer(node, f"{name}: numa_node", 0, 1023),
        spread=values.choice(given.get("placement", "pack"), f"{name}: placement", ("pack", "spread")) == "spread",
    )


class _Free:
    """The CPUs that nobody holds, with the whole cores among them by NUMA node and cache."""

    def __init__(self, topology: Sequence[Cpu], taken: Collection[int]) -> None:
        self.cpus = {cpu.id for cpu in topology}.difference(taken)
        threads: dict[tuple[int, int, int], list[int]] = {}
        for cpu in topology:
            threads.setdefault((cpu.node, cpu.cache, cpu.core), []).append(cpu.id)
        self.nodes: dict[int, dict[int, list[Core]]] = {}
        for (node, cache, _core), ids in sorted(threads.items()):
            cores = self.nodes.setdefault(node, {}).setdefault(cache, [])
            if self.cpus.issuperset(ids):
                cores.append(tuple(ids))

    def refuse(self, name: str, reason: str) -> PaddockError:
        counts = ", ".join(f"{_count(caches)} on node {node}" for node, caches in self.nodes.items())
        return PaddockError(f"{name}: {reason}. Free CPUs: {cpulist.render(self.cpus)}. Free whole cores: {counts}.")

    def require_spare(self, name: str, cpus: Ids) -> None:
        if len(cpus) >= len(self.cpus):
            raise self.refuse(name, "that would leave the shared pool with no CPU")


def _count(caches: Mapping[int, list[Core]]) -> int:
    return sum(map(len, caches.values()))


def _pack(nodes: list[dict[int, list[Core]]], count: int) -> list[Core]:
    """The tightest cache that fits, or else the tightest node, which keeps large holes for large requests."""
    fitting = [cores for caches in nodes for cores in caches.values() if len(cores) >= count]
    if fitting:
        return min(reversed(fitting), key=len)[-count:]
    roomy = [caches for caches in reversed(nodes) if _count(caches) >= count]
    order = [min(roomy, key=_count)] if roomy else sorted(nodes, key=_count)[::-1]
    largest = (cores for caches in order for cores in sorted(caches.values(), key=len, reverse=True))
    return [core for cores in largest for core in reversed(cores)][:count]


def _spread(nodes: list[dict[int, list[Core]]], count: int) -> list[Core]:
    """One core from each node in turn, and within a node from each cache in turn."""
    queues = []
    for caches in sorted(nodes, key=_count, reverse=True)[:count]:
        largest = sorted(caches.values(), key=len, reverse=True)[:count]
        queues.append(_in_turn([cores[::-1] for cores in largest], count))
    return _in_turn(queues, count)


def _in_turn(queues: list[list[Core]], count: int) -> list[Core]:
    return [queue[turn] for turn in range(count) for queue in queues if turn < len(queue)][:count]


def _choose(free: _Free, name: str, want: Want, had: Ids) -> Ids:
    if want.numa_node is not None and want.numa_node not in free.nodes:
        raise free.refuse(name, f"this host has no CPU on NUMA node {want.numa_node}")
    nodes = [caches for node, caches in free.nodes.items() if want.numa_node in (None, node)]
    if name == SYSTEM and not want.spread:
        # Interrupts and timers favour CPU 0, so the system counts up from there, and reservations count down.
        chosen = sorted(core for caches in nodes for cores in caches.values() for core in cores)[: want.cores]
    elif want.spread:
        chosen = _spread(nodes, want.cores)
    else:
        chosen = _resize(nodes, want.cores, had) if had else _pack(nodes, want.cores)
    if len(chosen) < want.cores:
        where = "" if want.numa_node is None else f" on NUMA node {want.numa_node}"
        raise free.refuse(name, f"cores: {want.cores} is more than the {len(chosen)} free{where}")
    cpus = frozenset(cpu for core in chosen for cpu in core)
    free.require_spare(name, cpus)
    free.cpus -= cpus
    for caches in nodes:
        for cores in caches.values():
            if cores and not cpus.isdisjoint(map(min, cores)):
                cores[:] = [core for core in cores if core[0] not in cpus]
    return cpus


def _resize(nodes: list[dict[int, list[Core]]], count: int, had: Ids) -> list[Core]:
    """A changed request keeps the cores that it had, and grows into their caches, then their nodes."""
    ranked = []
    for caches in nodes:
        near = {cache for cache, cores in caches.items() if any(core[0] in had for core in cores)}
        for cache, cores in caches.items():
            ranked += [((core[0] in had, cache in near, bool(near)), core) for core in cores]
    ranked.sort(reverse=True)
    if not ranked or not ranked[0][0][0]:
        return _pack(nodes, count)
    return [core for _rank, core in ranked[:count]]


def _kept(free: _Free, want: Want, had: Ids) -> Ids:
    """Those of its former cores that a changed request still needs."""
    nodes = (caches for node, caches in free.nodes.items() if want.numa_node in (None, node))
    own = sorted(core for caches in nodes for cores in caches.values() for core in cores if core[0] in had)
    return frozenset(cpu for core in own[-want.cores :] for cpu in core)


def place(
    topology: Sequence[Cpu], taken: Collection[int], wants: Mapping[str, Want], had: Mapping[str, Ids] | None = None
) -> dict[str, Ids]:
    """CPUs for every request, or a refusal that says what is free. At least one CPU stays unheld.

    `had` gives the CPUs of requests that have changed. Those are not among the `taken`.
    """
    had, placed, held = had or {}, {}, set(taken)
    online = {cpu.id for cpu in topology}
    for name in sorted(name for name in wants if wants[name].cpus):
        cpus = placed[name] = cpulist.parse(wants[name].cpus)
        for wrong, reason in ((cpus - online, "offline or not on this host"), (cpus & held, "already held")):
            if wrong:
                raise _Free(topology, held).refuse(name, f"cpus: {cpulist.render(wrong)}: {reason}")
        if not online - held - cpus:
            _Free(topology, held).require_spare(name, cpus)
        held |= cpus
    free = _Free(topology, held)

    def urgency(name: str) -> tuple[object, ...]:
        return wants[name].numa_node is None, name != SYSTEM, name not in had, -wants[name].cores, name

    kept = {name: _kept(free, wants[name], had[name]) for name in had.keys() - placed.keys()}
    for name in sorted(wants.keys() - placed.keys(), key=urgency):
        if had:
            # What the other changed requests keep is not on offer.
            kept.pop(name, None)
            free = _Free(topology, held.union(*placed.values(), *kept.values()))
        placed[name] = _choose(free, name, wants[name], had.get(name, frozenset()))
    return placed
