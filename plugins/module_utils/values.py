"""One parser per kind of value, for modules, roles, the command and Python.

Each takes the value and the name under which the user gave it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping

from .errors import PaddockError

MAX_TEXT = 65536
SIZE_UNITS = {unit: 1024**power for power, unit in enumerate("bkmgtp")}
DURATION_UNITS = {
    **dict.fromkeys(("ms", "msec"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}
NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"


def invalid(name: str, value: object, mend: str) -> PaddockError:
    shown = repr(value)
    return PaddockError(f"{name}: {shown if len(shown) <= 80 else shown[:77] + '...'} {mend}")


def word(value: object, name: str) -> str:
    """A scalar as trimmed lower-case text."""
    if isinstance(value, bool):
        raise invalid(name, value, "is a boolean. YAML reads a bare yes, no, on or off as one.")
    if not isinstance(value, (str, int, float)):
        raise invalid(name, value, "is not a single value.")
    text = str(value)
    if len(text) > MAX_TEXT:
        raise invalid(name, value, f"is longer than {MAX_TEXT} characters.")
    return text.strip().lower()


def is_unlimited(value: object) -> bool:
    return str(value).strip().lower() in ("max", "unlimited", "infinity")


def is_empty(value: object) -> bool:
    """A key with nothing after it, or a template that rendered nothing."""
    return value is None or (isinstance(value, str) and not value.strip())


def host_memory() -> int:
    with open("/proc/meminfo") as meminfo:
        return int(meminfo.readline().split()[1]) * 1024


def size(value: object, name: str, whole: int | None = None) -> int:
    """Bytes. Every unit is binary: 2G, 2GB and 2GiB are the same. A percentage is of `whole`."""
    text = word(value, name)
    found = re.fullmatch(rf"({NUMBER})\s*(?:([kmgtp])(?:i?b|i)?|(b|bytes?)|(%))?", text)
    if not found:
        comma = " Use a point for decimals and no thousands separator." if "," in text else ""
        raise invalid(name, value, f"is not a size. Write it like 512M or 1.5G.{comma}")
    number, unit, plain, percent = found.groups()
    if percent:
        if whole is None:
            raise invalid(name, value, "cannot be a percentage here. Write it like 512M or 1.5G.")
        if float(number) > 100:
            raise invalid(name, value, "is more than all of the host's memory. Use at most 100%.")
        return int(whole * float(number) / 100)
    if not (unit or plain) and float(number):
        raise invalid(name, value, f"has no unit. Write {number}M, {number}G or, for bytes, {number}B.")
    result = int((float(number) if "." in number else int(number)) * SIZE_UNITS[unit or "b"])
    if result >= 2**62:
        raise invalid(name, value, "is larger than the kernel can count.")
    return result


def format_size(amount: float) -> str:
    """For people: 1.5G. It rounds, so do not parse it back."""
    unit = next((unit for unit in "ptgmk" if amount >= SIZE_UNITS[unit]), "b")
    return f"{round(amount / SIZE_UNITS[unit], 2):g}{unit.upper()}"


def duration(value: object, name: str) -> float:
    """Seconds, from text such as 30s, 1.5h or 1h 30m."""
    text = word(value, name)
    if re.fullmatch(NUMBER, text):
        if float(text):
            raise invalid(name, value, "has no unit. Write it like 30s, 5m or 12h; YAML reads 12:00 as 720.")
        return 0.0
    part = rf"({NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, text) if re.fullmatch(rf"(?:{part}){{1,6}}", text) else []
    if not parts or any(unit not in DURATION_UNITS for number, unit in parts):
        raise invalid(name, value, "is not a duration. Write it like 30s, 5m, 1h30m or 2d.")
    # Rounded, so that 0.1h and 6m are the same.
    return round(sum(float(number) * DURATION_UNITS[unit] for number, unit in parts), 6)


def number(value: object, name: str, low: float = 0, high: float = 2**53) -> float:
    text = word(value, name)
    if not re.fullmatch(rf"[+-]?{NUMBER}", text):
        raise invalid(name, value, "is not a number." + (" Use a point for decimals." if "," in text else ""))
    if not low <= float(text) <= high:
        raise invalid(name, value, f"is out of range. Use {low} to {high}.")
    return float(text)


def integer(value: object, name: str, low: int = 0, high: int = 2**53) -> int:
    result = number(value, name, low, high)
    if not result.is_integer():
        raise invalid(name, value, "is not a whole number.")
    return int(result)


def boolean(value: object, name: str) -> bool:
    text = str(value).strip().lower()
    if text not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise invalid(name, value, "is neither true nor false.")
    return text in ("true", "yes", "on", "1")


def choice(value: object, name: str, choices: Collection[str]) -> str:
    text = word(value, name)
    if text not in choices:
        raise invalid(name, value, f"is not one of {', '.join(choices)}.")
    return text


def names(value: object, name: str) -> list[str]:
    """A YAML list, or text with commas or spaces between the names."""
    if is_empty(value):
        return []
    items = value if isinstance(value, (list, tuple)) else [value]
    if not all(isinstance(item, (str, int)) and not isinstance(item, bool) for item in items):
        raise invalid(name, value, "is not a list of names.")
    return list(dict.fromkeys(part for item in items for part in str(item).replace(",", " ").split()))


def nearest(wrong: str, known: Collection[str]) -> str | None:
    import difflib  # Only errors need it, and the command must start quickly.

    return next(iter(difflib.get_close_matches(wrong, known, n=1)), None)


def mapping(value: object, name: str, example: str = "{key: value}") -> Mapping[object, object]:
    """Text may be JSON, which is all that key=value arguments and INI inventories can give."""
    if is_empty(value):
        return {}
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = json.loads(value.strip())
        except (ValueError, RecursionError):
            mend = 'is text, and is not a mapping. In key=value or an INI inventory, write JSON: {"key": "value"}.'
            raise invalid(name, value, mend) from None
    if not isinstance(value, Mapping):
        raise invalid(name, value, f"is not a mapping. Write it like {example}, with a space after the colon.")
    return value


def options(value: object, name: str, known: Collection[str]) -> dict[str, object]:
    """A mapping with only known keys, in any letter case. Empty values count as not given."""
    result: dict[str, object] = {}
    for given, item in mapping(value, name, f"{{{next(iter(known), 'key')}: ...}}").items():
        key = str(given).strip().lower()
        if key not in known:
            guess = nearest(key, known)
            hint = f"Did you mean {guess}?" if guess else f"Use {', '.join(known)}."
            raise invalid(name, given, f"is not a known key. {hint}")
        if key in result:
            raise invalid(name, given, "is given twice. Keep one.")
        result[key] = item
    return {key: item for key, item in result.items() if not is_empty(item)}
