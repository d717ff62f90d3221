"""The part of the DRMAA benchmark that runs on the submit host: python3 drmaa_on_host.py FUNCTION."""

import concurrent.futures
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


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
