"""Reserving, releasing and reconciling at run time. Each call has its result in force when it returns."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from .. import cpulist, files, storage, values
from ..cgroup import hierarchy as hierarchies
from ..cgroup import paths, record
from ..cgroup.hierarchy import Hierarchy
from ..errors import PaddockError
from ..outcome import Outcome, transaction
from ..task import access, leases
from . import ledger as ledgers
from . import placement, pools, state, v1, v2
from .ledger import Ledger, Reservation


def enforce(hierarchy: Hierarchy, ledger: Ledger, outcome: Outcome) -> pools.Pools:
    """Make the kernel show the ledger. The caller holds the lock."""
    divided = pools.divide(ledger, state.machine(hierarchy, ledger.parent))
    outcome.warnings += divided.problems
    for lease in () if outcome.check else leases.read_all():
        if lease.reservation not in (None, lease.name, *ledger.reservations):
            # A task that outlives its reservation must not land in a later one of the same name.
            leases.write(lease._replace(reservation=lease.name))
    (v2 if hierarchy.unified else v1).enforce(hierarchy, ledger, divided, outcome)
    return divided


def declared_pools(hierarchy: Hierarchy, ledger: Ledger) -> dict[str, dict[str, str]]:
    """The declared figures, for the cgroup module and for HTCondor's slots."""
    declared = ledger._replace(reservations=ledger.only(declared=True))
    divided = pools.divide(declared, state.machine(hierarchy, ledger.parent))
    return {ledger.parent: {"cpus": cpulist.render(divided.parent.cpus), "shared": cpulist.render(divided.shared.cpus)}}


def pools_file(hierarchy: Hierarchy, ledger: Ledger) -> files.File:
    return files.File.text(record.POOLS, storage.dump({"pools": declared_pools(hierarchy, ledger)}, record.FORMAT))


def restore(hierarchy: Hierarchy, ledger: Ledger) -> None:
    """Go back after a failure, which is the one to report."""
    with contextlib.suppress(PaddockError, OSError):
        enforce(hierarchy, ledger, Outcome())


def commit(hierarchy: Hierarchy, old: Ledger, new: Ledger, outcome: Outcome) -> pools.Pools:
    """The ledger goes first, so the reconciler finishes what a killed caller began."""
    with transaction() as undo:
        if new != old:
            undo.callback(restore, hierarchy, old)
        files.converge([ledgers.runtime_file(new)], outcome, undo if new != old else None)
        return enforce(hierarchy, new, outcome)


def current(hierarchy: Hierarchy) -> Ledger:
    if not (ledger := state.load(hierarchy)):
        raise PaddockError("This host has no cpusets. Apply the role paddock.batch.cpusets first.")
    return ledger


def require_under(ledger: Ledger, group: str | None) -> None:
    if group and not paths.within(group, ledger.parent):
        raise PaddockError(f"{group} is not under the cpuset parent {ledger.parent}. Use a group that is.")


def add(hierarchy: Hierarchy, ledger: Ledger, name: str, wanted: Reservation) -> Ledger:
    """The ledger with CPUs for one more reservation, if its group's max_cores allows it."""
    machine = state.machine(hierarchy, ledger.parent)
    if wanted.uid and wanted.group:
        core_of = {cpu.id: cpu.core for cpu in machine.cpus}

        def cores(each: Reservation) -> int:
            return each.want.cores or len({core_of.get(cpu, cpu) for cpu in cpulist.parse(each.want.cpus)})

        allowed = access.owned(wanted.uid).get(wanted.group, {}).get("max_cores", 0)
        held = sum(cores(each) for each in ledger.reservations.values() if each.uid and each.group == wanted.group)
        if held + cores(wanted) > allowed:
            raise PaddockError(
                f"{wanted.group}: max_cores is {allowed}, its owner holds {held} and asks for {cores(wanted)} more. "
                "Ask for fewer, or have max_cores raised."
            )
    taken = {cpu.id for cpu in machine.cpus} - pools.divide(ledger, machine).shared.cpus
    cpus = placement.place(machine.cpus, taken | ledger.taken, {name: wanted.want})[name]
    return ledger._replace(reservations={**ledger.reservations, name: wanted._replace(cpus=cpus)})


def find(ledger: Ledger, name: str, uid: int) -> Reservation:
    if name not in ledger.reservations:
        known = ", ".join(sorted(ledger.reservations)) or "none"
        raise values.invalid("reservation", name, f"does not exist. This host has: {known}.")
    if uid not in (0, ledger.reservations[name].uid):
        raise values.invalid("reservation", name, "is not yours. Use one that you made, or that names you as owner.")
    return ledger.reservations[name]


def reserve(name: object, given: Mapping[str, object], uid: int = 0) -> dict[str, str]:
    """`given` has a request's keys, and may have the `group` to charge and the `pid` of a holder."""
    name = ledgers.parse_name(name)
    options = values.options(given, name, (*placement.KEYS, "group", "pid"))
    want = placement.parse(options, name)
    holder = leases.identify(values.integer(options["pid"], "pid", 1)) if "pid" in options else None
    hierarchy = hierarchies.detect()
    with storage.lock(record.LOCK):
        old = new = current(hierarchy)
        group = access.charged(uid, options.get("group"), old.parent)
        require_under(old, group)
        wanted = Reservation(want, frozenset(), uid=uid, group=group, holder=holder)
        if (existing := old.reservations.get(name)) is None:
            new = add(hierarchy, old, name, wanted)
        elif existing._replace(cpus=frozenset()) != wanted:
            raise PaddockError(f"{name}: another reservation has that name. Release it, or choose another name.")
        pool = commit(hierarchy, old, new, Outcome()).of(name)
    return {"name": name, "cpus": cpulist.render(pool.cpus), "mems": cpulist.render(pool.mems)}


def release(name: object, uid: int = 0) -> dict[str, str]:
    """Processes that are still in it go on in the shared pool."""
    name, hierarchy = ledgers.parse_name(name), hierarchies.detect()
    with storage.lock(record.LOCK):
        old = current(hierarchy)
        if (found := find(old, name, uid)).declared:
            raise PaddockError(f"{name}: Ansible declared this reservation. Remove it from the declaration.")
        rest = {other: each for other, each in old.reservations.items() if other != name}
        commit(hierarchy, old, old._replace(reservations=rest), Outcome())
    return {"name": name, "cpus": cpulist.render(found.cpus)}


def settle(hierarchy: Hierarchy, outcome: Outcome) -> None:
    """Mend drift, remove orphans, and free what has ended. The caller holds the lock."""
    if ledger := state.load(hierarchy):
        try:
            record.pools()
        except storage.Damaged:
            files.converge([pools_file(hierarchy, ledger)], outcome)
        commit(hierarchy, ledger, ledger, outcome)


def reconcile() -> Outcome:
    outcome = Outcome()
    with storage.lock(record.LOCK):
        settle(hierarchies.detect(), outcome)
    return outcome


def drift() -> list[str]:
    """The files and groups that the reconciler would change now."""
    outcome = Outcome(check=True)
    settle(hierarchies.detect(), outcome)
    return list(dict.fromkeys(change["after_header"] for change in outcome.diff))
