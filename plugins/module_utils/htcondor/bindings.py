"""The one adapter to HTCondor's Python bindings. Ads go out as plain dictionaries, failures as PaddockError."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import PaddockError
from .classads import new_syntax

Ad = dict[str, Any]


def _import(name: str) -> Any:
    """Importing htcondor2 reads the configuration, and ends the process if that does not parse."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise PaddockError(
            f"This Python lacks HTCondor's bindings ({error}). They come with HTCondor 23.4 and later."
        ) from error


def _use_host_tokens(param: Any) -> None:
    """As root, HTCondor's tools show the host's tokens. The bindings would look in root's home."""
    system = param.get("SEC_TOKEN_SYSTEM_DIRECTORY") or ""
    if os.geteuid() == 0 and not param.get("SEC_TOKEN_DIRECTORY") and os.path.isdir(system):
        param["SEC_TOKEN_DIRECTORY"] = system


@contextlib.contextmanager
def calling(purpose: str) -> Iterator[tuple[Any, Any]]:
    """Yield (htcondor2, classad2). Which exceptions they raise differs from one version to the next."""
    modules = _import("htcondor2"), _import("classad2")
    try:
        _use_host_tokens(modules[0].param)
        yield modules
    except PaddockError:
        raise
    except Exception as error:
        raise PaddockError(f"Cannot {purpose}: {error}") from error


def reload_config() -> None:
    """The bindings read HTCondor's configuration once, at import."""
    with calling("read HTCondor's configuration") as (htcondor, _):
        htcondor.reload_config()


def is_expression(text: str) -> bool:
    classad = _import("classad2")
    try:
        classad.ExprTree(new_syntax(text))
    except Exception:
        return False
    return True


def evaluate(text: str) -> Any:
    """None if it is undefined, an error or no expression at all."""
    classad = _import("classad2")
    return _plain(classad.ExprTree(new_syntax(text)).eval(), classad) if is_expression(text) else None


def _plain(value: Any, classad: Any) -> Any:
    if isinstance(value, classad.Value):
        return None
    if isinstance(value, classad.ExprTree):
        return str(value)
    if isinstance(value, classad.ClassAd):
        return {key: _plain(value[key], classad) for key in value}
    if isinstance(value, list):
        return [_plain(item, classad) for item in value]
    return value


def query(kind: str, projection: Sequence[str] = (), constraint: str = "true", address: str | None = None) -> list[Ad]:
    """Ads of one AdType from the collector, or straight from the startd at `address`.

    Undefined is None, and an expression is its text. Attributes are spelt as in the projection.
    """
    with calling(f"query {address or 'the collector'}") as (htcondor, classad):
        ads = htcondor.Collector(address).query(getattr(htcondor.AdType, kind), constraint, list(projection))
        asked = {name.lower(): name for name in projection}
        return [{asked.get(key.lower(), key): _plain(ad[key], classad) for key in ad} for ad in ads]


def _location(classad: Any, htcondor: Any, address: str) -> Any:
    return classad.ClassAd({"MyAddress": address, "CondorVersion": htcondor.version()})


def jobs(address: str, projection: Sequence[str], constraint: str = "true", limit: int = -1) -> list[Ad]:
    with calling("query the schedd") as (htcondor, classad):
        schedd = htcondor.Schedd(_location(classad, htcondor, address))
        return [_plain(ad, classad) for ad in schedd.query(constraint, list(projection), limit=limit)]


def drain(address: str, reason: str, check: str) -> str:
    """Start a graceful drain that stays when it is done, if `check` holds on every slot. Return its id."""
    with calling("drain the startd") as (htcondor, classad):
        return htcondor.Startd(_location(classad, htcondor, address)).drainJobs(check_expr=check, reason=reason)


def cancel_drain(address: str, request: str) -> None:
    with calling("cancel the drain") as (htcondor, classad):
        htcondor.Startd(_location(classad, htcondor, address)).cancelDrainJobs(request)
