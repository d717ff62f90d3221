"""Named clauses that compose into a startd's policy, with each other and with the site's own values.

A file's clauses collect in PADDOCK_* macros, for which the order of files does not matter. The epilogue
joins those to the site's values. HTCondor reads it last, because a hook appends it to LOCAL_CONFIG_FILE.
"""

from __future__ import annotations

import glob
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import files, kernel
from ..files import File
from . import classads
from .parser import FOLDER, View

HOOK = f"{FOLDER}/zzz-paddock-policy.conf"
EPILOGUE = "/etc/condor/paddock-policy.conf"
# What a file with clauses has, and by which the others know that the epilogue is still needed.
MARK = "PADDOCK_HAS_CLAUSES"
CLAUSE = "PADDOCK_CLAUSE_"

_HELD = "$(PADDOCK_HOLD:false)"
_EVICTED = f"($(PADDOCK_PREEMPT:false) || {_HELD})"
# Each knob's new value, and what it means when the site leaves it empty.
COMPOSED = {
    "START": ("({site}) && $(PADDOCK_START:true)", "true"),
    "PREEMPT": (f"{_EVICTED} || ({{site}})", "false"),
    # A startd that wants to suspend a job does not look at PREEMPT.
    "WANT_SUSPEND": (f"!{_EVICTED} && ({{site}})", "false"),
    # A held job gets SIGTERM first. One that is already to be killed is not made to wait for another poll.
    "WANT_VACATE": (f"!$(PADDOCK_KILL:false) && ({_HELD} || ({{site}}))", "true"),
    "WANT_HOLD": (f"{_HELD} || (!$(PADDOCK_PREEMPT:false) && ({{site}}))", "false"),
    "WANT_HOLD_REASON": (f"{_HELD} ? ($(PADDOCK_HOLD_REASON:undefined)) : ({{site}})", "undefined"),
    "WANT_HOLD_SUBCODE": (f"{_HELD} ? ($(PADDOCK_HOLD_SUBCODE:undefined)) : ({{site}})", "undefined"),
    "KILL": ("$(PADDOCK_KILL:false) || ({site})", "false"),
    # During a peaceful shutdown 0 still means for ever, and only -1 ends retirement.
    "MAXJOBRETIREMENTTIME": (f"{_EVICTED} ? -1 : $(PADDOCK_NO_RETIREMENT:false) ? 0 : ({{site}})", "0"),
}
PREFIX = r"(?:STARTD\.)?(?:SLOT(?:_TYPE_)?\d+_)?"
OVERRIDE = re.compile(rf"{PREFIX}(?:{'|'.join(COMPOSED)})")


class Hold(NamedTuple):
    """Three expressions. Pass a fixed reason through classads.quote()."""

    when: str
    reason: str
    subcode: str = "0"


@dataclass(frozen=True)
class Clauses:
    """Expressions by name. A job starts only if every `start` clause is true; the others act if any is true.

    `preempt` puts a job back in its queue and `hold` holds it, both with no retirement. `kill` ends the
    time that such a job has to leave. Jobs under `no_retirement` yield at once to any drain or eviction.
    """

    start: Mapping[str, str] = field(default_factory=dict)
    preempt: Mapping[str, str] = field(default_factory=dict)
    hold: Mapping[str, Hold] = field(default_factory=dict)
    kill: Mapping[str, str] = field(default_factory=dict)
    no_retirement: Mapping[str, str] = field(default_factory=dict)


def assignments(clauses: Clauses, owner: str) -> Iterator[tuple[str, str]]:
    """`owner` keeps one file's names apart from another's."""
    for kind, named in vars(clauses).items():
        total = f"PADDOCK_{kind.upper()}"
        for name, clause in named.items():
            label = f"{kind} clause {name}"
            macro = f"{CLAUSE}{kind.upper()}_{classads.attribute_name(name, label)}_IN_{owner}"
            yield macro, classads.expression(clause.when if kind == "hold" else clause, label)
            if kind == "start":
                yield total, f"$({total}:true) && ($({macro}))"
                continue
            true = f"(($({macro})) =?= true)"
            yield total, f"($({total}:false) || {true})"
            if kind == "hold":
                for part, text in (("REASON", clause.reason), ("SUBCODE", clause.subcode)):
                    yield f"{macro}_{part}", classads.expression(text, label)
                    yield f"{total}_{part}", f"{true} ? ($({macro}_{part})) : $({total}_{part}:undefined)"
    if any(vars(clauses).values()):
        yield MARK, "true"


def unused(leaving: Collection[str]) -> list[File]:
    """The hook and the epilogue to remove, on a host that has no parser to ask."""
    staying = set(glob.glob(f"{FOLDER}/*.conf")) - set(leaving)
    return [] if any(MARK in (kernel.read(path) or "") for path in staying) else [File(HOOK), File(EPILOGUE)]


def epilogue(site: View) -> list[File]:
    """The hook and the epilogue for a configuration that was read without them, in the order to write them."""
    if MARK not in site.settings:
        return [File(HOOK), File(EPILOGUE)]
    lines = ["# Joins Paddock's clauses to the site's policy. Set START and the others in any other file."]
    # STARTD.START and SLOT_TYPE_1_START replace START, so they get the clauses too.
    for knob in sorted({*COMPOSED, *filter(OVERRIDE.fullmatch, site.settings)}):
        template, neutral = COMPOSED[re.sub(f"^{PREFIX}", "", knob)]
        lines += [f"if ! defined {knob}", f"  {knob} = {neutral}", "endif"] if knob in COMPOSED else []
        if knob in COMPOSED or site.settings[knob].raw:
            lines.append(f"{knob} = {template.format(site=f'$({knob})')}")
    hook = f"LOCAL_CONFIG_FILE = $(LOCAL_CONFIG_FILE), {EPILOGUE}\n"
    if site.value("LOCAL_CONFIG_FILE").endswith("|"):
        # A command cannot be one of a list.
        hook = f"include : {EPILOGUE}\n"
    return [File.text(EPILOGUE, files.HEADER + "\n".join([*lines, ""])), File.text(HOOK, files.HEADER + hook)]
