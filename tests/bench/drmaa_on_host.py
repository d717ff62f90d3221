"""The part of the DRMAA benchmark that runs on the submit host: python3 drmaa_on_host.py FUNCTION [ARGUMENT ...]"""

import concurrent.futures
import contextlib
import json
import resource
import subprocess
import sys
import time

import paddock

JOBS = 500


def run_job_loop():
    import drmaa

    with drmaa.Session() as session:
        template = session.createJobTemplate()
        template.remoteCommand = "/bin/true"
        template.jobSubmissionState = drmaa.JobSubmissionState.HOLD_STATE
        start = time.perf_counter()
        for _ in range(JOBS):
            session.runJob(template)
        return JOBS / (time.perf_counter() - start)


def qsub_loop():
    start = time.perf_counter()
    subprocess.run("for i in $(seq 20); do qsub -h -b y /bin/true; done", shell=True, check=True, capture_output=True)
    return 20 / (time.perf_counter() - start)


def _fill(jobs, count):
    futures = [jobs.submit(["/bin/true", number], hold=True) for number in range(count)]
    futures[-1].job_id()
    return futures


def executor_loop():
    with paddock.Executor() as jobs:
        start = time.perf_counter()
        futures = _fill(jobs, JOBS)
        seconds = time.perf_counter() - start
        assert len({future.job_id() for future in futures}) == JOBS
        jobs.detach()
    return JOBS / seconds


def in_flight():
    with paddock.Executor() as jobs:
        futures = _fill(jobs, 10_000)
        time.sleep(2)
        start = time.process_time()
        time.sleep(3)
        idle = (time.process_time() - start) / 3
        assert not any(future.done() for future in futures)
        jobs.detach()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, idle


def delays():
    returned = {}
    with paddock.Executor() as jobs:
        wrappers = sys.modules["drmaa.wrappers"]
        library_wait = wrappers.drmaa_wait

        def timed_wait(wanted, job_id, *rest):
            library_wait(wanted, job_id, *rest)
            returned[job_id.value.decode()] = time.perf_counter()

        wrappers.drmaa_wait = timed_wait
        futures = [jobs.submit(["/bin/true"], stdout="/dev/null", join_logs=True) for _ in range(50)]
        done = concurrent.futures.as_completed(futures)
        return [-returned[future.result().id] + time.perf_counter() for future in done]


def scaling(engine, scale):
    """The seconds of each piece of work, on `scale` times the usual input. All the jobs are held."""
    seconds, tasks, count = {}, 100 * int(scale), 50 * int(scale)
    variables = {f"VARIABLE_{number}": "/opt/site software/bin:" * 3 for number in range(count)}

    @contextlib.contextmanager
    def timed(work):
        start = time.perf_counter()
        yield
        seconds[work] = time.perf_counter() - start

    def command(work, *options):
        with timed(f"`paddock submit`: {work}"):
            argv = ["paddock", "submit", "--engine", engine, "--hold", *options, "true"]
            return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.split()

    job_ids = command("an array of 100", "--array", str(tasks))
    command("50 variables", *(f"--env={name}={value}" for name, value in variables.items()))
    command("after 100 tasks", "--after", ",".join(job_ids))
    with paddock.Executor(engine) as jobs:
        with timed("Executor: an array of 100"):
            array = jobs.submit_array(["true"], tasks, hold=True)
            array[-1].job_id()
        with timed("Executor: 50 variables"):
            jobs.submit(["true"], environment=variables, hold=True).job_id()
        with timed("Executor: an array of 100 after another"):
            jobs.submit_array(["true"], tasks, after=array)[-1].job_id()
        with timed("Executor: the states of 100 tasks"):
            assert {task.state() for task in array} == {"held"}
        with timed("Executor: cancelling 200 tasks"):
            jobs.shutdown(cancel_futures=True)
    return seconds


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
