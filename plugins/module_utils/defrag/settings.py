"""What a site may set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

from .. import storage, values
from ..errors import PaddockError
from ..htcondor import tokens
from .model import amount

PATH = f"{storage.CONFIG}/defrag.json"
FORMAT = 1


@dataclass(frozen=True)
class Settings:
    """`max_draining` is a number of nodes or, below 1, the share of the pool's cores that their rooms come to.

    `waste_budget` is in core-hours a day.
    """

    interval: float = 60
    max_draining: float = 0.25
    max_large_share: float = 0.8
    waste_budget: float | None = None
    wait_price: float = 2
    hold: float = 600
    stall: float = 6 * 3600
    min_cpus: int = 2
    constraint: str = "true"
    inhibit_file: str = "/etc/nodrain"
    observe_only: bool = False

    @property
    def lease(self) -> float:
        """A mark is renewed when half of this has passed, so a slow cycle or two do not end a drain."""
        return max(10 * self.interval, 20)


def _seconds(value: object, name: str) -> float:
    seconds = values.duration(value, name)
    if not 1 <= seconds <= 30 * 86400:
        raise values.invalid(name, value, "is out of range. Use 1s to 30d.")
    return seconds


def _share(value: object, name: str) -> float:
    text = values.word(value, name)
    if not text.endswith("%"):
        raise values.invalid(name, value, "is not a percentage. Write it like 25%.")
    return values.number(text[:-1], name, 0, 100) / 100


def _nodes(value: object, name: str) -> float:
    if not values.word(value, name).endswith("%"):
        if 0 < values.number(value, name) < 1:
            raise values.invalid(name, value, "is less than a node. Write a number of nodes, or a percentage like 25%.")
        return values.integer(value, name)
    share = _share(value, name)
    return share if share < 1 else 2**31


def _text(value: object, name: str) -> str:
    if not isinstance(value, bool):
        values.word(value, name)
    return str(value).strip()


def _path(value: object, name: str) -> str:
    if not (path := _text(value, name)).startswith("/") or not path.isprintable():
        raise values.invalid(name, value, "is not an absolute path. Write it like /etc/nodrain.")
    return path


PARSERS: dict[str, Callable[[object, str], Any]] = {
    "interval": _seconds,
    "max_draining": _nodes,
    "max_large_share": _share,
    "waste_budget": values.number,
    "wait_price": partial(values.number, low=0.01, high=1000),
    "hold": _seconds,
    "stall": _seconds,
    "min_cpus": partial(values.integer, low=2),
    "constraint": _text,
    "inhibit_file": _path,
    "observe_only": values.boolean,
}


def parse(given: object, name: str) -> Settings:
    """A bad value is named as the role's variable, which is where nearly all of them are typed."""
    chosen = values.options(given, name, PARSERS)
    return Settings(**{key: PARSERS[key](value, f"defrag_{key}") for key, value in chosen.items()})


def token(given: str | None) -> str:
    """The token in the text of a token file, as a lookup gives it. No message may show that text."""
    lines = map(str.strip, (given or "").removeprefix("\ufeff").splitlines())
    found = [line for line in lines if line and not line.startswith("#")]
    if found[1:] or not all(line.isascii() and "sub" in tokens.claims(line) for line in found):
        raise PaddockError("defrag_token is not one IDTOKEN. Give the line that condor_token_create prints.")
    return "".join(found)


def load() -> Settings:
    """What the role wrote, or the defaults on a host that has no agent."""
    try:
        chosen = Settings(**storage.load(PATH, FORMAT))
        for value, default in zip(astuple(chosen), astuple(Settings())):
            if isinstance(value, str) != isinstance(default, str):
                raise TypeError(f"{value!r} has the wrong type")
            if value != default and not isinstance(value, str):
                amount(value)
    except (TypeError, ValueError) as error:
        raise storage.Damaged(f"{PATH} is damaged ({error}). Apply its role again to rebuild it.") from error
    return chosen
