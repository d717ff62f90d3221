"""Services in groups, and bringing plain groups back at boot."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping

from .. import bundle, files, kernel, systemd
from ..errors import PaddockError
from ..files import File
from . import members, paths
from .hierarchy import ROOT, Hierarchy
from .record import Record

RESTORE = "paddock-cgroups.service"
CRON = "/etc/cron.d/paddock-cgroups"


def placement(hierarchy: Hierarchy, group: str) -> str:
    """The drop-in that puts a service into a group at each start."""
    if hierarchy.slices:
        return systemd.unit_text(Service=[f"Slice={paths.slice_name(group)}"])
    return systemd.unit_text(
        Unit=[f"Wants={RESTORE}", f"After={RESTORE}"],
        Service=[f"ExecStartPost=+{bundle.COMMAND} cgroup attach {group}"],
    )


def drop_ins(hierarchy: Hierarchy, old: Record, new: Record, scope: Collection[str]) -> Iterator[File]:
    """`scope` holds the groups whose services are enforced."""
    homes = new.services
    for unit, was in sorted({**homes, **old.services}.items()):
        home = homes.get(unit)
        if was in scope or home in scope:
            for top, persistent in ((systemd.UNITS, True), (systemd.RUNTIME_UNITS, False)):
                needed = home and new.groups[home].persistent == persistent
                yield File.text(
                    f"{top}/{unit}.d/paddock-cgroup.conf",
                    placement(hierarchy, home) if home and needed else None,
                )


def restore_unit(needed: bool) -> list[File]:
    path = f"{systemd.UNITS}/{RESTORE}"
    text = systemd.unit_text(
        Unit=[
            *("Description=Restore Paddock's cgroups", "DefaultDependencies=no"),
            *("After=local-fs.target", "Before=basic.target"),
        ],
        Service=[
            *("Type=oneshot", "RemainAfterExit=yes", f"ExecStart={bundle.COMMAND} cgroup restore"),
            "# systemd clears out a v1 hierarchy that none of its units needs. These make it need them all.",
            *("Delegate=yes", "CPUAccounting=yes", "IOAccounting=yes"),
        ],
    )
    link = f"{systemd.UNITS}/sysinit.target.wants/{RESTORE}"
    return [File.text(path, text), File(link, target=path)] if needed else [File(link), File(path)]


def restore_job(needed: bool) -> File:
    """For a host without systemd."""
    return File.text(CRON, f"{files.HEADER}@reboot root {bundle.COMMAND} cgroup restore\n" if needed else None)


def locate(hierarchy: Hierarchy, units: Collection[str]) -> dict[str, str]:
    """The logical path of the group in which each of these services really runs. Stopped ones are left out."""
    found = {}
    for unit, state in systemd.show(sorted(units), "ControlGroup", "MainPID").items():
        real: str | None = state.get("ControlGroup")
        if real and not hierarchy.slices:
            pid = int(state["MainPID"]) or min(members.pids(f"{ROOT}/systemd{real}"), default=0)
            real = hierarchy.group_of(pid, next(iter(hierarchy.mounts))) if pid else None
        elif not real or not members.pids(f"{ROOT}{real}"):
            real = None
        if real is not None:
            found[unit] = hierarchy.logical(real)
    return found


def unknown(units: Collection[str]) -> list[str]:
    """A warning for each service that systemd lacks. It is no error, as a later task may install it."""
    states = systemd.show(sorted(units), "LoadState") if systemd.running() else {}
    return [
        f"services: this host has no {unit}. Check the name, unless it is installed later."
        for unit, state in states.items()
        if state["LoadState"] == "not-found"
    ]


def waiting(hierarchy: Hierarchy, record: Record, running: Mapping[str, str]) -> list[str]:
    """The services that move at their next start. `running` is what locate() found."""

    def misplaced(unit: str, home: str) -> bool:
        return running[unit] != home if hierarchy.slices else not paths.within(running[unit], home)

    moving = {unit for unit, home in record.services.items() if unit in running and misplaced(unit, home)}
    return sorted(moving | record.released.keys())


def attach(hierarchy: Hierarchy, group: str) -> None:
    """Move the calling service's processes into a plain group."""
    own = hierarchy.group_of("self", "name=systemd") or ""
    unit = next((each for each in paths.lineage(own) if each.endswith(".service")), None)
    if not unit:
        raise PaddockError("attach moves the service that calls it, and this is no service.")
    folders = hierarchy.folders(hierarchy.real(group))
    # A process may fork while the others are moved, so go on until a pass finds nothing new.
    moved = {os.getpid()}
    while fresh := members.pids(f"{ROOT}/systemd/{unit}") - moved:
        for folder in folders:
            for pid in fresh - members.pids(folder):
                try:
                    kernel.write(f"{folder}/cgroup.procs", pid)
                except kernel.Rejected:
                    if os.path.exists(f"/proc/{pid}"):
                        raise
        moved |= fresh
