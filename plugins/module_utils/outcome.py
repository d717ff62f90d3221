"""What a converge did or, in check mode, would do."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Outcome:
    """Collects a run's changes. With `check` set, callers record them and skip the writes."""

    check: bool = False
    diff: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return bool(self.diff)

    def change(self, subject: str, before: object, after: object) -> None:
        """Record one change. Each side is text or a mapping."""
        before, after = (
            f"{side}\n" if isinstance(side, str) and side and not side.endswith("\n") else side
            for side in (before, after)
        )
        self.diff.append({"before_header": subject, "after_header": subject, "before": before, "after": after})


@contextlib.contextmanager
def transaction() -> Iterator[contextlib.ExitStack]:
    """Yield a stack of callbacks that run, newest first, only if the block fails."""
    with contextlib.ExitStack() as undo:
        yield undo
        undo.pop_all()
