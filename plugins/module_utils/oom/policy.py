"""The watcher's settings, and what a policy says about an amount of memory."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import storage, values
from ..cgroup import paths
from ..errors import PaddockError

FORMAT = 1
PATH = f"{storage.CONFIG}/oomwatch.json"
# Both names stand for HTCondor's jobs, wherever HTCondor really puts them.
JOB_PATHS = ("batch/condor", "htcondor")
SETTINGS = (
    "policies",
    "watch",
    "protected",
    "dry_run",
    "max_kills_per_minute",
    "hook",
    "timeout",
    "history",
    "release",
)
# The startd's attributes through which the watcher orders a hold.
REASON, KILL = "PaddockOomReason", "PaddockOomKill"
# With hold code 21. HTCondor's own holds for memory have the same subcode under code 34.
SUBCODE = 102
MAX_ENTRIES = 1000
MIB = 2**20


@dataclass(frozen=True)
class Policy:
    """`soft` and `hard` are ratios. An ancestor of HTCondor's jobs runs short at `short` of its own limit."""

    soft: float | None = None
    hard: float | None = None
    grace: float = 30
    command: tuple[str, ...] = ()
    short: float = 0.95

    @property
    def ratios(self) -> list[float]:
        return [ratio for ratio in (self.soft, self.hard) if ratio]

    def decide(self, base: int, used: int, asked: bool) -> tuple[str | None, float | None]:
        """The step that is due, and the bytes left to the next threshold if there is one."""
        steps = [("hard", self.hard), ("soft", None if asked else self.soft)]
        left = {kind: ratio * base - used for kind, ratio in steps if ratio}
        return next((kind for kind, room in left.items() if room < 0), None), min(left.values(), default=None)


@dataclass(frozen=True)
class Release:
    max_memory: int
    factor: float = 2
    count: int = 3
    delay: float = 45


@dataclass(frozen=True)
class Config:
    """`bases` are the real paths that may hold HTCondor's jobs, and `job_policy` is the policy for those."""

    policies: Mapping[str, Policy] = field(default_factory=dict)
    watch: tuple[str, ...] = ("batch",)
    protected: tuple[str, ...] = ()
    dry_run: bool = False
    max_kills_per_minute: int = 120
    hook: tuple[str, ...] = ()
    timeout: float = 30
    history: int = 1000
    release: Release | None = None
    bases: tuple[str, ...] = ()

    def owner(self, name: str) -> str | None:
        """The path of the nearest policy at or above a group."""
        return next((path for path in reversed(paths.lineage(name)) if path in self.policies), None)

    @property
    def job_policy(self) -> Policy | None:
        """A policy on `batch` reaches jobs only if it could not touch one that is within its request."""
        found = (self.policies[path] for path in (*JOB_PATHS, "batch") if path in self.policies)
        return next((policy for policy in found if min(policy.ratios) >= 1), None)

    def protects(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(path, pattern) for path in paths.lineage(name) for pattern in self.protected)


def _command(value: object, name: str) -> tuple[str, ...]:
    """Text is a shell command and a list is a program with its arguments. Nothing of a job's enters either."""
    words = value if isinstance(value, (list, tuple)) else ["/bin/sh", "-c", value]
    for word in words:
        if "\0" in values.word(word, name):
            raise values.invalid(name, word, "holds a NUL character. Remove it.")
    return tuple(map(str, words))


def _ratio(value: object, name: str) -> float:
    found = re.fullmatch(rf"({values.NUMBER})\s*(%?)", values.word(value, name))
    ratio = float(found[1]) / (100 if found[2] else 1) if found else 0
    if not 0.01 <= ratio <= 16:
        comma = " Use a point for decimals." if "," in str(value) else ""
        raise values.invalid(name, value, f"is not a ratio from 0.01 to 16. Write it like 0.9, 90% or 1.25.{comma}")
    return round(ratio, 6)


def _policy(path: str, value: object) -> Policy:
    name = f"policies: {path}"
    parsers = {"soft": _ratio, "hard": _ratio, "grace": values.duration, "command": _command, "short": _ratio}
    given = values.options(value, name, parsers)
    parsed: dict[str, Any] = {key: parsers[key](item, f"{name}: {key}") for key, item in given.items()}
    policy = Policy(**parsed)
    if not policy.ratios:
        raise PaddockError(f"{name}: there is no threshold. Give soft, hard or both.")
    if policy.soft and policy.hard and policy.soft >= policy.hard:
        raise values.invalid(f"{name}: soft", given["soft"], f"could never fire. Put it below hard ({policy.hard:g}).")
    if not policy.soft and (idle := given.keys() & {"grace", "command"}):
        raise PaddockError(f"{name}: {min(idle)} goes with soft. Give soft, or remove it.")
    first = "soft" if policy.soft else "hard"
    if path in JOB_PATHS or (path == "batch" and policy.ratios[0] >= 1):
        if policy.ratios[0] < 1:
            raise values.invalid(
                f"{name}: {first}", given[first], "would stop jobs within their request. Use at least 1."
            )
        if policy.command:
            raise PaddockError(f"{name}: HTCondor's jobs are asked through HTCondor. Remove command, or use the hook.")
        if policy.short >= 1:
            raise values.invalid(f"{name}: short", given["short"], "could never fire. Use less than 1.")
    elif policy.ratios[0] >= 1 or policy.ratios[-1] > 1:
        key = first if policy.ratios[0] >= 1 else "hard"
        mend = "could never fire: the kernel acts at the limit. Use less than 1, or batch/condor for HTCondor's jobs."
        raise values.invalid(f"{name}: {key}", given[key], mend)
    elif "short" in given:
        raise PaddockError(f"{name}: short is for HTCondor's jobs. Remove it.")
    return policy


