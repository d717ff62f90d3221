"""Running other programs."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence

from .errors import PaddockError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def search_path() -> str:
    """The caller's PATH, then the system's: sudo and cron leave sbin out."""
    return os.pathsep.join(filter(None, (os.environ.get("PATH"), SYSTEM_PATH)))


def run(
    argv: Sequence[str],
    *,
    check: bool = True,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    timeout: float = 120,
) -> subprocess.CompletedProcess[str]:
    """Run with no shell, in the C locale. Secrets go in `stdin`: a failure's message shows `argv`."""
    try:
        done = subprocess.run(
            argv,
            input=stdin,
            env={**os.environ, "PATH": search_path(), "LC_ALL": "C", **(env or {})},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except FileNotFoundError:
        raise PaddockError(f"{argv[0]} is not installed on this host.") from None
    except subprocess.TimeoutExpired:
        raise PaddockError(f"`{shlex.join(argv)}` did not end within {timeout:g} s.") from None
    if check and done.returncode:
        said = done.stderr.strip() or done.stdout.strip()
        raise PaddockError(f"`{shlex.join(argv)}` exited {done.returncode}: {said}")
    return done
