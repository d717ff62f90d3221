"""Runs in a child process, under any user and Python: a plain `import drmaa`, a session and perhaps a job.

It is sent as text, so it imports nothing of Paddock's. It prints a line of JSON after each
step, so that the parent knows how far it came if the library crashes or hangs.
"""

from __future__ import annotations

import json
import signal
import sys
from typing import Any

MARK = "paddock-probe "


def say(**facts: object) -> None:
    print(f"\n{MARK}{json.dumps(facts)}", flush=True)


def run_job(drmaa: Any, session: Any, request: dict[str, Any]) -> None:
    template = session.createJobTemplate()
    for name, value in request["template"].items():
        kind = drmaa.helpers.VectorAttribute if isinstance(value, list) else drmaa.helpers.Attribute
        kind(name).__set__(template, value)
    job_id = session.runJob(template)
    say(job_id=job_id)
    if not request["deadline"]:
        return
    signal.alarm(request["deadline"] + request["timeout"])
    try:
        info = session.wait(job_id, request["deadline"])
    except drmaa.ExitTimeoutException:
        say(late=session.jobStatus(job_id))
        session.control(job_id, drmaa.JobControlAction.TERMINATE)
        say(cancelled=True)
    else:
        exit_code = info.exitStatus if info.hasExited and not info.wasAborted else None
        # slurm-drmaa gives exit code 0 for a job that was cancelled before it ran.
        if exit_code == 0 and session.drmsInfo.startswith("SLURM") and session.jobStatus(job_id) == "failed":
            exit_code = None
        say(ending=[exit_code, info.terminatedSignal, info.resourceUsage])


def main(request: dict[str, Any]) -> None:
    # The alarm's default action ends the process even inside the library.
    signal.alarm(request["timeout"])
    say(started=True)
    try:
        import drmaa

        say(binding=drmaa.__file__)
        with drmaa.Session() as session:
            say(system=session.drmsInfo)
            if request["template"]:
                run_job(drmaa, session, request)
    except Exception as error:
        say(error=f"{type(error).__name__}: {error}")
    say(done=True)


if __name__ == "__main__":
    main(json.load(sys.stdin))