def _few(count: int, name: str) -> None:
    if count > MAX_ENTRIES:
        raise PaddockError(f"{name}: there are {count} entries. Give at most {MAX_ENTRIES}; each covers its subtree.")


def _policies(value: object, name: str) -> dict[str, Policy]:
    given = values.mapping(value, name, "{batch/tasks: {soft: 0.9}}")
    _few(len(given), name)
    policies: dict[str, Policy] = {}
    for key, item in given.items():
        path = paths.parse(key, name)
        if path in policies:
            raise values.invalid(name, key, "is given twice. Keep one.")
        policies[path] = _policy(path, item)
    if all(path in policies for path in JOB_PATHS):
        raise PaddockError(f"{name}: {' and '.join(JOB_PATHS)} both mean HTCondor's jobs. Keep one.")
    return policies


def _groups(value: object, name: str, patterns: bool = False) -> tuple[str, ...]:
    given = values.names(value, name)
    _few(len(given), name)
    for path in given:
        paths.parse(re.sub(r"[*?@]", "_", path) if patterns else path, name)
    return tuple(sorted({path.strip("/") for path in given}))


def _release(value: object, name: str) -> Release | None:
    given = values.options(value, name, ("max_memory", "factor", "count", "delay"))
    if not given:
        return None
    if "max_memory" not in given:
        raise PaddockError(f"{name}: there is no cap. Give max_memory, such as 16G.")
    cap = values.size(given["max_memory"], f"{name}: max_memory")
    if cap < MIB:
        raise values.invalid(f"{name}: max_memory", given["max_memory"], "is less than 1M. Write it like 16G.")
    return Release(
        cap,
        values.number(given.get("factor", Release.factor), f"{name}: factor", 1.01, 16),
        values.integer(given.get("count", Release.count), f"{name}: count", 1, 100),
        values.duration(given["delay"], f"{name}: delay") if "delay" in given else Release.delay,
    )


def _bases(value: object, name: str) -> tuple[str, ...]:
    if not isinstance(value, (list, tuple)):
        raise values.invalid(name, value, "is not a list. Apply the role oomwatch again.")
    return tuple(map(str, value))


def _timeout(value: object, name: str) -> float:
    if not 0 < (seconds := values.duration(value, name)) <= 3600:
        raise values.invalid(name, value, "is out of range. Use more than 0 and at most 1h.")
    return seconds


def parse(settings: object) -> Config:
    """From the module's options, which are also what the stored file holds."""
    parsers: dict[str, Any] = {
        "policies": _policies,
        "watch": _groups,
        "protected": lambda value, name: _groups(value, name, patterns=True),
        "dry_run": values.boolean,
        "max_kills_per_minute": lambda value, name: values.integer(value, name, 1, 100000),
        "hook": _command,
        "timeout": _timeout,
        "history": lambda value, name: values.integer(value, name, 1, 100000),
        "release": _release,
        "bases": _bases,
    }
    return Config(
        **{key: parsers[key](item, key) for key, item in values.options(settings, "oomwatch", parsers).items()}
    )


def _spelt(part: Config | Policy | Release, default: Config | Policy | Release) -> dict[str, Any]:
    changed = {key: value for key, value in vars(part).items() if value != getattr(default, key)}
    for key in changed.keys() & {"grace", "timeout", "delay"}:
        changed[key] = f"{changed[key]:f}".rstrip("0").rstrip(".") + "s"
    return changed


def spell(config: Config) -> dict[str, Any]:
    """What parse() takes, in one spelling and without defaults, so that only another meaning changes the file."""
    settings = _spelt(config, Config())
    settings["policies"] = {path: _spelt(each, Policy()) for path, each in config.policies.items()}
    if release := config.release:
        settings["release"] = {**_spelt(release, Release(0)), "max_memory": f"{release.max_memory}B"}
    return settings


def stored() -> dict[str, Any]:
    if not (settings := storage.load(PATH, FORMAT)):
        raise PaddockError(f"{PATH} is missing. Apply the role oomwatch.")
    return settings
