"""A task's group: making it, entering it, measuring it and removing it. Only root makes and removes one."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import kernel, storage, values
from ..cgroup import controls, members, paths, settings, usage, walk
from ..cgroup import hierarchy as hierarchies
from ..cgroup.hierarchy import Hierarchy
from ..errors import PaddockError
from . import holder, leases
from .leases import Lease

DEFAULT_PARENT = "batch/shared"
# Each option's setting, and the controller that it needs.
LIMITS = {
    "memory": ("memory_max", "memory"),
    "cpu_weight": ("cpu_weight", "cpu"),
    "cpu_max": ("cpu_max", "cpu"),
    "pids": ("pids_max", "pids"),
}
OPTIONS = ("parent", *LIMITS, "cores", "reservation")
# In v1's other hierarchies a task joins an existing group, which is far cheaper than a new one.
FRESH = ("memory", "cpu", "cpuacct", "pids", "freezer")


class Spec(NamedTuple):
    parent: str
    limits: settings.Settings
    cores: int
    reservation: str | None


@functools.cache
def host() -> Hierarchy:
    return hierarchies.detect()


def parse(given: Mapping[str, object]) -> Spec:
    options = values.options(given, "run", OPTIONS)
    if "cores" in options and "reservation" in options:
        raise PaddockError("Give either cores or reservation, not both.")
    named = {key: options[option] for option, (key, _controller) in LIMITS.items() if option in options}
    memory = values.host_memory() if "%" in str(options.get("memory")) else 0
    limits = {key: value for key, value in settings.parse(named, "task", memory).items() if value is not None}
    for controller in ("memory", *(controller for key, controller in LIMITS.values() if key in limits)):
        if controller not in host().mounts:
            raise PaddockError(f"The {controller} controller is not available. Enable it on the kernel's command line.")
    return Spec(
        paths.parse(options.get("parent", DEFAULT_PARENT), "parent"),
        limits,
        values.integer(options["cores"], "cores", 1, 8192) if "cores" in options else 0,
        str(options["reservation"]).strip() if "reservation" in options else None,
    )


@functools.cache
def _mounts() -> list[str]:
    return list(dict.fromkeys(host().folder("", name) for name in FRESH if name in host().mounts))


def folders(real: str) -> list[str]:
    """The task's own folders, memory first."""
    return [f"{mount}/{real}" for mount in _mounts()]


def create(spec: Spec, runner: str, uid: int = 0) -> Lease:
    hierarchy, name = host(), leases.new_name(runner)
    above = hierarchy.real(spec.parent)
    if not os.path.isdir(hierarchy.folder(above)):
        raise values.invalid("parent", spec.parent, "does not exist. Declare the group with paddock.batch.cgroups.")
    pinned = bool(spec.cores or spec.reservation)
    if hierarchy.unified:
        above = holder.find(hierarchy, spec.parent) or _new_holder(spec.parent)
        above = above if pinned else f"{above}/{holder.SHARED}"
    lease = Lease(name, spec.parent, f"{above}/{name}", uid, name if spec.cores else spec.reservation)
    try:
        if pinned:
            return _create_pinned(spec, lease)
        _make(lease, spec.limits)
    except BaseException:
        destroy(lease)
        raise
    return lease


def _new_holder(parent: str) -> str:
    from ..cgroup import record
    from ..cpuset import reservations
    from ..outcome import Outcome

    with storage.lock(record.LOCK):
        if not (real := holder.find(host(), parent)):
            real = holder.make(host(), parent)
            reservations.settle(host(), Outcome())
            holder.publish(parent, real)
    return real


def _create_pinned(spec: Spec, lease: Lease) -> Lease:
    # Imported late, as most tasks need none of it and the command must start quickly.
    from .. import cpulist
    from ..cgroup import record
    from ..cpuset import ledger, placement, reservations
    from ..outcome import Outcome

    with storage.lock(record.LOCK):
        old = new = reservations.current(host())
        reservations.require_under(old, spec.parent)
        if spec.reservation:
            reservations.find(old, ledger.parse_name(spec.reservation), lease.uid)
        else:
            want, runner = placement.Want(spec.cores), leases.runner_of(lease.name)
            wanted = ledger.Reservation(want, frozenset(), uid=lease.uid, group=spec.parent, holder=runner)
            new = reservations.add(host(), old, lease.name, wanted)
            lease = lease._replace(cpus=cpulist.render(new.reservations[lease.name].cpus))
        _make(lease, spec.limits)
        if lease.reservation not in reservations.commit(host(), old, new, Outcome()).reserved:
            raise PaddockError(f"{lease.reservation}: the reservation has no CPU of its own online.")
    return lease


