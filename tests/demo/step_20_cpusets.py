"""A task that takes a core from the shared pool, and one that runs out of memory."""

from tests.lab.shell import LabError, say

ALLOWED = "grep Cpus_allowed_list /proc/self/status"


def show(lab):
    worker = lab["ep2"]
    say("Turning cpusets on for ep2")
    worker.module("cpuset")
    say("Running a task with an exclusive core, which shows the map and starts a task on the shared pool")
    script = f'paddock cpuset show; echo; echo "own:    $({ALLOWED})"; echo "shared: $(paddock run {ALLOWED})"'
    print(worker.sh(f"paddock run --cores 1 -- sh -c '{script}'"))
    say("Running a task that needs 200M with --memory 64M")
    done = worker.run("paddock run --memory 64M --report /dev/stdout -- dd if=/dev/zero of=/dev/null bs=200M count=1")
    print(done.stderr + done.stdout, end="")
    if done.returncode != 137:
        raise LabError("The task was not stopped at its limit.")
