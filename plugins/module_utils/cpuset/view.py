"""The CPU map, as plain data and as text. Any user can read it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from .. import cpulist, topology
from ..cgroup import hierarchy as hierarchies
from . import pools, state
from .ledger import Ledger
from .placement import SYSTEM
from .pools import Machine


def summarise(ledger: Ledger, machine: Machine) -> dict[str, Any]:
    divided = pools.divide(ledger, machine)
    owners = {cpu: name for name, pool in divided.reserved.items() for cpu in pool.cpus}
    owners.update(dict.fromkeys(divided.system, SYSTEM))
    return {
        "parent": ledger.parent,
        "system": cpulist.render(divided.system),
        "shared": cpulist.render(divided.shared.cpus),
        "offline": cpulist.render(ledger.taken - {cpu.id for cpu in machine.cpus}),
        "reservations": {
            name: {
                "cpus": cpulist.render(divided.reserved[name].cpus) if name in divided.reserved else "",
                "mems": cpulist.render(divided.of(name).mems),
                "declared": each.declared,
                "uid": each.uid,
                "group": each.group,
                "pid": int(each.holder.partition("-")[0]) if each.holder else None,
                "services": list(each.services),
            }
            for name, each in sorted(ledger.reservations.items())
        },
        "problems": divided.problems,
        "cpus": [{**cpu._asdict(), "owner": owners.get(cpu.id, "shared")} for cpu in machine.cpus],
    }


def describe() -> dict[str, Any]:
    """On a host without cpusets, `parent` is None and every CPU is shared."""
    hierarchy = hierarchies.detect()
    if ledger := state.load(hierarchy):
        return summarise(ledger, state.machine(hierarchy, ledger.parent))
    return {**summarise(Ledger(""), Machine(topology.read(), topology.memory_nodes())), "parent": None}


def draw(described: Mapping[str, Any], width: int = 100) -> str:
    """A heading for each socket and node, then its cores in brackets: each thread's id with its owner."""
    lines = []
    cpus = sorted(described["cpus"], key=lambda cpu: (cpu["socket"], cpu["node"], cpu["core"], cpu["id"]))
    for (socket, node), here in itertools.groupby(cpus, lambda cpu: (cpu["socket"], cpu["node"])):
        cores = []
        for _core, threads in itertools.groupby(here, lambda cpu: cpu["core"]):
            runs = itertools.groupby(threads, lambda cpu: cpu["owner"])
            cores.append("[" + " | ".join(f"{' '.join(str(t['id']) for t in run)} {name}" for name, run in runs) + "]")
        cell = max(map(len, cores)) + 1
        across = max(1, (width - 2) // cell)
        lines.append(f"socket {socket}, node {node}")
        for start in range(0, len(cores), across):
            lines.append("  " + "".join(core.ljust(cell) for core in cores[start : start + across]).rstrip())
    return "\n".join(lines)
