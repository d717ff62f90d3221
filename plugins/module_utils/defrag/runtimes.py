"""How long this pool's jobs run, learnt from snapshots alone.

Each kind of job has a hazard for each band of ages: the ends seen there, over the seconds that jobs were seen
there. Jobs that still run count too, so long ones are not missed. A kind with few ends leans on the whole pool's
hazard, and the pool's on a heavy tail.
"""

from __future__ import annotations

import math
from bisect import bisect, bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from .model import Job, Kind

HOUR = 3600
# Bands of age, from 20 seconds to a month.
EDGES = [0.0, *(20 * 2 ** (step / 5) for step in range(86))]
MIDDLES = [(low + high) / 2 for low, high in zip(EDGES, [*EDGES[1:], EDGES[-1] * 1.15])]
# How far ahead forecasts look, from a minute to three weeks.
HORIZONS = [60, 180, 360, 600, 900, 1350, 2000, 3000, 4500, 6750, 10800, 18000, 36000, 86400, 345600, 1814400]
MAX_KINDS = 500
HALF_LIFE = 7 * 86400
# The number of ends that the wider estimate counts as.
LEANING = 0.3


@dataclass
class Record:
    """`stopped` jobs ended at their declared time, and `overran` ones after it."""

    ends: list[float] = field(default_factory=lambda: [0.0] * len(EDGES))
    seconds: list[float] = field(default_factory=lambda: [0.0] * len(EDGES))
    stopped: float = 0
    overran: float = 0

    def hazards(self, wider: Iterable[float]) -> list[float]:
        return [(n + LEANING) / (time + LEANING / rate) for n, time, rate in zip(self.ends, self.seconds, wider)]


class History:
    def __init__(self, records: Mapping[Kind, Record] | None = None) -> None:
        self.records = dict(records or {})

    def _record(self, kind: Kind) -> Record:
        return self.records.get(kind) or self.records.setdefault(kind, Record())

    def saw(self, jobs: Iterable[Job], now: float, seconds: float) -> None:
        """Count a sample of the running jobs as standing for this many seconds."""
        for job in jobs:
            self._record(job.kind).seconds[bisect(EDGES, now - job.start, 1) - 1] += seconds

    def ended(self, job: Job, last_seen: float, now: float) -> None:
        record, declared, age = self._record(job.kind), job.kind.declared, last_seen - job.start
        if declared and age <= declared * 1.02 + 120 and now - job.start >= declared:
            record.stopped += 1
        else:
            record.overran += 0 < declared < age
            record.ends[bisect(EDGES, age, 1) - 1] += 1

    def fade(self, seconds: float) -> None:
        """Let old observations count for less, and forget the rarest kinds."""
        keep = 0.5 ** (seconds / HALF_LIFE)
        common = sorted(self.records.items(), key=lambda item: -sum(item[1].seconds))[:MAX_KINDS]
        self.records = {
            kind: Record(
                [n * keep for n in old.ends], [n * keep for n in old.seconds], old.stopped * keep, old.overran * keep
            )
            for kind, old in common
        }


class Curve:
    """The chances that a job of one kind ends."""

    def __init__(self, hazards: list[float], declared: float = 0, stops: float = 0) -> None:
        self._hazards, self._declared, self._stops = hazards, declared or math.inf, stops
        self._sums = [0.0, *accumulate(rate * (high - low) for rate, low, high in zip(hazards, EDGES, EDGES[1:]))]
        self._hourly: dict[int, float] = {}
        self._rows: dict[tuple[int, int], list[float]] = {}

    def _chance(self, band: int, ahead: float) -> float:
        age = MIDDLES[band]
        later = bisect(EDGES, age + ahead) - 1
        begun = self._sums[band] + self._hazards[band] * (age - EDGES[band])
        return 1 - math.exp(begun - self._sums[later] - self._hazards[later] * (age + ahead - EDGES[later]))

    def _left(self, age: float) -> float:
        """The time to the declared end. A job that outlasted a mere estimate has none."""
        return self._declared - age if age <= self._declared or self._stops == 1 else math.inf

    def within_an_hour(self, age: float) -> float:
        band = bisect(EDGES, age, 1) - 1
        chance = self._hourly.get(band) or self._hourly.setdefault(band, self._chance(band, HOUR))
        if age + HOUR >= self._declared and self._left(age) <= HOUR:
            return chance + (1 - chance) * self._stops
        return chance

    def by_horizon(self, age: float) -> list[float]:
        """The chance of an end within each of HORIZONS, followed by the variance of each."""
        band, stop = key = bisect(EDGES, age, 1) - 1, bisect_left(HORIZONS, self._left(age))
        if key not in self._rows:
            row = [self._chance(band, ahead) for ahead in HORIZONS]
            row[stop:] = [chance + (1 - chance) * self._stops for chance in row[stop:]]
            self._rows[key] = row + [chance * (1 - chance) for chance in row]
        return self._rows[key]


class Outlook(dict[Kind, Curve]):
    """Each kind's curve, worked out on first use from a history as it stood."""

    def __init__(self, history: History | None = None) -> None:
        records = history.records if history else {}
        self._records = {
            kind: Record(record.ends[:], record.seconds[:], record.stopped, record.overran)
            for kind, record in records.items()
        }
        every = [Record(), *records.values()]
        pool = Record(
            list(map(sum, zip(*(record.ends for record in every)))),
            list(map(sum, zip(*(record.seconds for record in every)))),
        )
        self._pool = pool.hazards(0.5 / (age + 600) + 1 / (3 * 86400) for age in MIDDLES)
        self._unseen: dict[tuple[float, bool], Curve] = {}

    def __missing__(self, kind: Kind) -> Curve:
        if record := self._records.get(kind):
            stops = (record.stopped + 1) / (record.stopped + record.overran + 2)
            curve = Curve(record.hazards(self._pool), kind.declared, 1 if kind.enforced else stops)
        elif (key := (kind.declared, kind.enforced)) in self._unseen:
            curve = self._unseen[key]
        else:
            curve = self._unseen[key] = Curve(self._pool, kind.declared, 1 if kind.enforced else 0.5)
        self[kind] = curve
        return curve


class Learner:
    """Feeds a history from one cycle after another, and keeps an outlook of it."""

    SAMPLE_EVERY, REFRESH_EVERY = 10, 60

    def __init__(self, history: History, interval: float) -> None:
        self.history, self.outlook = history, Outlook(history)
        self._interval, self._unsampled, self._stale = interval, 0.0, 0.0

    def observe(self, running: Iterable[Job], ended: Iterable[Job], last_seen: float, now: float) -> bool:
        """Return whether the outlook was renewed. `running` is read only when a sample is due."""
        for job in ended:
            self.history.ended(job, last_seen, now)
        self._unsampled += now - last_seen
        if self._unsampled < self.SAMPLE_EVERY * self._interval:
            return False
        self.history.saw(running, now, self._unsampled)
        self._stale, self._unsampled = self._stale + self._unsampled, 0
        if self._stale < self.REFRESH_EVERY * self._interval:
            return False
        self.history.fade(self._stale)
        self.outlook, self._stale = Outlook(self.history), 0
        return True
