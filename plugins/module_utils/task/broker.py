"""What root does on behalf of a group's owner. The kernel says who calls; nothing that the caller says does."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import kernel
from ..cpuset import reservations
from ..errors import PaddockError
from . import access, client, group, leases
from .leases import Lease

MAX_TASKS = 10000


class Caller(NamedTuple):
    pid: int
    uid: int


def caller_of(channel: socket.socket) -> Caller:
    pid, uid, _gid = struct.unpack("iII", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return Caller(pid, uid)


def refusal(caller: Caller) -> str | None:
    """Why the caller gets no hearing at all."""
    if caller.uid and not access.owned(caller.uid):
        return "Only root and a group's owner may do this, and you own no group. Have one declared with you as owner."
    return None


def _lease(caller: Caller, request: Mapping[str, Any]) -> Lease:
    name = str(request.get("task"))
    lease = leases.read(name)
    if not lease and name in leases.names() and leases.runner_of(name) == leases.identify(caller.pid):
        return group.recover(name)
    if not lease or caller.uid not in (0, lease.uid):
        raise PaddockError("You have no such task.")
    return lease


def _create(caller: Caller, request: Mapping[str, Any]) -> dict[str, Any]:
    spec = group.parse(request.get("options", {}))
    access.require(caller.uid, spec.parent)
    if len(os.listdir(leases.FOLDER)) >= MAX_TASKS:
        raise PaddockError(f"This host runs {MAX_TASKS} tasks, which is the limit. Wait for some to end.")
    return {"lease": group.create(spec, leases.identify(caller.pid), caller.uid)._asdict()}


def _enter(caller: Caller, request: Mapping[str, Any]) -> dict[str, Any]:
    """Move the caller itself, which must be a child of the task's runner."""
    lease = _lease(caller, request)
    handle = os.pidfd_open(caller.pid)
    try:
        # The pid is from the time of connecting, and may be another process's by now.
        status = (kernel.read(f"/proc/{caller.pid}/status") or "").split("\n")
        fields = {key: rest.split() for key, _colon, rest in (line.partition(":") for line in status)}
        runner = leases.runner_of(lease.name)
        if fields.get("PPid") != [runner.partition("-")[0]] or str(caller.uid) not in fields["Uid"][:2]:
            raise PaddockError("Only a child of the task's runner can enter its group.")
        ended = select.poll()
        ended.register(handle, select.POLLIN)
        for folder in group.entries(lease):
            if ended.poll(0) or not leases.alive(runner):
                raise PaddockError("The process has ended.")
            kernel.write(f"{folder}/cgroup.procs", caller.pid)
    finally:
        os.close(handle)
    return {}


def _answer(caller: Caller, request: Mapping[str, Any]) -> Mapping[str, Any]:
    verb = request.get("verb")
    if verb == "create":
        return _create(caller, request)
    if verb == "enter":
        return _enter(caller, request)
    if verb == "destroy":
        return group.destroy(_lease(caller, request))
    if verb == "reserve":
        return reservations.reserve(request.get("name"), request.get("options", {}), caller.uid)
    if verb == "release":
        return reservations.release(request.get("name"), caller.uid)
    raise PaddockError("The broker does not know that request. Upgrade Paddock on this host.")


def reply(channel: socket.socket, answer: Mapping[str, Any]) -> None:
    with channel, contextlib.suppress(OSError):
        channel.sendall(client.encode(answer), socket.MSG_NOSIGNAL)


def serve(channel: socket.socket, caller: Caller) -> None:
    """Answer one request."""
    channel.settimeout(30)
    try:
        answer = _answer(caller, client.receive(channel))
    except (PaddockError, OSError, ValueError, RecursionError) as error:
        answer = {"error": str(error)}
    reply(channel, answer)


def sweep() -> list[str]:
    """Remove the tasks whose runner has died or given up, and say what was done."""
    names, said = leases.names(), []
    dead = {runner for runner in set(map(leases.runner_of, names)) if not leases.alive(runner)}
    for name in (
        name for name in names if (leases.runner_of(name) in dead or leases.abandoned(name)) and leases.exists(name)
    ):
        try:
            group.destroy(group.recover(name), timeout=2)
            said.append(f"Removed {name}, which its runner left behind.")
        except (PaddockError, OSError) as error:
            said.append(f"Cannot remove {name} yet: {error}")
    return said
