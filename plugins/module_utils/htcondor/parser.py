"""HTCondor's configuration as its own parser, condor_config_val, reads it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import command, kernel
from ..errors import PaddockError
from ..files import File

FOLDER = "/etc/condor/config.d"
DEFAULT = "<Default>"
ENTRY = re.compile(
    r"^(?P<name>[^\s#=]+) (?:= ?(?P<raw>.*)|@=(?P<tag>\w+)\n(?P<lines>(?s:.*?))\n@(?P=tag))\n"
    r" # at: (?P<source>.*)\n(?: # expanded: ?(?P<value>.*(?:\n #  .*)*))?",
    re.MULTILINE,
)


class Setting(NamedTuple):
    """`source` is "FILE, line N". A value that equals HTCondor's default has DEFAULT, whoever set it."""

    name: str
    raw: str
    value: str
    source: str

    @property
    def file(self) -> str:
        return self.source.partition(", line ")[0]


class View(NamedTuple):
    """Every knob, by its name in upper case."""

    settings: Mapping[str, Setting]
    subsystem: str = "STARTD"

    def get(self, knob: str) -> Setting:
        """The setting that the subsystem obeys: SUBSYSTEM.KNOB beats KNOB."""
        key = knob.upper()
        return self.settings.get(f"{self.subsystem}.{key}") or self.settings.get(key) or Setting(knob, "", "", DEFAULT)

    def value(self, knob: str) -> str:
        return self.get(knob).value

    def enabled(self, knob: str) -> bool:
        return self.value(knob).lower() in ("true", "1")

    @property
    def daemons(self) -> list[str]:
        listed = View(self.settings, "MASTER").value("DAEMON_LIST")
        return list(dict.fromkeys(listed.upper().replace(",", " ").split()))


def installed() -> bool:
    return bool(shutil.which("condor_config_val", path=command.search_path())) and os.path.exists(root_file())


def root_file() -> str:
    return os.environ.get("CONDOR_CONFIG") or "/etc/condor/condor_config"


def parse(dump: str, subsystem: str = "STARTD") -> View:
    settings = {}
    for found in ENTRY.finditer(dump):
        raw = " ".join(found["lines"].split()) if found["tag"] else found["raw"].strip()
        value = raw if found["value"] is None else re.sub(r"\n # +", " ", found["value"]).strip()
        settings[found["name"].upper()] = Setting(found["name"], raw, value, found["source"])
    return View(settings, subsystem)


def _ask(*argv: str, root: str | None = None) -> str:
    done = command.run(["condor_config_val", *argv], check=False, env={"CONDOR_CONFIG": root or root_file()})
    if done.returncode:
        raise PaddockError(f"HTCondor refuses the configuration: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout


def read(subsystem: str = "STARTD", root: str | None = None) -> View:
    """What a daemon would get if it read its configuration now, persistent settings included."""
    return parse(_ask("-subsystem", subsystem, "-dump", "-verbose", root=root), subsystem)


def sources(root: str | None = None) -> list[str]:
    """The files that are read, in order."""
    return [word for word in map(str.strip, _ask("-config", root=root).splitlines()) if word.startswith("/")]


class Stage(NamedTuple):
    """A copy of the configuration, made of links, in which some files of FOLDER are replaced."""

    root: str
    folder: str

    def real(self, text: str) -> str:
        return text.replace(self.folder, FOLDER)

    def _culprit(self, message: str) -> str:
        """Nobody can look up a line of a candidate, which is never written."""
        found = re.search(rf'({re.escape(self.folder)}/[^",\s]+)"?, Line (\d+)', message)
        if not found or os.path.islink(found[1]):
            return ""
        lines = (kernel.read(found[1]) or "").split("\n")[int(found[2]) - 1 :]
        return f" The line is {lines[0][:200]!a}." if lines else ""

    def read(self, subsystem: str = "STARTD") -> View:
        try:
            settings = read(subsystem, self.root).settings
        except PaddockError as error:
            raise PaddockError(self.real(str(error)) + self._culprit(str(error))) from None
        moved = {key: each._replace(source=self.real(each.source)) for key, each in settings.items()}
        return View(moved, subsystem)


@contextlib.contextmanager
def staged(candidates: Sequence[File]) -> Iterator[Stage]:
    """The live files are not parsed first, so a candidate can mend one that is broken."""
    with tempfile.TemporaryDirectory(prefix="paddock-") as top:
        stage = Stage(f"{top}/condor_config", f"{top}/config.d")

        def write_root(*lines: str) -> None:
            with open(stage.root, "w") as root:
                root.write("\n".join([f"include : {root_file()}", *lines, ""]))

        write_root("LOCAL_CONFIG_FILE =", "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP = .*")
        listed = _ask("-macro", "$(LOCAL_CONFIG_DIR)", root=stage.root).replace(",", " ").split()
        folders = [stage.folder if os.path.realpath(each) == os.path.realpath(FOLDER) else each for each in listed]
        if stage.folder not in folders:
            raise PaddockError(f"HTCondor does not read {FOLDER}. Add it to LOCAL_CONFIG_DIR in {root_file()}.")
        write_root(f"LOCAL_CONFIG_DIR = {', '.join(folders)}")
        os.mkdir(stage.folder)
        contents = {os.path.basename(file.path): file.content for file in candidates}
        for name in set(os.listdir(FOLDER) if os.path.isdir(FOLDER) else ()) - set(contents):
            os.symlink(f"{FOLDER}/{name}", f"{stage.folder}/{name}")
        for name, content in contents.items():
            if content is not None:
                with open(f"{stage.folder}/{name}", "wb") as file:
                    file.write(content)
        yield stage


def _alone(*argv: str) -> str:
    return command.run(["condor_config_val", *argv], check=False, env={"CONDOR_CONFIG": "ONLY_ENV"}).stdout


def template(name: str) -> str:
    """The statements that `use CATEGORY:NAME` stands for."""
    return _alone("use", name).partition("\n")[2]


def known_knobs() -> list[str]:
    """The knobs in the installed version's table."""
    return list(parse(_alone("-dump", "-verbose")).settings)


def expected_values(knobs: Sequence[str]) -> dict[str, str]:
    """The type, and perhaps the range, of those knobs for which the table has one."""
    blocks = _alone("-info", "-verbose", *knobs).split("\n\n") if knobs else []
    found = (re.search(r"(?ms)^(\w+) =.*^ # expected values : ([^\n]*)", block) for block in blocks)
    return {each[1].upper(): each[2] for each in found if each}
