"""Writing values as ClassAd literals, and taking expressions from users."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from .. import values

MAX_DEPTH = 16
RESERVED = ("error", "false", "is", "isnt", "my", "parent", "target", "true", "undefined")


def quote(text: str) -> str:
    """A string literal that is one line and holds no macro, so it is also safe in a config or submit file."""
    if "\0" in text:
        raise values.invalid("ClassAd string", text, "has a NUL character, which a ClassAd cannot hold.")
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\x01-\x1f\x7f$]", lambda found: f"\\{ord(found[0]):03o}", escaped) + '"'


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
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise values.invalid(name, value, "has a line break or a control character. Write it on one line.")
    if text.endswith("\\"):
        raise values.invalid(name, value, "ends with a backslash, which would join it to the next line.")
    return text


def expression(value: object, name: str) -> str:
    """An expression on one line. Line breaks are only layout there, as in a YAML block."""
    text = line(re.sub(r"[ \t]*[\r\n]\s*", " ", value) if isinstance(value, str) else value, name)
    if not text:
        raise values.invalid(name, value, "is empty. Write an expression, or leave it out.")
    return text


def literal(value: object, name: str = "value", depth: int = 0) -> str:
    """Text, a number, a boolean, None, a list or a mapping, with its type. {expr: TEXT} is an expression."""
    if depth > MAX_DEPTH:
        raise values.invalid(name, "...", f"is nested deeper than {MAX_DEPTH} levels.")
    if value is None:
        return "undefined"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        values.word(value, name)
        return quote(value)
    if isinstance(value, int) and abs(value) < 2**63:
        return str(int(value))
    if isinstance(value, float) and math.isfinite(value):
        return repr(float(value))
    if isinstance(value, (list, tuple)):
        return "{" + ", ".join(literal(item, name, depth + 1) for item in value) + "}"
    if isinstance(value, Mapping):
        if list(value) == ["expr"]:
            return expression(value["expr"], name)
        pairs = (f"{attribute_name(key, name)} = {literal(item, name, depth + 1)}" for key, item in value.items())
        return "[" + "; ".join(pairs) + "]"
    raise values.invalid(name, value, "has no ClassAd form. Quote it to make it text.")
