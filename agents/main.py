"""The `paddock` command. Each subcommand is a module beside this one, with main(argv) -> exit status."""

from __future__ import annotations

import importlib
import os
import sys

from ..plugins.module_utils.errors import PaddockError

# A host has no galaxy.yml to read this from.
RELEASE = "0.1.0"
COMMANDS = {
    "status": "show this host's groups, CPUs, OOMs, startd and agents",
    "run": "run a command in a fresh group with limits",
    "cpuset": "reserve, release and show exclusive cores",
    "oom": "list OOM kills, and show who is nearest to a threshold",
    "defrag": "plan drains for large jobs, or simulate them on a job log",
    "submit": "submit a job to Grid Engine, Torque/PBS, Slurm or HTCondor",
    "cgroup": "restore declared groups and attach services (systemd calls this)",
}


def usage() -> str:
    lines = [f"  {name:8}{summary}" for name, summary in COMMANDS.items()]
    return "\n".join(["usage: paddock COMMAND [--help] ...", "       paddock --version", "", *lines])


def main(argv: list[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help"):
        print(usage())
        return 0
    if name == "--version":
        print(f"paddock {RELEASE}")
        return 0
    if name not in COMMANDS and name != "module":
        print(f"paddock: there is no command {name!r}\n{usage()}", file=sys.stderr)
        return 2
    try:
        return importlib.import_module(f"{__package__}.{name}").main(arguments)
    except BrokenPipeError:
        # The reader, such as head, has left. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (PaddockError, OSError) as error:
        print(f"paddock {name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
