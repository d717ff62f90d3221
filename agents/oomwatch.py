"""The OOM watch's loop, which `paddock oom watch` runs. Nothing in it waits for a disk or another program."""

from __future__ import annotations

import collections
import contextlib
import json
import resource
import select
import signal
import socket
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..plugins.module_utils import storage
from ..plugins.module_utils.cgroup import hierarchy
from ..plugins.module_utils.errors import PaddockError
from ..plugins.module_utils.oom import history, linux, policy, release, state
from ..plugins.module_utils.oom.enforce import Enforcer
from ..plugins.module_utils.oom.explain import Explainer
from ..plugins.module_utils.oom.history import Record
from ..plugins.module_utils.oom.outbox import Outbox
from ..plugins.module_utils.oom.startd import Startd
from ..plugins.module_utils.oom.tree import Tree
from ..plugins.module_utils.oom.workers import Workers, run_site_command
from . import daemon
from .daemon import Metric
from .output import printable

METRICS_EVERY, RELEASE_EVERY, COMPLAIN_EVERY = 30, 10, 60
COUNTERS = {
    "oom_kills": "Processes that the kernel killed.",
    "soft_kills": "Groups that were asked to stop.",
    "hard_kills": "Groups that were killed.",
    "dry_runs": "Soft and hard kills that a dry run left undone.",
    "kills_under_way": "Groups found over their threshold again while they were already being stopped.",
    "kills_capped": "Groups left alone because of the cap on kills per minute.",
    "scheduler_failures": "Calls to HTCondor or to a policy's command that failed or timed out.",
    "hook_failures": "Runs of the hook that failed or timed out.",
    "write_failures": "Writes of the history or the state that failed.",
    "errors": "Unexpected errors that the watcher survived.",
    "queue_overflows": "Times that the kernel dropped events, after which all groups were read again.",
    "releases": "Held jobs that were released with a larger request.",
}
CAUSES = ("own", "parent", "host", "unknown")


def journal(message: str, priority: int = 4, **fields: str) -> None:
    entry = {"MESSAGE": printable(message), "PRIORITY": priority, "SYSLOG_IDENTIFIER": "paddock-oomwatch", **fields}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(
            "".join(f"{key}={text}\n" for key, text in entry.items()).encode(), "/run/systemd/journal/socket"
        )


