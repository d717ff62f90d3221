"""Writing values as ClassAd literals, and taking expressions from users."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from .. import values

MAX_DEPTH = 16
CONTROL = r"[\x00-\x08\x0a-\x1f\x7f]"
RESERVED = ("error", "false", "is", "isnt", "my", "parent", "target", "true", "undefined")
# A slot's job. The negotiator takes a plain reference for one to the waiting job's attribute, and then puts
# every job of the pool into an autocluster of its own. It does not look inside eval().
SLOT_JOB = 'eval("MY.GlobalJobId")'


def quote(text: str, name: str = "text") -> str:
    """Text as an expression, for a config file, a submit file or a command.

    These use the old ClassAd syntax, in which a backslash escapes only a quote and nothing can stand for
    a line break. Text that looks like a macro is split, so that nothing expands it.
    """
    if re.search(CONTROL, text):
        raise values.invalid(name, text, "has a line break or a control character, which HTCondor cannot store.")
    if text.endswith("\\"):
        return f"substr({quote(text + ' ')}, 0, -1)"
    parts = ['"' + part.replace('"', '\\"') + '"' for part in re.split(r"(?<=\$)(?=\w*[(\[])", text)]
    return parts[0] if len(parts) == 1 else f"strcat({', '.join(parts)})"


def new_syntax(text: str) -> str:
    """An expression in the old syntax, as classad2's parser wants it."""
    return re.sub(r'\\(?!"(?!$))', r"\\\\", text)


def attribute_name(given: object, name: str) -> str:
    text = str(given).strip()
    if (
        not isinstance(given, str)
        or not re.fullmatch(r"[A-Za-z_]\w{0,127}", text, re.ASCII)
        or text.lower() in RESERVED
    ):
        raise values.invalid(
            name, given, "is not a name. Use ASCII letters, digits and _, start with a letter, and avoid keywords."
        )
    return text


def line(value: object, name: str) -> str:
    """Text that cannot end its line in a config file, nor swallow the next."""
    if isinstance(value, bool):
        return str(value).lower()
    values.word(value, name)
    text = str(value).strip()
    if re.search(CONTROL, text):
        raise values.invalid(name, value, "has a line break or a control character. Write it on one line.")
    if text.endswith("\\"):
        raise values.invalid(name, value, "ends with a backslash, which would join it to the next line.")
    return text


def expression(value: object, name: str) -> str:
    """An expression on one line. Line breaks are only layout there, as in a YAML block."""
    if isinstance(value, str):
        value = " ".join(filter(None, map(str.strip, re.split(r"[\r\n]", value))))
    text = line(value, name)
    if not text:
        raise values.invalid(name, value, "is empty. Write an expression, or leave it out.")
    return text


def literal(value: object, name: str = "value", depth: int = 0, expressions: bool = True) -> str:
    """Text, a number, a boolean, None, a list or a mapping, with its type. {expr: TEXT} is an expression."""
    if depth > MAX_DEPTH:
        raise values.invalid(name, "...", f"is nested deeper than {MAX_DEPTH} levels.")
    if value is None:
        return "undefined"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        values.word(value, name)
        return quote(value, name)
    if isinstance(value, int) and abs(value) < 2**63:
        return str(int(value))
    if isinstance(value, float) and math.isfinite(value):
        return repr(float(value))
    if isinstance(value, (list, tuple)):
        return "{" + ", ".join(literal(item, name, depth + 1, expressions) for item in value) + "}"
    if isinstance(value, Mapping):
        if expressions and list(value) == ["expr"]:
            return expression(value["expr"], name)
        pairs = (
            f"{attribute_name(key, name)} = {literal(item, name, depth + 1, expressions)}"
            for key, item in value.items()
        )
        return "[" + "; ".join(pairs) + "]"
    raise values.invalid(name, value, "has no ClassAd form. Quote it to make it text.")
