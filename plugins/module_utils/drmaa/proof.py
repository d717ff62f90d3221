"""Trying the library in a child process, and saying what came of it."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import json
import math
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import command, systemd, values
from . import diagnosis, identity, probe, record, registry, template

TIMEOUT = 30
OPTIONS = {
    "user": {"type": "str"},
    "service": {"type": "str"},
    "python": {"type": "path"},
    "timeout": {"type": "str", "default": f"{TIMEOUT}s"},
}


@dataclass(frozen=True)
class Subject:
    """Whose submissions are tried: a user's with `variables`, or a service's with its own."""

    variables: Mapping[str, str]
    user: str | None = None
    service: str | None = None
    python: str | None = None
    timeout: float = TIMEOUT

    @classmethod
    def parse(cls, params: Mapping[str, Any]) -> Subject:
        """From any of OPTIONS, with this host's variables."""
        site = record.load()
        variables = {**record.variables(site), **site.get("environment", {})}
        service = next(iter(systemd.service_names(params.get("service"), "service")), None)
        timeout = values.duration(params.get("timeout") or f"{TIMEOUT}s", "timeout")
        return cls(variables, params.get("user"), service, params.get("python"), timeout)


def _run_probe(subject: Subject, attributes: template.Template | None, deadline: int) -> dict[str, Any]:
    timeout = max(1, math.ceil(subject.timeout))
    request = json.dumps({"template": attributes, "deadline": deadline, "timeout": timeout})
    # systemd would expand $NAME in the command; the probe's source has none.
    python = [subject.python or sys.executable, "-B", "-c", inspect.getsource(probe)]
    with contextlib.ExitStack() as stack:
        if subject.service:
            prefix = stack.enter_context(identity.as_service(subject.service))
        else:
            prefix = identity.as_user(subject.user or identity.ordinary_user(), subject.variables)
        start = time.monotonic()
        done = command.run([*prefix, *python], check=False, stdin=request, timeout=deadline + 2 * timeout + 60)
    facts: dict[str, Any] = {"overdue": time.monotonic() - start >= timeout, "stderr": done.stderr.strip()}
    for line in done.stdout.splitlines():
        if line.startswith(probe.MARK):
            facts.update(json.loads(line.removeprefix(probe.MARK)))
    if "error" in facts:
        facts["error"] = registry.second_opinion(facts["error"], subject.variables)
    return facts


def _problem(facts: Mapping[str, Any]) -> tuple[str | None, str]:
    said = " ".join(filter(None, (facts.get("error"), facts["stderr"])))
    if "started" not in facts:
        return "unknown", f"Python did not start as that user. {said}"
    if "error" in facts or ("done" not in facts and diagnosis.classify(said) != "unknown"):
        problem = diagnosis.classify(said)
    elif "done" not in facts:
        problem = "library_hung" if facts["overdue"] else "library_crashed"
    else:
        return None, ""
    return problem, diagnosis.explain(said, problem)


def judge(facts: Mapping[str, Any], deadline: int) -> dict[str, Any]:
    """A report from what the probe printed. Its `status` is documented in the module drmaa_job."""
    problem, message = _problem(facts)
    job_id = facts.get("job_id")
    report = {"job_id": job_id, "system": facts.get("system"), "binding": facts.get("binding"), "problem": None}
    if "ending" in facts:
        ending = template.result(str(job_id), *facts["ending"])
        return {**report, **dataclasses.asdict(ending), "status": "ran" if ending.ok else "failed", "msg": str(ending)}
    if "late" in facts:
        status, what = ("timed_out", "had not ended") if facts["late"] == "running" else ("accepted", "had not run")
        fate = "was cancelled" if facts.get("cancelled") else f"could not be cancelled. {message}"
        return {
            **report,
            "status": status,
            "msg": f"Job {job_id} was accepted but {what} after {deadline} s, and {fate}.",
        }
    if job_id and deadline:
        said = facts.get("error") or message
        return {
            **report,
            "status": "unavailable",
            "msg": f"Job {job_id} was submitted; its result is unavailable. {said}",
        }
    if problem and not job_id:
        return {**report, "status": "refused", "problem": problem, "msg": message}
    if job_id:
        return {**report, "status": "submitted", "msg": f"Job {job_id} was submitted."}
    return {**report, "status": "connected", "msg": "A DRMAA session opened."}


def attempt(subject: Subject, attributes: template.Template | None = None, deadline: float = 0) -> dict[str, Any]:
    """Open a session. Given a template, also submit it and, given a deadline in seconds, wait for the job."""
    seconds = math.ceil(deadline)
    who = subject.service or subject.user or identity.ordinary_user()
    return {"as": who, **judge(_run_probe(subject, attributes, seconds), seconds)}
