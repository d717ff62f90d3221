"""A job's description as one engine's native specification."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .. import values
from ..errors import PaddockError
from .job import Job, label, parse

DRMAA_ENGINES = ("gridengine", "torque", "pbs", "slurm")
ENGINES = (*DRMAA_ENGINES, "htcondor")
ALIASES = {"sge": "gridengine", "ge": "gridengine", "openpbs": "pbs", "pbspro": "pbs", "condor": "htcondor"}
# DRMAA has attributes for the other fields, and the tool that owns the template sets them.
SPECIFIED = ("cores", "memory", "walltime", "gpus", "queue", "parallel_environment", "name", "hold", "after")


def engine_name(value: object, name: str = "engine", choices: Sequence[str] = ENGINES) -> str:
    text = values.word(value, name).replace(" ", "").replace("_", "").replace("-", "")
    return values.choice(ALIASES.get(text, text), name, choices)


@dataclass(frozen=True)
class Dialect:
    """An engine, with the two names that each Grid Engine site chooses for itself."""

    engine: str
    parallel_environment: str = "smp"
    gpu_resource: str | None = None

    @classmethod
    def parse(cls, engine: object, parallel_environment: object = None, gpu_resource: object = None) -> Dialect:
        resource = str(gpu_resource or "").strip()
        if resource:
            label(resource.removesuffix("/slot"), "gpu_resource")
        parallel = "smp" if values.is_empty(parallel_environment) else parallel_environment
        return cls(engine_name(engine), label(parallel, "parallel_environment"), resource or None)

    @classmethod
    def of_site(cls, engine: str, record: Mapping[str, object]) -> Dialect:
        return cls.parse(engine, record.get("parallel_environment"), record.get("gpu_resource"))


def check(job: Job, dialect: Dialect) -> None:
    """Refuse what the engine cannot express."""
    missing = {"gridengine": (), "htcondor": ("parallel_environment", "queue", "category")}
    for key in missing.get(dialect.engine, ("parallel_environment",)):
        if value := getattr(job, key):
            raise values.invalid(key, value, f"has no meaning on {dialect.engine}. Leave it out.")
    if dialect.engine == "gridengine" and job.gpus:
        if not dialect.gpu_resource:
            raise values.invalid("gpus", job.gpus, "needs the name of your site's consumable. Set gpu_resource.")
        if dialect.gpu_resource.endswith("/slot") and job.gpus % job.cores:
            raise values.invalid("gpus", job.gpus, f"is counted per slot here. Use a multiple of {job.cores} cores.")


def _clock(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _gridengine(job: Job, dialect: Dialect, after: Sequence[str]) -> list[object]:
    gpu, per_slot, _ = (dialect.gpu_resource or "").partition("/slot")
    parallel = job.cores > 1 or job.parallel_environment
    return [
        # -q adds to the queues that sge_request names, so -l q narrows them to this one.
        job.queue and f"-q {job.queue} -l q={job.queue.partition('@')[0] or '*'}",
        parallel and f"-pe {job.parallel_environment or dialect.parallel_environment} {job.cores}",
        # Grid Engine multiplies h_vmem by the slots.
        job.mebibytes and f"-l h_vmem={-(-job.mebibytes // job.cores)}M",
        job.seconds and f"-l h_rt={_clock(job.seconds)}",
        job.gpus and f"-l {gpu}={job.gpus // job.cores if per_slot else job.gpus}",
        after and f"-hold_jid {','.join(dict.fromkeys(each.partition('.')[0] for each in after))}",
    ]


def _pbs(job: Job, dialect: Dialect, after: Sequence[str]) -> list[object]:
    memory = f"mem={job.mebibytes}mb" if job.mebibytes else ""
    if dialect.engine == "torque":
        chunk, apart = [f"nodes=1:ppn={job.cores}", f"gpus={job.gpus}" if job.gpus else ""], memory
    else:
        chunk, apart = [f"select=1:ncpus={job.cores}", f"ngpus={job.gpus}" if job.gpus else "", memory], ""
    return [
        job.queue and f"-q {job.queue}",
        f"-l {':'.join(filter(None, chunk))}",
        apart and f"-l {apart}",
        job.seconds and f"-l walltime={_clock(job.seconds)}",
        after and f"-W depend=afterok:{':'.join(after)}",
    ]


def _slurm(job: Job, dialect: Dialect, after: Sequence[str]) -> list[object]:
    return [
        job.queue and f"--partition={job.queue}",
        f"--nodes=1 --ntasks=1 --cpus-per-task={job.cores}",
        job.mebibytes and f"--mem={job.mebibytes}",
        # slurm-drmaa drops seconds, and takes 0 minutes for no limit.
        job.seconds and f"--time={_clock(-(-job.seconds // 60) * 60)}",
        # It hands this to the controller as it is, without the prefix that sbatch adds.
        job.gpus and f"--gres=gres:gpu:{job.gpus}",
        after and f"--dependency=afterok:{':'.join(after)}",
    ]


def specification(job: Job, dialect: Dialect, after: Sequence[str] = ()) -> str:
    """The options for a job's resources, and for waiting on the jobs with these ids."""
    check(job, dialect)
    write = {"gridengine": _gridengine, "slurm": _slurm}.get(dialect.engine, _pbs)
    return " ".join(str(option) for option in write(job, dialect, after) if option)


def translate(description: object, dialect: Dialect, name: str = "job") -> str:
    """The specification for a tool that submits by itself, and so without Paddock's launcher."""
    engine = engine_name(dialect.engine, choices=DRMAA_ENGINES)
    given = values.options(description, name, SPECIFIED)
    job = parse(given, name, command="job")
    if job.after and engine == "gridengine":
        raise PaddockError(f"{name}.after: Grid Engine's -hold_jid also runs a job after a failure. Use the executor.")
    if job.hold and engine == "slurm":
        raise PaddockError(f"{name}.hold: slurm-drmaa has no option for a hold. Set the template's submission state.")
    options = [specification(job, dialect, job.after)]
    if "name" in given:
        options.append(f"{'-J' if engine == 'slurm' else '-N'} {job.name}")
    return " ".join(filter(None, [*options, "-h" if job.hold else ""]))
