"""What a submit host needs besides settings: the engine's packages and the Python binding."""

from __future__ import annotations

import importlib.util
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from .. import bundle, command, files
from ..files import File

if TYPE_CHECKING:
    from .declaration import Declaration

MARK = "copied-by-paddock"
CLIENTS = {"gridengine": "qconf", "torque": "qstat", "pbs": "qstat", "slurm": "sbatch"}
# The client's package, then the library's. No distribution has slurm-drmaa or pbs-drmaa.
PACKAGES = {
    "apt": {"gridengine": ("gridengine-client", "gridengine-drmaa1.0"), "slurm": ("slurm-client", None)},
    "dnf": {"gridengine": ("gridengine", "gridengine"), "slurm": ("slurm", None), "torque": ("torque-client", None)},
}


def client_path(engine: str, sge_root: str) -> dict[str, str]:
    """A PATH that has the client. Outside Debian, Grid Engine keeps it under its root, and PBS under /opt."""
    folder = f"{sge_root}/bin"
    own = [f"{folder}/{name}" for name in sorted(os.listdir(folder))] if sge_root and os.path.isdir(folder) else []
    return {"PATH": os.pathsep.join([command.search_path(), *(own if engine == "gridengine" else ["/opt/pbs/bin"])])}


def manager() -> str:
    return "apt" if shutil.which("apt-get", path=command.search_path()) else "dnf"


def missing_packages(wanted: Declaration, has_library: bool, named: Sequence[str]) -> list[str]:
    has_client = shutil.which(CLIENTS[wanted.engine], path=client_path(wanted.engine, wanted.sge_root)["PATH"])
    if has_client and has_library:
        return []
    client, library = PACKAGES[manager()].get(wanted.engine, (None, None))
    usual = [None if has_client else client, None if has_library or wanted.library else library]
    return list(named) or list(dict.fromkeys(filter(None, usual)))


def binding_folder() -> str:
    return f"{bundle.site_packages()}/drmaa"


def copied_binding() -> list[str]:
    """The binding's files if they came from the controller, with the mark that says so last."""
    folder = binding_folder()
    if not os.path.exists(f"{folder}/{MARK}"):
        return []
    names = [entry.name for entry in os.scandir(folder) if entry.is_file() and entry.name != MARK]
    return [f"{folder}/{name}" for name in (*names, MARK)]


def has_own_binding() -> bool:
    found = importlib.util.find_spec("drmaa")
    return bool(found and found.origin and found.origin not in copied_binding())


def binding_files(sources: Mapping[str, str]) -> list[File]:
    texts = {MARK: files.HEADER, **sources}
    return [File.text(f"{binding_folder()}/{os.path.basename(name)}", text) for name, text in texts.items()]
