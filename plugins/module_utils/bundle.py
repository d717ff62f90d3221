"""The bundle on a host: Paddock's own code, one folder a version behind a `current` link."""

from __future__ import annotations

import atexit
import fcntl
import importlib.util
import os
import shutil
import site
import sys

from . import files, storage
from .errors import PaddockError
from .files import File
from .outcome import Outcome

# Without root, everything stays inside the account.
ROOT = os.geteuid() == 0
SYSTEM_HOME = "/opt/paddock"
HOME = SYSTEM_HOME if ROOT else os.path.expanduser("~/.local/share/paddock")
LINK = "/usr/local/bin/paddock" if ROOT else os.path.expanduser("~/.local/bin/paddock")
COMMAND = f"{HOME}/current/bin/paddock"
CLAIMS = f"{HOME}/claims"


class Missing(Exception):
    """The controller must send the bundle and call the module again."""


def site_packages() -> str:
    """Where this Python finds what the administrator, or the account, installs."""
    return site.getsitepackages([sys.prefix])[0] if ROOT else site.getusersitepackages()


def _links() -> list[File]:
    return [File(LINK, target=COMMAND), File(f"{site_packages()}/paddock.py", target=f"{HOME}/current/paddock.py")]


def _ours(link: File) -> bool:
    """False where pip has put Paddock's wheel at the same place."""
    found = files.read(link.path)
    return not found.present or found.target == link.target


def installed() -> str | None:
    return os.readlink(f"{HOME}/current") if os.path.isfile(COMMAND) else None


def claim(user: str, version: str, outcome: Outcome) -> None:
    """Keep this version on the host for a role or module. Call it before any other change."""
    own = Outcome(check=outcome.check)
    if installed() != version:
        if not outcome.check:
            raise Missing
        own.change(f"{HOME}/current", installed() or "", version)
    files.converge([File(f"{CLAIMS}/{user}", b""), *filter(_ours, _links())], own)
    # In check mode, a module's second claim finds the same to do as its first.
    outcome.diff += [change for change in own.diff if change not in outcome.diff]


def release(user: str, outcome: Outcome) -> None:
    """Drop a claim. The bundle goes with the last one, except for versions that still run."""
    if not os.path.isdir(CLAIMS):
        return
    others = set(os.listdir(CLAIMS)) - {user}
    links = [] if others else [*(link.path for link in filter(_ours, _links())), f"{HOME}/current"]
    files.converge(map(File, [*links, f"{CLAIMS}/{user}"]), outcome)
    if not others and not outcome.check:
        atexit.register(_remove_the_rest)


def _remove_the_rest() -> None:
    """At exit, because this very process may run from the bundle."""
    if (own := getattr(sys.modules.get("paddock"), "_lock", None)) is not None:
        fcntl.flock(own, fcntl.LOCK_UN)
    if os.path.isdir(HOME) and not installed():
        _prune()
        storage.remove(importlib.util.cache_from_source(_links()[1].path))
        files.remove_empty_folders(CLAIMS, HOME, *([storage.CONFIG, storage.STATE] if ROOT else []))


def install(archive: str, version: str) -> None:
    """Unpack and byte-compile a version, then make it current in one step."""
    import compileall
    import zipfile

    storage.make_folders(HOME)
    os.umask(0o022)
    with open(os.open(f"{HOME}/.lock", os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        folder, partial = f"{HOME}/{version}", f"{HOME}/partial"
        if not os.path.isfile(f"{folder}/bin/paddock"):
            for leftover in (partial, folder):
                shutil.rmtree(leftover, ignore_errors=True)
            with zipfile.ZipFile(archive) as bundle:
                bundle.extractall(partial)
            with open(f"{partial}/bin/paddock") as launcher:
                script = f"#!{sys.executable} -I\n{launcher.read()}"
            storage.write(f"{partial}/bin/paddock", script.encode(), 0o755)
            if not compileall.compile_dir(partial, ddir=folder, quiet=2):
                raise PaddockError(f"Cannot compile Paddock in {HOME}. It needs free space and Python 3.9.")
            os.rename(partial, folder)
        storage.link(f"{HOME}/current", version)
        _prune()


def _prune() -> None:
    """Remove the versions that no process holds. paddock.py takes a shared lock on its own folder."""
    keep = (installed(), "current", "claims")
    if not installed():
        storage.remove(f"{HOME}/.lock")
    for entry in os.scandir(HOME):
        if entry.name not in keep and entry.is_dir(follow_symlinks=False):
            descriptor = os.open(entry.path, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(entry.path)
            except BlockingIOError:
                pass
            finally:
                os.close(descriptor)