def _make(lease: Lease, limits: settings.Settings) -> None:
    hierarchy = host()
    # The lease comes first, so that no group exists which the broker does not know.
    leases.write(lease)
    for folder in folders(lease.real):
        os.mkdir(folder)
        os.chmod(folder, 0o755)
    if "memory_max" in limits:
        limits = {**limits, "swap_max": 0}
    for control in (controls.v2 if hierarchy.unified else controls.v1)(limits, {}):
        if control.wanted != control.default:
            try:
                kernel.write(f"{hierarchy.folder(lease.real, control.controller)}/{control.file}", control.wanted)
            except kernel.Rejected as error:
                # A kernel may not count swap. And v1 refuses a quota above the parent's, which then is the limit.
                if (control.setting, error.errno) not in (("swap_max", errno.ENOENT), ("cpu_max", errno.EINVAL)):
                    raise


def entries(lease: Lease) -> list[str]:
    """Every folder that the task's first process must join."""
    hierarchy, own = host(), folders(lease.real)
    if hierarchy.unified:
        return own
    above = paths.parent(lease.real)
    joined = {name: hierarchy.folder(above, name) for name in hierarchy.mounts if name not in FRESH}
    if lease.reservation:
        from ..cpuset import reservations

        group = f"{reservations.current(hierarchy).reserved}/{lease.reservation}"
        joined["cpuset"] = hierarchy.folder(hierarchy.real(group), "cpuset")
    elif "cpuset" in joined and os.path.isdir(strays := f"{joined['cpuset']}/{leases.STRAYS}"):
        joined["cpuset"] = strays
    return [*joined.values(), *own]


def measure(real: str) -> dict[str, Any]:
    hierarchy = host()
    memory = hierarchy.folder(real)
    if hierarchy.unified:
        peak, kills = kernel.read(f"{memory}/memory.peak"), iter([f"{memory}/memory.events"])
        nanoseconds = kernel.read_keyed(f"{memory}/cpu.stat").get("usage_usec", 0) * 1000
    else:
        # v1 counts a kill only in the victim's own group.
        kills = (f"{each}/memory.oom_control" for each in walk.everything(memory))
        peak = kernel.read(f"{memory}/memory.max_usage_in_bytes")
        nanoseconds = int(kernel.read(f"{hierarchy.folder(real, 'cpuacct')}/cpuacct.usage") or 0)
    counted = {
        "peak_memory_bytes": int(peak or 0),
        "cpu_seconds": nanoseconds / 1e9,
        "oom_kills": sum(kernel.read_keyed(file).get("oom_kill", 0) for file in kills),
    }
    limits = (usage.memory_limit(hierarchy, each) for each in paths.lineage(real))
    return {**counted, "limit": min(filter(None, limits), default=None) if counted["oom_kills"] else None}


def destroy(lease: Lease, timeout: float = 30) -> dict[str, Any]:
    """Kill what is left, read the counters, then remove the group and free its cores."""
    try:
        return _destroy(lease, timeout)
    except PaddockError:
        leases.abandon(lease.name)
        raise


def _destroy(lease: Lease, timeout: float) -> dict[str, Any]:
    own = folders(lease.real)
    if members.pids(own[0]):
        members.kill(own, timeout)
    counted = measure(lease.real)
    try:
        for folder in own:
            os.rmdir(folder)
    except OSError:
        # Seldom: the group has children, or a process has left only some of v1's hierarchies.
        members.kill(own, timeout)
        members.remove(own)
    leases.remove(lease.name)
    if lease.reservation:
        from ..cpuset import reservations

        # The task is over whatever happens here, and the reconciler tries again.
        with contextlib.suppress(PaddockError):
            reservations.reconcile()
    return counted


def recover(name: str) -> Lease:
    """A task's lease or, if that is damaged, as much of it as the kernel shows."""
    if lease := leases.read(name):
        return lease
    root = host().folder("")
    found = (folder for folder in walk.subtree(root) if os.path.basename(folder) == name)
    real = next(found, f"{root}/{name}")[len(root) + 1 :]
    return Lease(name, host().logical(paths.parent(real)), real, reservation=name)
