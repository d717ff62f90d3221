"""What the daemons share: telling systemd how they are, and publishing metrics."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..plugins.module_utils import storage

METRICS = f"{storage.STATE}/metrics"


def notify(message: str) -> None:
    """Send READY=1, WATCHDOG=1 or the like to systemd, if it started us."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


class Metric(NamedTuple):
    """A Prometheus family: `kind` is counter or gauge, and each sample is (labels, value)."""

    name: str
    kind: str
    help: str
    samples: Iterable[tuple[Mapping[str, str], float]]


def write_metrics(path: str, metrics: Iterable[Metric]) -> None:
    """Write a file for node_exporter's textfile collector."""
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    lines = []
    for metric in metrics:
        lines += [f"# HELP {metric.name} {metric.help}", f"# TYPE {metric.name} {metric.kind}"]
        for labels, value in metric.samples:
            pairs = ",".join(f'{key}="{text.translate(escapes)}"' for key, text in labels.items())
            lines.append(f"{metric.name}{{{pairs}}} {value}" if pairs else f"{metric.name} {value}")
    storage.write(path, "\n".join([*lines, ""]).encode(errors="replace"))
