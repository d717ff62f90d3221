"""Asking the broker: one connection for each request, and one line of JSON each way."""

from __future__ import annotations

import contextlib
import json
import socket
import time
from collections.abc import Mapping
from typing import Any

from .. import storage
from ..errors import PaddockError

FORMAT = 1
SOCKET = f"{storage.RUNTIME}/broker.sock"
MAX_MESSAGE = 65536
# Long enough for a restart of the broker to go unnoticed.
PATIENCE = 5
# Long enough for a request to wait for the host lock while a playbook holds it.
TIMEOUT = 120


class Unreachable(PaddockError):
    def __init__(self) -> None:
        super().__init__(
            "Paddock's broker does not answer, and only root can do without it. "
            "Have paddock-cpuset.service started, or the role paddock.batch.cgroups applied."
        )


def encode(message: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **message}, default=str).encode() + b"\n"


def receive(channel: socket.socket) -> dict[str, Any]:
    line = b""
    while not line.endswith(b"\n"):
        if len(line) > MAX_MESSAGE:
            raise PaddockError(f"A message is longer than the limit of {MAX_MESSAGE} bytes.")
        if not (chunk := channel.recv(MAX_MESSAGE)):
            raise ConnectionResetError
        line += chunk
    message = json.loads(line)
    if not isinstance(message, dict) or message.pop("format", None) != FORMAT:
        raise PaddockError(f"The broker and its caller must both speak format {FORMAT}. Upgrade the older one.")
    return message


def connect(patience: float = PATIENCE) -> socket.socket:
    deadline = time.monotonic() + patience
    while True:
        channel = socket.socket(socket.AF_UNIX)
        channel.settimeout(TIMEOUT)
        try:
            channel.connect(SOCKET)
        except (FileNotFoundError, ConnectionError, BlockingIOError):
            channel.close()
            if time.monotonic() >= deadline:
                raise Unreachable from None
            time.sleep(0.05)
        else:
            return channel


def ask(verb: str, patience: float = PATIENCE, **arguments: object) -> dict[str, Any]:
    with connect(patience) as channel:
        # A refusal may come, and the connection close, before the request is sent.
        with contextlib.suppress(ConnectionError):
            channel.sendall(encode({"verb": verb, **arguments}), socket.MSG_NOSIGNAL)
        try:
            answer = receive(channel)
        except (ConnectionError, socket.timeout):
            raise Unreachable from None
    if "error" in answer:
        raise PaddockError(answer["error"])
    return answer
