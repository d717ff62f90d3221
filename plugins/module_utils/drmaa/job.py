"""A job's description and its end, in terms that belong to no engine."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from .. import values
from ..errors import PaddockError

MAX_TEXT = 100_000
MAX_ARRAY = 75_000
VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# These describe the caller's process or its own job, or are read-only in bash.
NOT_INHERITED = re.compile(
    r"(SGE|SLURM|PBS|_CONDOR|PADDOCK)_.*|JOB_(ID|NAME|SCRIPT)|NSLOTS|NHOSTS|PE|PE_HOSTFILE|QUEUE|HOSTNAME|TMP|TMPDIR"
    r"|CUDA_VISIBLE_DEVICES|PWD|OLDPWD|SHLVL|_|E?UID|PPID|(SHELL|BASH)OPTS|BASH_VERSINFO"
)
CAUSES = {
    "cancelled": "was cancelled",
    "dependency": "did not run, because a job that it depends on did not succeed",
    "walltime": "was killed at its walltime",
    "memory": "was killed at its memory limit",
    "rejected": "was not accepted",
    "not_started": "could not start; its directory and its logs' folders must exist on the execution host",
    "aborted": "was ended by the engine or removed by somebody",
    "vanished": "vanished from the queue",
    "unavailable": "ended, but the engine has no result for it",
    "detached": "goes on without this executor",
}


def _text(value: object, name: str) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, bytes, int, float, os.PathLike)):
        raise values.invalid(name, value, "is not text. Put it in quotes.")
    text = str(value) if isinstance(value, (int, float)) else os.fsdecode(value)
    if "\0" in text:
        raise PaddockError(f"{name} holds a NUL character, which no program can be given. Remove it.")
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        raise values.invalid(name, value, "has a character that this locale cannot encode.") from None
    return text


def label(value: object, name: str) -> str:
    """The name of a queue or the like. The libraries split options at spaces and know no quoting."""
    text = _text(value, name).strip()
    if not re.fullmatch(r"[\w@*][\w.@*+-]{0,200}", text, re.ASCII):
        raise values.invalid(name, value, "is not a name. Use letters, digits and . _ - + @ *.")
    return text


def legal_name(text: str) -> str:
    """A job name that every engine takes: ASCII, a letter first, at most 64 characters."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", plain).strip("_")
    # The three words are reserved by Grid Engine.
    usable = name[:1].isalpha() and name.lower() not in ("none", "all", "template")
    return (name if usable else f"job_{name}".rstrip("_"))[:64]


def _seconds(value: object) -> int:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif clock := re.fullmatch(r"\s*([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])\s*", str(value)):
        seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    else:
        seconds = values.duration(value, "walltime")
    if not 0 < seconds < 2**31:
        raise values.invalid("walltime", value, "is out of range. Leave it out for the queue's own limit.")
    return math.ceil(seconds)


