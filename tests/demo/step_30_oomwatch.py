"""A job that outgrows its request is stopped, held and explained."""

from tests.lab import pool
from tests.lab.shell import say
from tests.oom import watch


def show(lab):
    manager, worker = lab["cm"], lab["ep1"]
    watch.install_hog(worker)
    say("Running a job that requests 128 MB and grows to 200")
    job = watch.submit_hog(manager, "200", requirements='Machine == "ep1"')
    print(f"Job {job} is held: {pool.wait(manager, job, 'held')['HoldReason']}")
    watch.wait_for_records(worker, job=job)
    say("paddock oom list --explain")
    print(worker.sh("paddock oom list --explain"))
    manager.sh(f"condor_rm {job}")
