"""From the ledger and the CPUs that are online to what each pool gets. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import cpulist
from ..topology import Cpu
from .ledger import Ledger
from .placement import SYSTEM, Ids


class Machine(NamedTuple):
    """The online CPUs and the memory nodes that the parent may use."""

    cpus: Sequence[Cpu]
    mems: Ids


class Pool(NamedTuple):
    cpus: Ids
    mems: Ids


class Pools(NamedTuple):
    """A reservation that is missing from `reserved` has no CPU of its own just now."""

    system: Ids
    shared: Pool
    reserved: Mapping[str, Pool]
    problems: list[str]

    @property
    def parent(self) -> Pool:
        return union([self.shared, *self.reserved.values()])

    def of(self, name: str) -> Pool:
        """Where the processes of a reservation run, also after its release."""
        return self.reserved.get(name, self.shared)


def union(pools: Sequence[Pool]) -> Pool:
    return Pool(frozenset().union(*(pool.cpus for pool in pools)), frozenset().union(*(pool.mems for pool in pools)))


def divide(ledger: Ledger, machine: Machine) -> Pools:
    online = {cpu.id: cpu for cpu in machine.cpus}
    threads: dict[int, set[int]] = {}
    for cpu in machine.cpus:
        threads.setdefault(cpu.core, set()).add(cpu.id)
    shared, held, problems = set(online.keys() - ledger.taken), {}, []
    for name, each in sorted(ledger.holdings.items()):
        held[name] = each.cpus.intersection(online)
        if lost := each.cpus - held[name]:
            problems.append(f"{name}: CPUs {cpulist.render(lost)} are offline.")
        # A thread that came online after the placement belongs to whoever holds its core.
        siblings = shared & set().union(*(threads[online[cpu].core] for cpu in held[name]))
        if each.want.cores and siblings != shared:
            held[name], shared = held[name] | siblings, shared - siblings
    if not shared:
        lenders = (name for name in held if held[name])
        lender = min(lenders, key=lambda name: (name != SYSTEM, ledger.holdings[name].declared, len(held[name])))
        shared = set(held.pop(lender))
        problems.append(f"{lender}: its CPUs are shared, because no other shared CPU is online.")
    system = held.pop(SYSTEM, frozenset())
    reserved = {
        name: Pool(cpus, machine.mems.intersection(online[cpu].node for cpu in cpus) or machine.mems)
        for name, cpus in held.items()
        if cpus
    }
    return Pools(system, Pool(frozenset(shared), machine.mems), reserved, problems)