def _mebibytes(value: object) -> int:
    amount = values.size(value, "memory")
    if not 0 < amount < 2**51:
        raise values.invalid("memory", value, "is out of range. Leave it out for the queue's own limit.")
    return -(-amount // 2**20)


def _command(given: object) -> tuple[str, ...]:
    if isinstance(given, str) and len(given.split()) > 1:
        raise values.invalid("command", given, "is one string, and no shell splits it. Give a list of words.")
    words = tuple(_text(word, "command") for word in (given if isinstance(given, (list, tuple)) else [given]))
    if not words or words[0][:1] in ("", "-"):
        raise values.invalid("command", given, "does not start with a program.")
    return words


def _environment(given: object, inherit: bool) -> dict[str, str]:
    # A shell function has a name that is no variable's or, from an old bash, a value that starts so.
    found = {
        name: value
        for name, value in (os.environ.items() if inherit else ())
        if VARIABLE.fullmatch(name) and not NOT_INHERITED.fullmatch(name) and not value.startswith("() {")
    }
    for name, value in values.mapping(given, "environment").items():
        if not VARIABLE.fullmatch(str(name)):
            raise values.invalid("environment", name, "is not a variable's name. Use letters, digits and _.")
        found[str(name)] = _text(value, f"environment.{name}")
    return found


def _dependencies(given: object) -> tuple[Any, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    found: list[object] = []
    for item in given if several else [given]:  # type: ignore[attr-defined]
        found += [item] if hasattr(item, "job_id") else values.names(item, "after")
        if len(found) > MAX_ARRAY:
            raise PaddockError(f"after: names more than {MAX_ARRAY} jobs. Give an array's id in place of its tasks.")
    for item in found:
        if isinstance(item, str) and not re.fullmatch(r"[0-9][\w.\[\]-]{0,200}", item, re.ASCII):
            raise values.invalid("after", item, "is not a job's id.")
    return tuple(found)


@dataclass(frozen=True)
class Job:
    """What to run and what it needs. docs/submit.md describes each field."""

    command: Sequence[Any]
    cores: int = 1
    memory: str | None = None
    walltime: str | timedelta | None = None
    gpus: int = 0
    queue: str | None = None
    parallel_environment: str | None = None
    category: str | None = None
    name: str = ""
    directory: str = ""
    stdout: str | None = None
    stderr: str | None = None
    join_logs: bool = False
    environment: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    inherit_environment: bool = False
    hold: bool = False
    after: Sequence[Any] = ()
    mebibytes: int | None = field(init=False, default=None, repr=False)
    seconds: int | None = field(init=False, default=None, repr=False)

    def __post_init__(self) -> None:
        # The fields are frozen for users; here they take their parsed values.
        fields = vars(self)
        fields["command"] = _command(self.command)
        fields["cores"] = values.integer(self.cores, "cores", 1, 65533)
        fields["gpus"] = values.integer(self.gpus, "gpus", 0, 1024)
        fields["mebibytes"] = None if values.is_empty(self.memory) else _mebibytes(self.memory)
        fields["seconds"] = None if values.is_empty(self.walltime) else _seconds(self.walltime)
        for key in ("join_logs", "inherit_environment", "hold"):
            fields[key] = values.boolean(fields[key], key)
        for key in ("queue", "parallel_environment", "category"):
            fields[key] = None if values.is_empty(fields[key]) else label(fields[key], key)
        for key in ("stdout", "stderr"):
            fields[key] = None if values.is_empty(fields[key]) else _text(fields[key], key)
        fields["name"] = legal_name(_text(self.name or os.path.basename(self.command[0]), "name"))
        fields["directory"] = os.path.abspath(_text(self.directory or ".", "directory"))
        fields["environment"] = _environment(self.environment, self.inherit_environment)
        fields["after"] = _dependencies(self.after)
        if self.join_logs and self.stderr:
            raise values.invalid("stderr", self.stderr, "cannot go with join_logs. Drop one of them.")
        if len(os.fsencode("".join([*self.command, *self.environment, *self.environment.values()]))) > MAX_TEXT:
            raise PaddockError(f"The command and environment are longer than {MAX_TEXT} bytes. Put them in a file.")

    @property
    def logs(self) -> tuple[str, str]:
        """The paths of both logs, from the directory, with {id} and {index} left in. Equal when joined."""
        stdout = self.stdout or f"{self.name}.o{{id}}"
        return stdout, stdout if self.join_logs else self.stderr or f"{self.name}.e{{id}}"


KEYS = tuple(entry.name for entry in dataclasses.fields(Job) if entry.init)


def parse(description: object, name: str, **defaults: Any) -> Job:
    """A job from a mapping that a user wrote."""
    return Job(**{**defaults, **values.options(description, name, KEYS)})


@dataclass(frozen=True)
class JobResult:
    """How a job ended. Exactly one of `exit_code`, `signal` and `cause`, a key of CAUSES, is set."""

    id: str | None
    exit_code: int | None = None
    signal: str | None = None
    cause: str | None = None
    detail: str = ""
    wall_seconds: float | None = None
    cpu_seconds: float | None = None

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __str__(self) -> str:
        ending = f"was killed by {self.signal}" if self.signal else f"exited {self.exit_code}"
        subject = f"Job {self.id}" if self.id else "The job"
        return f"{subject} {CAUSES[self.cause] if self.cause else ending}. {self.detail}".strip()


class JobFailed(PaddockError):
    """What a future raises for any end but exit code 0."""

    def __init__(self, result: JobResult) -> None:
        super().__init__(result)
        self.result = result
