"""What a submit host should be, checked before anything is written."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import systemd, values
from . import job, library, native, record, registry

# pam_env, sh and systemd share no way of quoting these.
UNQUOTABLE = re.compile(r"""[\x00-\x1f\x7f"'#$`\\]""")


@dataclass(frozen=True)
class Declaration:
    dialect: native.Dialect
    master: str | None
    host_name: str
    library: str | None
    sge_root: str
    sge_cell: str
    queue: str | None
    # Each category's native specification.
    categories: dict[str, str]
    environment: dict[str, str]
    services: list[str]
    users: list[str]

    @property
    def engine(self) -> str:
        return self.dialect.engine

    @property
    def common(self) -> str:
        return f"{self.sge_root}/{self.sge_cell}/common"


def plain(value: object, name: str) -> str:
    values.word(value, name)
    if UNQUOTABLE.search(text := str(value).strip()):
        raise values.invalid(name, value, "has a quote, #, $, \\ or line break, which /etc/environment cannot hold.")
    return text


def _path(value: object, name: str) -> str:
    path = os.path.expanduser(plain(value, name))
    if not os.path.isabs(path):
        raise values.invalid(name, value, "is not an absolute path.")
    return os.path.normpath(path)


def _environment(given: object) -> dict[str, str]:
    found = {}
    for name, value in values.mapping(given, "environment").items():
        if not job.VARIABLE.fullmatch(str(name)):
            raise values.invalid("environment", name, "is not a variable's name. Use letters, digits and _.")
        if name in ("LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "PATH", "HOME"):
            raise values.invalid("environment", name, "would change every program. Set it where it is needed.")
        if name == library.VARIABLE:
            raise values.invalid("environment", name, "is set for you. Give the path in drmaa_library.")
        found[str(name)] = plain(value, f"environment.{name}")
    return found


def _categories(given: object, dialect: native.Dialect, queue: str | None) -> dict[str, str]:
    found = {}
    for key, value in values.mapping(given, "categories").items():
        name = f"categories.{key}"
        if not re.fullmatch(r"[A-Za-z]\w{0,63}", str(key), re.ASCII):
            raise values.invalid("categories", key, "is not a name. Use letters, digits and _.")
        if isinstance(value, Mapping):
            found[str(key)] = native.translate(value, dialect, name)
        else:
            found[str(key)] = plain(value, name)
        if not found[str(key)].startswith("-"):
            raise values.invalid(name, value, "asks for nothing. Write it like {cores: 4}, or as native options.")
    if queue and dialect.engine != "gridengine":
        # These libraries have no default but the category of that name, which a named one replaces.
        option = f"--partition={queue}" if dialect.engine == "slurm" else f"-q {queue}"
        own = re.compile(r"--partition=|(^| )-p " if dialect.engine == "slurm" else r"(^| )-q ")
        found = {
            key: text if own.search(text) else f"{option} {text}".strip()
            for key, text in {"default": "", **found}.items()
        }
    return found


def parse(params: Mapping[str, Any]) -> Declaration:
    given = {key: value for key, value in params.items() if not values.is_empty(value)}
    engine = native.engine_name(given.get("engine", "gridengine"), choices=native.DRMAA_ENGINES)
    dialect = native.Dialect.parse(engine, given.get("parallel_environment"), given.get("gpu_resource"))
    queue = job.label(given["queue"], "queue") if "queue" in given else None
    # An account on somebody else's login node usually has these already.
    inherited = os.environ if os.geteuid() else {}
    return Declaration(
        dialect=dialect,
        master=registry.host_name(given["master"], "master") if "master" in given else None,
        host_name=registry.host_name(given.get("host_name") or socket.getfqdn(), "host_name"),
        library=_path(given["library"], "library") if "library" in given else None,
        sge_root=_path(given.get("sge_root") or inherited.get("SGE_ROOT") or record.DEBIAN_SGE_ROOT, "sge_root"),
        sge_cell=job.label(given.get("sge_cell") or inherited.get("SGE_CELL") or "default", "sge_cell"),
        queue=queue,
        categories=_categories(given.get("categories"), dialect, queue),
        environment=_environment(given.get("environment")),
        services=systemd.service_names(given.get("services"), "services"),
        users=values.names(given.get("users"), "users"),
    )
