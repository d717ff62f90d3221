"""Records on their way to the history. They stay in the saved state until they are there."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from . import history
from .history import Record
from .workers import MAX_WAITING, Done, Pool


class Outbox:
    """`announce` tells the journal and the hook, which do not wait for a disk that is full or stuck."""

    def __init__(
        self, pool: Pool, keep: int, saved: Iterable[Sequence[Any]], announce: Callable[[Record], None], failed: Done
    ) -> None:
        self._pool, self._keep, self._announce, self._failed = pool, keep, announce, failed
        # Each record with whether it was announced.
        self._waiting: dict[str, tuple[Record, bool]] = {record["id"]: (record, told) for record, told in saved}
        self._write_at = 0.0
        self.changed = False

    def snapshot(self) -> list[tuple[Record, bool]]:
        return list(self._waiting.values())

    def add(self, record: Record) -> None:
        self._waiting[record["id"]] = (record, False)
        if len(self._waiting) > MAX_WAITING:
            del self._waiting[next(iter(self._waiting))]

    def step(self, save: Callable[[], None]) -> None:
        if self._waiting and time.monotonic() >= self._write_at:
            self._write()
        if fresh := [record for record, told in self._waiting.values() if not told]:
            self._waiting.update({record["id"]: (record, True) for record in fresh})
            save()  # First, so that the next watcher does not announce them again.
            for record in fresh:
                self._announce(record)

    def _write(self) -> None:
        self._write_at, batch = float("inf"), [record for record, _ in self._waiting.values()]

        def done(result: object) -> None:
            if isinstance(result, Exception):
                self._failed(result)
                self._write_at = time.monotonic() + 1
                return
            self._write_at, self.changed = 0, True
            for record in batch:
                self._waiting.pop(record["id"], None)

        self._pool.submit(lambda: history.append(batch, self._keep), done)
