#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: drmaa_job
short_description: Run a job through DRMAA, as a user or a service would
description:
  - Submits from a child process, waits until a deadline, and cancels the job if it has not ended by then.
  - It fails if the job is refused, fails or runs past the deadline.
  - A job that a full cluster did not start is a warning.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.drmaa
attributes:
  check_mode:
    description: Checks the description and submits nothing.
    support: full
options:
  command:
    description: The program and its arguments, as a list. No shell reads them.
    type: raw
    default: ["/bin/true"]
  job:
    description: >-
      The rest of the description, as C(paddock.Job) takes it. The directory is C(/) and the logs are dropped unless
      it names them.
    type: dict
  deadline:
    description: How long to wait. With V(0), the job is submitted and left to run.
    type: str
    default: 60s
  engine:
    description: By default the role's, or else V(gridengine).
    type: str
"""

EXAMPLES = r"""
- name: Prove that Galaxy can run a job on four cores
  paddock.batch.drmaa_job:
    service: galaxy
    job: {cores: 4, memory: 8G, queue: short.q}
    deadline: 5m
"""

RETURN = r"""
status:
  description: >-
    V(ran) (exit code 0), V(failed), V(accepted) (not run by the deadline, and cancelled), V(timed_out) (still running
    then, and cancelled), V(unavailable) (submitted, but the library gave no result), V(submitted) (not waited for) or
    V(refused).
  type: str
  returned: outside check mode
problem:
  description: Why it was refused, such as V(not_submit_host) or V(no_such_queue).
  type: str
  returned: outside check mode
job_id:
  description: The engine's id of the job.
  type: str
  returned: outside check mode
exit_code:
  description: The job's exit code.
  type: int
  returned: when the job ended
signal:
  description: The signal that killed it.
  type: str
  returned: when the job ended
cause:
  description: Why it has neither.
  type: str
  returned: when the job ended
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry, values
from ansible_collections.paddock.batch.plugins.module_utils.drmaa import job, native, proof, record, template
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {
    "argument_spec": {
        "command": {"type": "raw", "default": ["/bin/true"]},
        "job": {"type": "dict"},
        "deadline": {"type": "str", "default": "60s"},
        "engine": {"type": "str"},
        **proof.OPTIONS,
    },
    "mutually_exclusive": [("user", "service")],
    "supports_check_mode": True,
}


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    site, subject = record.load(), proof.Subject.parse(params)
    engine = native.engine_name(params["engine"] or site.get("engine", "gridengine"), choices=native.DRMAA_ENGINES)
    dialect = native.Dialect.of_site(engine, site)
    given = values.options(params["job"], "job", job.KEYS)
    quiet = {} if given.get("join_logs") else {"stderr": "/dev/null"}
    wanted = job.parse(given, "job", command=params["command"], directory="/", stdout="/dev/null", **quiet)
    attributes = template.build(wanted, dialect, template.cluster_name(subject.variables), wanted.after)
    deadline = values.duration(params["deadline"], "deadline")
    report = {} if outcome.check else proof.attempt(subject, attributes, deadline)
    if outcome.check or report["job_id"]:
        outcome.change("jobs", "", wanted.name)
    if report.get("status") in ("accepted", "unavailable"):
        outcome.warnings.append(report["msg"])
    return {**report, "failed": report.get("status") in ("refused", "failed", "timed_out")}


if __name__ == "__main__":
    entry.main(SPEC, work)
