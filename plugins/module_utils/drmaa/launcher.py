"""The few lines of sh that start a job on its execution host, and the reading of what they report.

The libraries paste arguments into scripts and line-based files without escaping them, and
expand placeholders in paths. So a user's text travels encoded, and only this script decodes it.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from .job import Job, JobResult

# Under the user's home. Grid Engine jobs leave their exit status here, and HTCondor its event logs.
FOLDER = ".local/state/paddock/jobs"
KEEP_DAYS = 60
CHUNK = 1500
PATH = "/usr/local/bin:/usr/bin:/bin"
UNSAFE = re.compile(rb"""[^ -~]|['"`$\\,;#]|\A | \Z""")
# An exit status has no room for a cause, so the script ends itself with a signal that jobs have no use for.
# Grid Engine would run a job again that exits 99, and takes 100 for an error of its own.
REPORTS = {"SIGPWR": "dependency", "SIGIO": "not_started", "SIGPOLL": "not_started"}
STAND_INS = {"SIGVTALRM": 99, "SIGPROF": 100}
IDS = {"gridengine": "$JOB_ID", "slurm": "$SLURM_JOB_ID", "torque": "$PBS_JOBID", "pbs": "$PBS_JOBID"}
TASKS = {
    "gridengine": ("$JOB_ID.$SGE_TASK_ID", "$SGE_TASK_ID"),
    "slurm": ("${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID", "$SLURM_ARRAY_TASK_ID"),
}

# These scripts hold no single quote and no newline.
DECODE = 'eval "`printf %b "$@"`"; '
PLAIN = DECODE + "enter || kill -IO $$; start"
# -hold_jid ends when a job does, however it ends. So each job records its status, and runs only if
# those before it recorded 0. The shell's remark on a killed child tells a signal from an exit code;
# bash makes none in POSIX mode.
RECORDING = DECODE + (
    'm="$HOME/$m"; rm -f "$m/$id.v1"; '
    'ok() { [ "`cat "$m/$1.v1"`" = 0 ] || kill -PWR $$; }; '
    'for a in $after; do if [ -s "$m/$a.tasks.v1" ]; '
    'then for t in `seq $(cat "$m/$a.tasks.v1")`; do ok $a.$t; done; else ok $a; fi; done; '
    "enter || kill -IO $$; "
    '[ "$BASH_VERSION" ] && set +o posix; s="$TMPDIR/.paddock"; n="USR1 USR2 XCPU TERM"; trap : $n; '
    'command exec 2>"$s"; (start); c=$?; trap - $n; [ -s "$s" -a $c -gt 128 ] && c=$((128-c)); '
    'mkdir -p "$m"; echo $c >"$m/$id.v1"; '
    '[ $id = $JOB_ID ] || echo $SGE_TASK_FIRST $SGE_TASK_LAST 1<>"$m/$JOB_ID.tasks.v1"; '
    f'[ $(($$%200)) = 0 ] && find "$m" -type f -mtime +{KEEP_DAYS} -delete; '
    "ulimit -c 0; case $c in -*) kill $c $$;; 99) kill -VTALRM $$;; 100) kill -PROF $$;; esac; exit $c"
)
# HTCondor enforces allowed_execute_duration only if the job began in a later second than its shadow, and a
# periodic_hold would also take a job that ended in time while its submit host was down. So the job's own host
# keeps the time, in a process that is no child of the job's. HTCondor ends that with the job.
ALARM = "( (sleep {} && kill -PWR $$ && sleep 10 && kill -KILL $$) </dev/null >/dev/null 2>&1 & )\n"
ALARM_SIGNAL = "SIGPWR"


@dataclass(frozen=True)
class Launch:
    """A command line, and the variables that it needs."""

    argv: list[str]
    environment: dict[str, str]


def encode(script: str) -> list[str]:
    """Short words of harmless ASCII that `printf %b` joins into the script again."""
    data = os.fsencode(script)
    chunks = (data[start : start + CHUNK] for start in range(0, len(data), CHUNK))
    return [UNSAFE.sub(lambda found: b"\\0%03o" % found[0][0], chunk).decode() for chunk in chunks]


def _path(path: str) -> str:
    # Braces make shlex put single quotes around the whole.
    return shlex.quote(path).replace("{id}", "'\"$id\"'").replace("{index}", "'\"$PADDOCK_INDEX\"'")


def _start(job: Job, before: str) -> tuple[str, dict[str, str]]:
    """The function that becomes the command. Variables travel as variables, since `ps` shows arguments."""
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in job.environment.items())
    # Grid Engine ends a value at its first equals sign.
    chunks = (chunk.replace("=", "\\0075").replace(" ", "\\0040") for chunk in encode(exports))
    carried = {f"PADDOCK_ENV_{number}": chunk for number, chunk in enumerate(chunks)}
    if carried:
        words = " ".join(f'"${name}"' for name in carried)
        before += f'set -- "$(printf %b {words})"; unset {" ".join(carried)}; eval "$1"\n'
    return f"start() {{\n{before}exec {shlex.join(job.command)}\n}}\n", carried


def for_drmaa(job: Job, engine: str, index: int | None, bulk: bool, after: Sequence[str], cluster: str) -> Launch:
    """With `bulk`, the engine numbers the tasks. Otherwise `index` is this one's number, if it has any."""
    job_id, number = TASKS[engine] if bulk else (IDS[engine], index)
    stdout, stderr = job.logs
    redirections = f"3>{_path(stdout)} 4>{'&3' if stdout == stderr else _path(stderr)}"
    start, carried = _start(job, "exec >&3 2>&4 3>&- 4>&-\n")
    script = f"id={job_id}\n" + (f"export PADDOCK_INDEX={number}\n" if number else "")
    script += f"enter() {{\ncd {shlex.quote(job.directory)} && command exec {redirections}\n}}\n{start}"
    if engine == "gridengine":
        script += f"m={shlex.quote(f'{FOLDER}/{cluster}')} after={shlex.quote(' '.join(after))}"
    argv = ["/bin/sh", "-c", RECORDING if engine == "gridengine" else PLAIN, "paddock", *encode(script)]
    return Launch([*_scrubber(), *argv] if engine == "slurm" else argv, carried)


def _scrubber() -> list[str]:
    """slurm-drmaa always sends the caller's whole environment, so the job takes it off again."""
    kept = re.compile(r"HOME|USER|LOGNAME|SLURM_.*|.*'.*|")
    return ["/usr/bin/env", *(f"-u{name}" for name in os.environ if not kept.fullmatch(name)), f"PATH={PATH}"]


def for_htcondor(job: Job) -> Launch:
    """HTCondor takes care of the directory and the logs, which it copies back where no filesystem is shared."""
    before = 'export PATH HOME="${HOME:-$(getent passwd "$(id -u)" | cut -d: -f6)}"\n'
    start, carried = _start(job, before + (ALARM.format(job.seconds) if job.seconds else ""))
    return Launch(["/bin/sh", "-c", DECODE + "start", "paddock", *encode(start)], carried)


def read_signal(job_id: str, name: str) -> JobResult:
    """What it means that the script ended by this signal."""
    if name in REPORTS:
        return JobResult(job_id, cause=REPORTS[name])
    return JobResult(job_id, exit_code=STAND_INS[name]) if name in STAND_INS else JobResult(job_id, signal=name)
