"""Judging a candidate configuration by what HTCondor's parser made of it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator, Sequence

from .. import kernel, values
from ..errors import PaddockError
from . import bindings, clauses, knobs, parser, schedd
from .configfile import ConfigFile
from .parser import Setting, Stage, View

MEMORY_POLICIES = ("hard", "custom", "none")
MAX_SPELLING_CHECKS = 50


def may_run_commands(text: str) -> bool:
    """Whether parsing this could start a program. It errs on the side of yes."""
    for line in (each.strip() for each in text.split("\n")):
        if line.startswith("#"):
            continue
        if re.match(r"(?i)@?include\b|[^=\s]*\$|[\w.]*LOCAL_CONFIG_|[\w.]+\\$|use\b.*[$\\]", line):
            return True
        if line.endswith("|") and not line.endswith("||"):
            return True
        used = re.match(r"(?i)use\s+(\w+)\s*:(.*)", line)
        if used and any(
            may_run_commands(re.sub(r"\$\([^=\s]*\)", "X", parser.template(f"{used[1]}:{name}")))
            for name in re.findall(r"\w+", re.sub(r"\(.*?\)", "", used[2]))
        ):
            return True
    return False


def _own(view: View, config: ConfigFile) -> Iterator[Setting]:
    return (setting for setting in view.settings.values() if setting.file == config.path)


def expressions(view: View, config: ConfigFile) -> None:
    advertised = set(view.value("STARTD_ATTRS").upper().replace(",", " ").split())
    for setting in _own(view, config):
        knob = knobs.bare(setting.name)
        needed = setting.value and (knobs.EXPRESSION.fullmatch(knob) or knob in advertised)
        if needed and not bindings.is_expression(setting.value):
            name = re.sub(rf"{clauses.CLAUSE}([A-Z]+)_(\w+)_IN_\w+", r"\1 clause \2", setting.name)
            if re.fullmatch(r"[\d.]+ ?[A-Za-z]+", setting.value):
                raise values.invalid(name, setting.value, "has a unit. HTCondor takes a bare number of MiB or seconds.")
            raise values.invalid(
                name, setting.value, "is not a ClassAd expression. Check its quotes and brackets, and compare with ==."
            )
        # The starter compares letter for letter, and sets no limit for any other word.
        if knob == "CGROUP_MEMORY_LIMIT_POLICY" and setting.value not in MEMORY_POLICIES:
            raise values.invalid(
                setting.name,
                setting.value,
                f"is ignored by HTCondor, so jobs would have no limit. Use one of {', '.join(MEMORY_POLICIES)}.",
            )


def types(view: View, config: ConfigFile, known: Collection[str]) -> None:
    """A daemon that meets a wrong type or a number out of range exits, also at a reconfig with jobs running."""
    own = [setting for setting in _own(view, config) if setting.value]
    expected = parser.expected_values(sorted({knobs.bare(setting.name) for setting in own}.intersection(known)))
    expected.update(dict.fromkeys(("NUM_CPUS", "MEMORY"), "INT"))
    for setting in own:
        knob = knobs.bare(setting.name)
        kind, _, limits = expected.get(knob, "").partition(" ")
        if kind not in ("INT", "LONG", "DOUBLE", "BOOL") or knobs.LOOSELY_TYPED.fullmatch(knob):
            continue
        value = bindings.evaluate(setting.value)
        # Some of these knobs are evaluated against an ad, so of expressions only a lone word is known to be wrong.
        if value is None and bindings.is_expression(setting.value) and not re.fullmatch(r"\w+", setting.value):
            continue
        if not isinstance(value, (int, float)):
            mend = "is neither true nor false." if kind == "BOOL" else "is not a number. Write it without a unit."
            raise values.invalid(setting.name, setting.value, f"{mend} HTCondor's daemons would exit.")
        bounds = [float(each) for each in re.findall(r"(?:from|to) (\S+)", limits)]
        if len(bounds) == 2 and not bounds[0] <= value <= bounds[1]:
            raise values.invalid(setting.name, setting.value, f"is out of range. Use a value {limits}.")


def spelling(view: View, config: ConfigFile, known: Collection[str]) -> Iterator[str]:
    """A warning for each name that nothing uses and that is close to a real knob."""
    real = {*known, *knobs.UNLISTED}
    for name in config.attributes:
        if name.upper() in real:
            raise values.invalid("attributes", name, "is also a knob, which it would set. Choose another name.")
    used = set(re.findall(r"\w+", " ".join(setting.raw for setting in view.settings.values()).upper()))
    written = [setting for setting in _own(view, config) if ", use " not in setting.source]
    names = [knobs.bare(setting.name) for setting in written] if config.overrides or config.content else []
    unknown = [name for name in names if name not in real and name not in used and not knobs.FAMILY.fullmatch(name)]
    for name in unknown[:MAX_SPELLING_CHECKS]:
        for guess in difflib.get_close_matches(name, real, n=1, cutoff=0.85):
            yield f"{config.path}: HTCondor knows no knob {name}. Did you mean {guess}?"


def _refers_to_itself(knob: str, text: str) -> bool:
    return bool(re.search(rf"(?i)\$\((\w+\.)?{knobs.bare(knob)}[:)]", text))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\s,()]+", re.sub(r"\$\([^)]*\)", " ", text).upper()))


def _last_setter(stage: Stage, knob: str) -> str:
    """HTCondor does not say who set a knob to its default value."""
    pattern = re.compile(rf"(?im)^[ \t]*{re.escape(knob)}\s*@?=")
    setters = [path for path in parser.sources(stage.root) if pattern.search(kernel.read(path) or "")]
    return stage.real(setters[-1]) if setters else "another file"


def _builds_on(setting: Setting, raw: str) -> bool:
    """Whether the winner only added to our value."""
    if not _words(raw) <= _words(setting.raw):
        return False
    statement = re.compile(rf"(?im)^[ \t]*{re.escape(setting.name)}\s*@?=((?:.*\\\n)*.*)")
    later = statement.findall(kernel.read(setting.file) or "")
    return ", use " in setting.source or (bool(later) and _refers_to_itself(setting.name, later[-1]))


def winners(stage: Stage, views: Sequence[View], config: ConfigFile) -> None:
    """Refuse a knob whose value would not be the one that the daemons get."""
    declared = {knob.upper(): (knob, raw) for knob, raw in [*config.assignments, *config.content_assignments]}
    for view in views:
        for knob, raw in declared.values():
            setting = view.get(knob)
            ours = setting.file in (config.path, *schedd.CLOSING)
            if ours or setting.raw == raw or knob.upper().startswith("PADDOCK_"):
                continue
            if _refers_to_itself(knob, raw) and _words(raw) <= _words(setting.raw):
                continue
            source = _last_setter(stage, setting.name) if setting.source == parser.DEFAULT else setting.source
            if source != config.path and not _builds_on(setting, raw):
                raise PaddockError(
                    f"{knob} = {raw} in {config.path} would have no effect: {source} sets {setting.name} = "
                    f"{setting.raw}. Remove one of the two."
                )


def composed(view: View) -> None:
    """Refuse a live configuration in which something is read after the epilogue and drops the clauses."""
    if clauses.MARK not in view.settings:
        return
    for knob in clauses.COMPOSED:
        setting = view.get(knob)
        if "$(PADDOCK_" not in setting.raw:
            hook = view.get("LOCAL_CONFIG_FILE")
            winner = setting if clauses.EPILOGUE in hook.raw or hook.value.endswith("|") else hook
            raise PaddockError(
                f"Paddock's clauses would have no effect on {knob}: {winner.source} sets {winner.name} = "
                f"{winner.raw}. Remove that setting, or move it to a file in {parser.FOLDER}."
            )
