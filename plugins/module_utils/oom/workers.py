"""Whatever can hang runs in a fixed few threads, away from the loop that watches memory."""

from __future__ import annotations

import collections
import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import command
from ..errors import PaddockError
from . import linux

MAX_WAITING = 1000
# Called on the loop with the work's result, or with the exception that it raised.
Done = Callable[[Any], None]


class Mailbox:
    """Carries results back to the loop, which waits on `descriptor`. Those of an earlier `generation` are dropped."""

    def __init__(self) -> None:
        self.descriptor = linux.eventfd()
        self.generation = 0
        self._letters: collections.deque[tuple[int, Done, object]] = collections.deque()

    def post(self, generation: int, done: Done, result: object) -> None:
        self._letters.append((generation, done, result))
        self.wake()

    def wake(self) -> None:
        os.write(self.descriptor, (1).to_bytes(8, sys.byteorder))

    def deliver(self) -> None:
        linux.signals(self.descriptor)
        while self._letters:
            generation, done, result = self._letters.popleft()
            if generation == self.generation:
                done(result)


class Pool:
    """Its threads start with the first work."""

    def __init__(self, mailbox: Mailbox, size: int = 1) -> None:
        self._mailbox, self._unstarted = mailbox, size
        self._waiting: queue.Queue[tuple[int, Callable[[], object], Done]] = queue.Queue(MAX_WAITING)

    def submit(self, work: Callable[[], object], done: Done = lambda result: None) -> None:
        generation = self._mailbox.generation
        if self._unstarted > 0:
            threading.Thread(target=self._serve, daemon=True).start()
            self._unstarted -= 1
        try:
            self._waiting.put_nowait((generation, work, done))
        except queue.Full:
            self._mailbox.post(generation, done, PaddockError(f"{MAX_WAITING} earlier calls still wait."))

    def finish(self, timeout: float) -> None:
        """Wait for the work that was submitted to a pool of one thread."""
        reached = threading.Event()
        self.submit(reached.set)
        reached.wait(timeout)

    def _serve(self) -> None:
        while True:
            generation, work, done = self._waiting.get()
            try:
                result = work()
            except Exception as error:
                result = error
            self._mailbox.post(generation, done, result)


class Workers:
    """One pool for each thing that can hang, so that none waits for another. They outlive a reload."""

    def __init__(self) -> None:
        self.mailbox = Mailbox()
        self.disk, self.metrics, self.journal, self.startd, self.schedd = (Pool(self.mailbox) for _ in range(5))
        self.hooks, self.commands = Pool(self.mailbox, 4), Pool(self.mailbox, 4)


def run_site_command(argv: Sequence[str], stdin: str, env: Mapping[str, str], timeout: float) -> None:
    """Run a hook or a soft command. One that overstays is killed with all that it started."""
    environment = {"PATH": command.search_path(), "LANG": "C.UTF-8", **env}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env=environment, start_new_session=True) as child:
        with contextlib.suppress(OSError), open(f"/proc/{child.pid}/oom_score_adj", "w") as score:
            score.write("0")  # The watcher's own shelter from the OOM killer is not for it.
        try:
            child.communicate(stdin.encode(), timeout)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            raise PaddockError(f"it did not end within {timeout:g} s.") from None
    if child.returncode:
        raise PaddockError(f"it exited {child.returncode}.")