class Watcher:
    """It is built from the saved state, so a reload and a restart take the same path."""

    def __init__(self, workers: Workers, saved: Mapping[str, Any]) -> None:
        self._workers, self._complained = workers, dict[str, float]()
        self._counts = collections.Counter[str](saved.get("counts", {}))
        self._config_error: str | None = None
        try:
            self._settings = policy.stored()
            self._config = policy.parse(self._settings)
        except (PaddockError, OSError) as error:
            self._settings, self._config_error = saved.get("settings", {}), str(error)
            self._config = policy.parse(self._settings)
            self._say(f"Keeping the old policy. {error}", 3)
        self._poller = select.epoll()
        self._tree = Tree(hierarchy.detect(), self._config)
        self._startd = Startd(workers.startd, self._reporter("scheduler_failures", "The startd"))
        self._explainer = Explainer(self._tree, self._poller, saved, self._startd.resolving)
        self._enforcer = Enforcer(self._tree, self._config, self._startd, saved, self._counts, self._emit, self._ask)
        self._readers: dict[int | None, Callable[[], None]] = {
            workers.mailbox.descriptor: workers.mailbox.deliver,
            self._tree.inotify.descriptor if self._tree.inotify else None: self._tree.update,
            self._explainer.log.descriptor: self._explainer.read_log,
        }
        for descriptor in filter(None, self._readers):
            self._poller.register(descriptor, select.EPOLLIN)
        self._tree.rescan()
        self._explainer.started()
        self._shown: list[Metric] = []
        self._chores_at = self._metrics_at = self._release_at = 0.0
        failed = self._reporter("write_failures", "Writing the history")
        self._outbox = Outbox(workers.disk, self._config.history, saved.get("outbox", ()), self._announce, failed)
        self._unsaved = True

    def _say(self, message: str, priority: int = 4, **fields: str) -> None:
        self._workers.journal.submit(lambda: journal(message, priority, **fields))

    def _reporter(self, counter: str, subject: str) -> Callable[[object], None]:
        """A function that takes a result and, if it is a failure, counts it and now and then logs it."""

        def report(result: object) -> None:
            if isinstance(result, Exception):
                self._counts[counter] += 1
                if time.monotonic() >= self._complained.get(subject, 0):
                    self._complained[subject] = time.monotonic() + COMPLAIN_EVERY
                    trace = "".join(traceback.format_tb(result.__traceback__)) if counter == "errors" else ""
                    self._say(f"{subject} failed: {result} {trace}".strip(), 3)

        return report

    def snapshot(self) -> dict[str, Any]:
        return {
            "settings": self._settings,
            "config_error": self._config_error,
            "counts": dict(self._counts),
            "outbox": self._outbox.snapshot(),
            **self._explainer.snapshot(),
            **self._enforcer.snapshot(),
        }

    def _save(self) -> None:
        self._unsaved = self._explainer.changed = self._enforcer.changed = self._outbox.changed = False
        try:
            state.save(self.snapshot())
        except (PaddockError, OSError) as error:
            self._reporter("write_failures", "Saving the state")(error)

    def _emit(self, *records: Record) -> None:
        """A record is saved together with the counters that it explains, and only then written out."""
        for record in records:
            if record["kind"] == "oom":
                self._counts[f"ooms_{record['cause'] or 'unknown'}"] += 1
                self._counts["oom_kills"] += record["kills"]
            else:
                self._counts["dry_runs" if record["dry_run"] else f"{record['kind']}_kills"] += 1
            self._outbox.add(record)
        self._save()

    def _announce(self, record: Record) -> None:
        text = json.dumps(record)
        self._say(history.sentence(record), PADDOCK_RECORD=text)
        if self._config.hook:
            hook = self._site(self._config.hook, text + "\n", {})
            self._workers.hooks.submit(hook, self._reporter("hook_failures", "The hook"))

    def _site(self, argv: Sequence[str], stdin: str, env: Mapping[str, str]) -> Callable[[], None]:
        return lambda: run_site_command(argv, stdin, env, self._config.timeout)

    def _ask(self, argv: Sequence[str], stdin: str, env: Mapping[str, str]) -> None:
        self._workers.commands.submit(
            self._site(argv, stdin, env), self._reporter("scheduler_failures", "A policy's command")
        )

    def _metrics(self) -> list[Metric]:
        unknown = len(self._tree.unwatched) + sum(misses > 1 for misses in self._startd.unnamed.values())
        gauges = {
            "groups": ("Groups that are watched.", sum(group.inside for group in self._tree.groups.values())),
            "unknown_groups": (
                "Slot groups whose job the startd has not named, and groups that cannot be watched.",
                unknown,
            ),
            "stopping_groups": ("Groups that are being stopped.", len(self._enforcer.episodes)),
            "config_ok": ("0 while the file is bad and an older policy is in force.", int(not self._config_error)),
        }
        causes = [({"cause": cause}, self._counts[f"ooms_{cause}"]) for cause in CAUSES]
        return [
            Metric("paddock_oomwatch_ooms_total", "counter", "Kernel OOMs, by whose limit was hit.", causes),
            *(
                Metric(f"paddock_oomwatch_{n}_total", "counter", text, [({}, self._counts[n])])
                for n, text in COUNTERS.items()
            ),
            *(Metric(f"paddock_oomwatch_{n}", "gauge", text, [({}, value)]) for n, (text, value) in gauges.items()),
        ]

    def _chores(self, now: float) -> None:
        self._chores_at = now + 1
        daemon.notify("WATCHDOG=1")
        self._explainer.sweep()
        if self._tree.unwatched and now >= self._metrics_at:
            self._tree.rescan()
        self._counts["queue_overflows"] += self._tree.overflows
        self._tree.overflows = 0
        if (metrics := self._metrics()) != self._shown or now >= self._metrics_at:
            self._shown, self._metrics_at, self._unsaved = metrics, now + METRICS_EVERY, True
            stamp = Metric(
                "paddock_oomwatch_last_update_timestamp_seconds",
                "gauge",
                "When this was written.",
                [({}, int(time.time()))],
            )
            self._workers.metrics.submit(lambda: daemon.write_metrics(state.METRICS, [*metrics, stamp]))
        if (rule := self._config.release) and not self._config.dry_run and now >= self._release_at:
            self._release_at = float("inf")
            self._workers.schedd.submit(lambda: release.release_held(rule), self._released)

    def _released(self, result: list[str] | Exception) -> None:
        self._release_at = time.monotonic() + RELEASE_EVERY
        self._reporter("scheduler_failures", "The schedd")(result)
        for line in [] if isinstance(result, Exception) else result:
            self._counts["releases"] += 1
            self._say(line, 5)

    def _explain(self) -> float | None:
        records, wait = self._explainer.step()
        if records:
            self._emit(*records)
        return wait

    def _survive(self, step: Callable[..., float | None], *arguments: object) -> float | None:
        """One part's failure must not stop the others."""
        try:
            return step(*arguments)
        except Exception as error:
            self._reporter("errors", "The watcher")(error)
            return 0.1

    def turn(self, timeout: float) -> float:
        """Wait for events and do all that is due. Return how long the next turn may wait."""
        for descriptor, _ in self._poller.poll(timeout):
            if descriptor in self._readers:
                self._survive(self._readers[descriptor])
            else:
                self._survive(self._explainer.counters.ready, descriptor)
        if (now := time.monotonic()) >= self._chores_at:
            self._survive(self._chores, now)
        waits = [self._survive(step) for step in (self._enforcer.step, self._explain, self._startd.step)]
        self._survive(self._outbox.step, self._save)
        if self._unsaved or self._explainer.changed or self._enforcer.changed or self._outbox.changed:
            self._save()
        return max(min([self._chores_at - now, *(wait for wait in waits if wait is not None)]), 0)

    def close(self) -> None:
        self._workers.mailbox.generation += 1
        self._explainer.close()
        self._tree.close()
        self._poller.close()


def watch() -> int:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.suppress(OSError):
        linux.lock_memory()
    workers, received = Workers(), list[int]()

    def wake(number: int, _frame: object) -> None:
        received.append(number)
        workers.mailbox.wake()

    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, wake)
    with storage.lock("oomwatch"):
        saved = state.load()
        while True:
            watcher = Watcher(workers, saved)
            timeout = watcher.turn(0)
            daemon.notify("READY=1")
            while not received:
                timeout = watcher.turn(timeout)
            saved = watcher.snapshot()
            watcher.close()
            if received.pop() == signal.SIGTERM:
                for pool in (workers.disk, workers.metrics, workers.journal):
                    pool.finish(2)
                return 0
