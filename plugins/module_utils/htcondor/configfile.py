"""One configuration file that Paddock owns, as data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .. import files, values
from ..errors import PaddockError
from ..files import File
from . import clauses, knobs
from .clauses import Clauses
from .parser import FOLDER

MAX_CONTENT = 2**20


@dataclass(frozen=True)
class ConfigFile:
    """With only a name, the file is absent. Its parts are written in the order of these fields.

    `defaults` are knobs that any later setting may replace. If one of the others loses, the converge fails.
    `attributes` hold ClassAd text, and are advertised by the startd. `overrides` are a user's knobs.
    """

    name: str
    defaults: Mapping[str, object] = field(default_factory=dict)
    knobs: Mapping[str, object] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)
    clauses: Clauses = field(default_factory=Clauses)
    overrides: Mapping[str, object] = field(default_factory=dict)
    content: str = ""

    @property
    def path(self) -> str:
        return f"{FOLDER}/{self.name}" + ("" if self.name.endswith((".conf", ".config")) else ".conf")

    @property
    def assignments(self) -> list[tuple[str, str]]:
        """Those that must take effect."""
        lines = [*knobs.parse(self.knobs).items(), *self.attributes.items()]
        lines += clauses.assignments(self.clauses, re.sub(r"\W", "_", self.name))
        lines += knobs.parse(self.overrides).items()
        if self.attributes:
            lines.append(("STARTD_ATTRS", " ".join(["$(STARTD_ATTRS)", *self.attributes])))
        return lines

    @property
    def content_assignments(self) -> list[tuple[str, str]]:
        """Those of the raw text, unless it has conditions or blocks that hide which of them count."""
        if re.search(r"(?im)^[ \t]*if\s|@=", self.content):
            return []
        joined = re.sub(r"\\\n\s*", "", self.content)
        return [(knob, raw.strip(" \t")) for knob, raw in re.findall(r"(?m)^[ \t]*([\w.]+)[ \t]*=(.*)", joined)]

    def file(self) -> File:
        lines = [
            f"{knob} = {value}".rstrip() for knob, value in [*knobs.parse(self.defaults).items(), *self.assignments]
        ]
        text = "".join(f"{line}\n" for line in [*lines, self.content] if line)
        return File.text(self.path, files.HEADER + text if text else None)


def parse_name(given: object, name: str = "name") -> str:
    values.word(given, name)
    text = str(given).strip()
    if not re.fullmatch(r"\w[\w.-]{0,99}", text, re.ASCII):
        raise values.invalid(name, given, "is not a file's name. Use ASCII letters, digits, _, . and -, like 60-site.")
    if re.fullmatch(r"(\d\d-0?|zzz-)paddock(-[\w-]+)?(\.conf)?", text):
        raise values.invalid(name, given, "is kept for the files of Paddock's roles. Choose another.")
    return text


def parse_content(given: object, name: str = "content") -> str:
    if values.is_empty(given):
        return ""
    if not isinstance(given, str):
        raise values.invalid(name, given, "is not text. Give a mapping as knobs.")
    if len(given) > MAX_CONTENT:
        raise PaddockError(f"{name}: {len(given)} characters are more than the {MAX_CONTENT} that one file takes.")
    if "\0" in given:
        raise values.invalid(name, given, "has NUL characters, as UTF-16 does. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", given.removeprefix("\ufeff")).rstrip()
