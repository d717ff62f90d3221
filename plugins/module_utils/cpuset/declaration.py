"""From what a user declared and the ledger to the next ledger. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import systemd, values
from ..cgroup import settings
from ..errors import PaddockError
from ..topology import Cpu
from . import ledger as ledgers
from . import placement
from .ledger import Ledger, Reservation
from .placement import SYSTEM

KEYS = (*placement.KEYS, "services", "owner")
MAX_RESERVATIONS = 4096


class System(NamedTuple):
    cores: Reservation | None = None
    confine: bool = False
    partition: bool = False


class Request(NamedTuple):
    """A `parent` or `system` of None stays as it is. Reservations have no CPUs yet."""

    parent: str | None = None
    system: System | None = None
    reservations: Mapping[str, Reservation] = {}
    drop: frozenset[str] = frozenset()
    purge: bool = False


def parse_system(given: object) -> System:
    options = values.options(given, SYSTEM, (*placement.KEYS, "confine", "partition"))
    confine, partition = (values.boolean(options.pop(key, False), f"system: {key}") for key in System._fields[1:])
    if not options or (options.keys() == {"cores"} and not values.integer(options["cores"], "system: cores")):
        if confine or partition:
            raise PaddockError("system: confine and partition need system cores. Set cores or cpus too.")
        return System()
    cores = Reservation(placement.parse(options, SYSTEM), frozenset(), declared=True)
    return System(cores, confine or partition, partition)


def parse_reservations(given: object, warnings: list[str] | None = None) -> dict[str, Reservation]:
    """With `warnings`, an owner who does not exist is noted there and not refused."""
    declared = values.mapping(given, "reservations", "{cache: {cores: 2}}")
    if len(declared) > MAX_RESERVATIONS:
        raise PaddockError(f"reservations: {len(declared)} are more than the limit of {MAX_RESERVATIONS}.")
    parsed = {}
    for key, each in declared.items():
        if (name := ledgers.parse_name(key)) in parsed:
            raise values.invalid("reservations", key, f"names {name} a second time. Keep one.")
        options = values.options(each, name, KEYS)
        owner = settings.PARSERS["owner"](options.get("owner", 0), f"{name}: owner")
        if owner["uid"] is None:
            problem = f"{name}: owner: there is no user {owner['name']!r}. Create the account first."
            if warnings is None:
                raise PaddockError(problem)
            warnings.append(f"Could not validate {problem}")
        units = tuple(systemd.service_names(options.get("services"), f"{name}: services"))
        parsed[name] = Reservation(placement.parse(options, name), frozenset(), True, owner["uid"] or 0, services=units)
    return parsed


def resolve(old: Ledger, request: Request, topology: Sequence[Cpu]) -> Ledger:
    """A reservation whose request is unchanged keeps its CPUs, also while they are offline."""
    runtime = old.only(declared=False)
    if clash := runtime.keys() & request.reservations.keys():
        raise PaddockError(f"{min(clash)}: a reservation made at run time has that name. Release it, or rename this.")
    system = request.system or System(old.system, old.confine, old.partition)
    kept = {} if request.purge else {name: each for name, each in old.only(True).items() if name not in request.drop}
    wanted = old._replace(system=system.cores, reservations={**runtime, **kept, **request.reservations}).holdings
    before = {name: each for name, each in old.holdings.items() if name in wanted}
    cpus = {name: each.cpus for name, each in before.items() if each.want == wanted[name].want}
    wants = {name: each.want for name, each in wanted.items() if name not in cpus}
    had = {name: each.cpus for name, each in before.items() if name in wants}
    cpus.update(placement.place(topology, frozenset().union(*cpus.values()), wants, had))
    placed = {name: each._replace(cpus=cpus[name]) for name, each in wanted.items()}
    homes: dict[str, str] = {}
    for name, unit in ((name, unit) for name, each in placed.items() for unit in each.services):
        if homes.setdefault(unit, name) != name:
            raise PaddockError(f"services: {unit} is in both {homes[unit]} and {name}. Drop it from one.")
    return Ledger(old.parent, placed.pop(SYSTEM, None), placed, system.confine, system.partition, old.made)
