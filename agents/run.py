"""paddock run: a command in a fresh group with limits."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import sys
import threading

from ..plugins.module_utils import storage
from ..plugins.module_utils.errors import PaddockError
from ..plugins.module_utils.task import api

OPTIONS = {
    "parent": ("P", "the group to run under (default: batch/shared)"),
    "memory": ("M", "the memory limit, such as 2G; the task gets no swap"),
    "cpu-weight": ("W", "the share of CPU time among siblings, 1 to 10000"),
    "cpu-max": ("N", "a ceiling in CPUs, such as 1.5"),
    "cores": ("N", "hold this many whole cores exclusively"),
    "reservation": ("NAME", "run on the CPUs of an existing reservation"),
    "pids": ("N", "the most processes and threads"),
    "timeout": ("T", "stop the task after this long, such as 90s or 2h, and exit 124"),
    "grace": ("T", f"the time between SIGTERM and SIGKILL at the time-out (default: {api.GRACE})"),
    "report": ("FILE", "write a JSON report when the task has ended"),
}
FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2),
    *(signal.SIGALRM, signal.SIGWINCH, signal.SIGCONT, signal.SIGXCPU, signal.SIGTSTP),
}
SI_KERNEL = 0x80
TIMED_OUT, FAILED = 124, 125


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="paddock run",
        usage="%(prog)s [OPTION...] -- COMMAND...",
        allow_abbrev=False,
        # Without a width, argparse imports shutil, and with it three compression libraries.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=110),
    )
    for name, (placeholder, text) in OPTIONS.items():
        parser.add_argument(f"--{name}", metavar=placeholder, help=text, default=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = parser.parse_args(argv)
    args.command = args.command[args.command[:1] == ["--"] :]
    if not args.command:
        parser.error("give a command after --")
    return args


def _forward(task: api.Task, early: set[int]) -> None:
    """The `early` signals may have come from the terminal before the task was there."""
    while True:
        info = signal.sigwaitinfo(FORWARDED)
        # The terminal signals the whole process group, the task included. Its hang-up reaches only the leader.
        hang_up = info.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()
        if info.si_code != SI_KERNEL or hang_up or info.si_signo in early:
            task.send_signal(info.si_signo)
        early -= {info.si_signo}
        if info.si_signo == signal.SIGTSTP:
            # Stop as well, by the signal's own action, so that the shell sees it.
            signal.raise_signal(signal.SIGTSTP)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])


def _environment() -> dict[bytes, bytes]:
    """As the caller gave it. In the C locale, Python adds LC_CTYPE to its own."""
    with contextlib.suppress(PermissionError), open("/proc/self/environ", "rb") as file:
        return dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if entry.find(b"=") > 0)
    return dict(os.environb)


def _require_writable(path: str) -> None:
    folder = os.path.dirname(path) or "."
    if os.path.isdir(path) or not (os.access(path, os.W_OK) or (os.path.isdir(folder) and os.access(folder, os.W_OK))):
        raise PaddockError(f"report: cannot write {path!r}. Name a file in a folder that you may write to.")


def _write_report(path: str, report: api.Report) -> None:
    text = json.dumps(report.as_dict(), indent=2) + "\n"
    special = os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path))
    if special or not os.access(os.path.dirname(path) or ".", os.W_OK):
        # /dev/stdout may stand for a file that holds the task's output.
        with open(path, "a" if path.startswith("/dev/") else "w") as stream:
            stream.write(text)
    else:
        storage.write(path, text.encode())


def _run(options: dict[str, object], command: list[str], path: str | None) -> api.Report:
    if path is not None:
        _require_writable(path)
    # If the caller ignores SIGCHLD, the kernel would throw the exit status away.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # From here on, a signal waits until there is a task to get it.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)
    task = api.start(
        command,
        env=_environment(),
        close_fds=False,
        preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, before),
        **options,
    )
    threading.Thread(target=_forward, args=(task, signal.sigpending()), daemon=True).start()
    report = task.wait()
    if path is not None:
        _write_report(path, report)
    return report


def main(argv: list[str]) -> int:
    options = vars(_parse(argv))
    command, path = options.pop("command"), options.pop("report", None)
    try:
        report = _run(options, command, path)
    except (PaddockError, OSError) as error:
        print(f"paddock run: {error}", file=sys.stderr)
        return error.status if isinstance(error, api.CannotExecute) else FAILED
    if report.signal == signal.SIGINT:
        # A shell breaks off its script only if its child died of the signal too.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        signal.raise_signal(signal.SIGINT)
    return TIMED_OUT if report.timed_out else report.exit_code
