"""OOM kills as the kernel's log tells them. Only the log names the process."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

# In a container the log is the machine's: its groups and pids mean something else there.
CONTAINER_MARKS = ("/run/systemd/container", "/run/.containerenv", "/.dockerenv")
USAGE = re.compile(r"memory: usage (\d+)kB, limit (\d+)kB, failcnt \d+")
SUMMARY = re.compile(
    r"oom-kill:constraint=\w+,nodemask=.*?,(?:global_oom|oom_memcg=/(.*)),task_memcg=/(.*?),task=(.*),pid=(\d+),uid=(\d+)"
)
KILLED = re.compile(r"(?:Memory cgroup out|Out) of memory[\w ()]*: Killed process (\d+) \(")


@dataclass
class Incident:
    """One OOM. `victim` and `culprit` are real paths; `culprit` is None when the host ran out."""

    at: float
    victim: str
    culprit: str | None
    process: dict[str, object]
    limit: int | None = None
    killed: list[int] = field(default_factory=list)


def _text(escaped: str) -> str:
    return os.fsdecode(escaped.encode().decode("unicode_escape").encode("latin-1"))


class Parser:
    """Feed it records in order. An incident gains its `killed` pids from the records that follow."""

    def __init__(self) -> None:
        self.sequence = -1
        self._limit: int | None = None
        self._current: Incident | None = None
        self._grouped = False

    def feed(self, record: str) -> Incident | None:
        header, _, text = record.partition("\n")[0].partition(";")
        priority, sequence, microseconds = map(int, header.split(",")[:3])
        # What a process writes into the log always has a facility, and so a priority above 7.
        if sequence <= self.sequence or priority > 7:
            return None
        self.sequence = sequence
        if found := USAGE.fullmatch(text):
            self._limit = int(found[2]) * 1024
        elif (found := KILLED.match(text)) and self._current:
            # The summary is rate-limited, so a further kill is a later OOM's, unless the whole group goes.
            if not self._current.killed or self._grouped:
                self._current.killed = sorted({*self._current.killed, int(found[1])})
            else:
                self._current = None
        elif text.startswith("Tasks in "):
            self._grouped = True
        elif "invoked oom-killer" in text:
            self._current = None
        elif text.startswith("oom-kill:"):
            limit, self._limit, self._current, self._grouped = self._limit, None, None, False
            # A job names its own processes and groups. A name that imitates a field makes the line ambiguous.
            single = text.count(",task_memcg=") == text.count(",oom_memcg=") + text.count(",global_oom") == 1
            if single and (found := SUMMARY.fullmatch(text)):
                culprit = None if found[1] is None else _text(found[1])
                process = {"name": _text(found[3]), "pid": int(found[4]), "uid": int(found[5])}
                self._current = Incident(microseconds / 1e6, _text(found[2]), culprit, process, limit)
                return self._current
        return None


class Log:
    """It goes on after `sequence` or, without one, from now. `descriptor` is None where the log is not to be read."""

    def __init__(self, sequence: int | None) -> None:
        self.parser = Parser()
        self.descriptor: int | None = None
        if not any(map(os.path.exists, CONTAINER_MARKS)) and os.access("/dev/kmsg", os.R_OK):
            self.descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
            if sequence is None:
                self.read()
            else:
                self.parser.sequence = sequence

    def read(self) -> list[Incident]:
        found = []
        while self.descriptor is not None:
            try:
                record = os.read(self.descriptor, 8192)
            except BrokenPipeError:
                continue  # Records were overwritten, and the next read gives the oldest one left.
            except BlockingIOError:
                break
            if incident := self.parser.feed(record.decode("ascii", "replace")):
                found.append(incident)
        return found
