"""Who holds which CPUs. docs/cpusets.md describes the files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import cpulist, storage, values
from ..files import File
from ..task import leases
from .placement import SYSTEM, Ids, Want

FORMAT = 1
DECLARED = f"{storage.CONFIG}/cpusets.json"
RUNTIME = f"{storage.RUNTIME}/cpusets.json"


class Reservation(NamedTuple):
    """`uid` may use it besides root. One made at run time counts against `group` and ends with `holder`."""

    want: Want
    cpus: Ids
    declared: bool = False
    uid: int = 0
    group: str | None = None
    holder: str | None = None
    services: tuple[str, ...] = ()


class Ledger(NamedTuple):
    """`made` lists the groups that were made only because the parent was missing."""

    parent: str
    system: Reservation | None = None
    reservations: Mapping[str, Reservation] = {}
    confine: bool = False
    partition: bool = False
    made: tuple[str, ...] = ()

    @property
    def reserved(self) -> str:
        return f"{self.parent}/reserved"

    @property
    def holdings(self) -> dict[str, Reservation]:
        """The reservations and the system cores."""
        return {**({SYSTEM: self.system} if self.system else {}), **self.reservations}

    @property
    def taken(self) -> Ids:
        return frozenset().union(*(each.cpus for each in self.holdings.values()))

    @property
    def services(self) -> dict[str, str]:
        """The group of each service."""
        return {unit: f"{self.reserved}/{name}" for name, each in self.reservations.items() for unit in each.services}

    def only(self, declared: bool) -> dict[str, Reservation]:
        return {name: each for name, each in self.reservations.items() if each.declared == declared}


def parse_name(value: object) -> str:
    values.word(value, "name")
    name = str(value).strip()
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name, re.ASCII):
        raise values.invalid("name", value, "is not a reservation's name. Use up to 40 ASCII letters, digits, _ and -.")
    if name in (SYSTEM, "shared") or leases.is_task(name):
        raise values.invalid("name", value, "is one of Paddock's own. Choose another.")
    return name


def _encode(each: Reservation) -> dict[str, Any]:
    fields = {**each._asdict(), "want": each.want._asdict(), "cpus": cpulist.render(each.cpus)}
    return {key: value for key, value in fields.items() if value}


def _decode(data: dict[str, Any]) -> Reservation:
    parsed = {"want": Want(**data["want"]), "cpus": cpulist.parse(data["cpus"])}
    fields: dict[str, Any] = {**data, **parsed, "services": tuple(data.get("services", ()))}
    return Reservation(**fields)


def _reservations(data: Mapping[str, Any]) -> dict[str, Reservation]:
    return {name: _decode(each) for name, each in data.get("reservations", {}).items()}


def load_declared() -> Ledger | None:
    """None where no cpusets are declared."""
    if not (data := storage.load(DECLARED, FORMAT)):
        return None
    system = _decode(data["system"]) if data["system"] else None
    return Ledger(data["parent"], system, _reservations(data), data["confine"], data["partition"], tuple(data["made"]))


def load_runtime() -> dict[str, Reservation]:
    return _reservations(storage.load(RUNTIME, FORMAT))


def declared_file(ledger: Ledger) -> File:
    data = {
        **ledger._asdict(),
        "system": ledger.system and _encode(ledger.system),
        "reservations": {name: _encode(each) for name, each in ledger.only(declared=True).items()},
    }
    return File.text(DECLARED, storage.dump(data, FORMAT))


def runtime_file(ledger: Ledger) -> File:
    held = {name: _encode(each) for name, each in ledger.only(declared=False).items()}
    return File.text(RUNTIME, storage.dump({"reservations": held}, FORMAT) if held else None)
