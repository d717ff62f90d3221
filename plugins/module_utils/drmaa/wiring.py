"""The plan of a submit host: its variables, and the files that carry them to each kind of process."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .. import files, systemd
from ..errors import PaddockError
from ..files import File
from . import library
from .declaration import Declaration

BEGIN, END = "# BEGIN Paddock DRMAA. Edits are overwritten.\n", "# END Paddock DRMAA\n"
BLOCK = re.compile(f"(?ms)^{re.escape(BEGIN[:21])}.*?^{re.escape(END.strip())}\r?\n?")
CRONTAB = "crontab"
PROFILE = "/etc/profile.d/paddock-drmaa.sh"
MASTER_VARIABLES = {"slurm": ["SLURM_CONF_SERVER"], "torque": ["PBS_DEFAULT"], "pbs": ["PBS_DEFAULT", "PBS_SERVER"]}


@dataclass(frozen=True)
class Place:
    """Where things go: the whole host or, with a `home`, one account."""

    home: str | None = None
    shell: str = "bash"
    login_file: str = ".profile"

    @property
    def config(self) -> str:
        return f"{self.home}/.config/paddock" if self.home else "/etc/paddock"

    @property
    def shim(self) -> str:
        return f"{self.home}/.local/lib/paddock/libdrmaa.so" if self.home else "/usr/local/lib/paddock/libdrmaa.so"

    def library_config(self, kind: str) -> str:
        return f"{self.config}/{kind}_drmaa.conf"

    @property
    def file_patterns(self) -> list[str]:
        """Every file that any plan may have written here."""
        return [self.shim, self.library_config("*"), self.drop_in("*"), *([] if self.home else [PROFILE])]

    @property
    def block_paths(self) -> list[str]:
        """Every file that any plan may have put a block in, but for those in Grid Engine's cell."""
        names = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".zshenv", ".cshrc", ".qtask", ".sge_request")
        return [CRONTAB, *(f"{self.home}/{name}" for name in names)] if self.home else ["/etc/environment"]

    def drop_in(self, unit: str) -> str:
        units = f"{self.home}/.config/systemd/user" if self.home else systemd.UNITS
        return f"{units}/{unit}.d/50-paddock-drmaa.conf"


@dataclass
class Plan:
    variables: dict[str, str]
    # Files that are ours, and marked blocks in files that are not.
    files: list[File] = field(default_factory=list)
    blocks: dict[str, str] = field(default_factory=dict)
    not_wired: list[str] = field(default_factory=list)


def with_block(text: str, block: str, path: str, first: bool = False) -> str:
    """The text with our block replaced, added or, if `block` is empty, removed."""
    marked = f"{BEGIN}{block}{END}" if block else ""
    if text.count(BEGIN[:21]) != len(BLOCK.findall(text)):
        raise PaddockError(f"{path} has the start of Paddock's block but not its end. Remove what is left of it.")
    if found := BLOCK.search(text):
        return text[: found.start()] + marked + BLOCK.sub("", text[found.end() :])
    if first or not marked:
        return marked + text
    return text + ("\n" if text and not text.endswith("\n") else "") + marked


def _lines(form: str, pairs: Mapping[str, str]) -> str:
    return "".join(form.format(name, value) + "\n" for name, value in pairs.items())


def _engine(wanted: Declaration, place: Place, plan: Plan, shared_cell: bool) -> None:
    if wanted.engine == "gridengine":
        plan.variables.update(SGE_ROOT=wanted.sge_root, SGE_CELL=wanted.sge_cell)
        defaults = {
            "sge_request": f"-q {wanted.queue}\n" if wanted.queue else "",
            "qtask": _lines("{} {}", wanted.categories),
        }
        for name, block in defaults.items():
            if block and shared_cell and not place.home:
                plan.not_wired.append(f"{wanted.common}/{name}: the whole cluster shares it, so set this on the master")
            elif block:
                plan.blocks[f"{place.home}/.{name}" if place.home else f"{wanted.common}/{name}"] = block
        return
    if wanted.master:
        plan.variables.update(dict.fromkeys(MASTER_VARIABLES[wanted.engine], wanted.master))
    if wanted.categories:
        kind = "slurm" if wanted.engine == "slurm" else "pbs"
        path = plan.variables[f"{kind.upper()}_DRMAA_CONF"] = place.library_config(kind)
        entries = ",\n".join(f'  {name}: "{text}"' for name, text in wanted.categories.items())
        plan.files.append(File.text(path, f"{files.HEADER}job_categories: {{\n{entries}\n}}\n"))


def _account(place: Place, plan: Plan, exports: str) -> None:
    plan.blocks[CRONTAB] = _lines('{}="{}"', plan.variables)
    # Each of these is read for a plain SSH command too.
    start_up = {"bash": ".bashrc", "zsh": ".zshenv"}
    if place.shell in ("csh", "tcsh"):
        plan.blocks[f"{place.home}/.cshrc"] = _lines('setenv {} "{}"', plan.variables)
        return
    plan.blocks[f"{place.home}/{place.login_file}"] = exports
    if place.shell in start_up:
        plan.blocks[f"{place.home}/{start_up[place.shell]}"] = exports
    else:
        plan.not_wired.append(f"plain SSH commands: the login shell {place.shell} reads no file for them")


def plan(wanted: Declaration, place: Place, path: str, shim: bytes | None, units: list[str], shared_cell: bool) -> Plan:
    """`path` is the library's, and `units` are those of the services that can be wired."""
    result = Plan({library.VARIABLE: place.shim if shim else path})
    if shim:
        result.files.append(File(place.shim, shim))
    _engine(wanted, place, result, shared_cell)
    result.variables.update(wanted.environment)
    exports = _lines('export {}="{}"', result.variables)
    if place.home:
        _account(place, result, exports)
    else:
        # pam_env reads this for SSH, cron and su. The profile serves login shells that pass no PAM.
        result.blocks["/etc/environment"] = _lines('{}="{}"', result.variables)
        result.files.append(File.text(PROFILE, files.HEADER + exports))
    settings = [f"Environment={systemd.quote(f'{name}={value}')}" for name, value in result.variables.items()]
    result.files += [File.text(place.drop_in(unit), systemd.unit_text(Service=settings)) for unit in units]
    return result


def is_drop_in(path: str) -> bool:
    return os.path.basename(path) == "50-paddock-drmaa.conf"
