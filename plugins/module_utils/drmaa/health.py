"""A submit host's health as plain data. It runs no job and changes nothing."""

from __future__ import annotations

import os
from typing import Any

from ..errors import PaddockError
from . import diagnosis, install, library, proof, record, registry, services
from .wiring import Place


def describe(subject: proof.Subject | None = None) -> dict[str, Any]:
    """The module drmaa_info documents the fields. The library is opened in a child process."""
    site, subject = record.load(), subject or proof.Subject.parse({})
    variables, report = dict(subject.variables), proof.attempt(subject)
    registered = None
    if site:
        client = install.client_path(site["engine"], variables.get("SGE_ROOT", ""))
        try:
            registered = registry.is_registered(site["engine"], site["host_name"], {**variables, **client})
        except PaddockError:
            registered = None
    problem, message = report["problem"], report["msg"]
    if not problem and registered is False and site["engine"] == "gridengine":
        problem, message = "not_submit_host", diagnosis.MENDS["not_submit_host"]
    own = os.geteuid() and os.path.exists(record.own_path())
    place = Place(os.path.expanduser("~") if own else None)
    return {
        "configured": bool(site),
        "healthy": not problem,
        "problem": problem,
        "message": message,
        "engine": site.get("engine"),
        "master": site.get("master"),
        "registered": registered,
        "library": site.get("library") or variables.get(library.VARIABLE) or os.environ.get(library.VARIABLE),
        "binding": report["binding"],
        "system": report["system"],
        "environment": variables,
        "proved": "proved" in site,
        "restart_pending": services.restart_pending(site.get("services", []), site.get("environment", {}), place),
    }
