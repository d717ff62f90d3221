"""Jobs that end when a test says so, and the agent's view of them."""

from . import pool
from .shell import wait_for

GATES = "/srv/defrag-gates"
LEASED = "PaddockDefragUntil > time()"
PREEMPTABLE = {"+isPreemptable": True}
# No negotiator grants this many units of a limit, and no snapshot shows that.
BLOCKED = {"concurrency_limits": "licence:3000000"}
ADVERTISE = 'condor_update_machine_ad -name "$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))"'


def submit(cm, count=1, prologue="", **commands):
    script = f'{prologue}\nuntil [ -e "{GATES}/$1" ]; do sleep 1; done'
    return pool.submit(cm, script, count=count, arguments="$(Cluster).$(Process)", **commands)


def running(cm, constraint="true"):
    """A schedd also shows a job as running while it offers it to a claim that will refuse it."""
    begun = "JobStatus == 2 && JobCurrentStartExecutingDate >= JobCurrentStartDate"
    listed = cm.sh(f"condor_q -allusers -constraint '{begun} && ({constraint})' -af:j JobStatus | sort -V")
    return listed.split()[::2]


def wait_running(cm, count, constraint="true", without=()):
    """Wait until exactly this many such jobs run, and none of `without`. Return them."""

    def probe():
        found = running(cm, constraint)
        return len(found) == count and not set(found) & set(without) and [found]

    return wait_for(probe, f"{count} jobs with {constraint} to run", 240, pause=0.5)[0]


def finish(worker, jobs):
    worker.sh(f"mkdir -p {GATES}; cd {GATES}; touch {' '.join(jobs)}")


def slot_is(constraint):
    """A command that succeeds if a partitionable slot satisfies the constraint."""
    return f"condor_status -constraint 'PartitionableSlot && ({constraint})' -af Name | grep -q ."


def empty_until(cm, worker, keep, reached, constraint="true"):
    """While the node is marked, end all but its `keep` oldest such jobs, until the command `reached` succeeds.

    If the agent stalls, its lease lapses and small jobs take the room. Those are ended under the next mark.
    """

    def probe():
        if not cm.run(reached).returncode:
            return True
        if not cm.run(slot_is(LEASED)).returncode and (surplus := running(cm, constraint)[keep:]):
            finish(worker, surplus)
        return False

    wait_for(probe, f"`{reached}` with {keep} jobs left", 240, pause=0.5)


def evictions(cm, constraint="true"):
    """The jobs, in the queue or gone, that were ever put off a node."""
    which = f"-constraint '({constraint}) && NumJobStarts > (JobStatus == 1 ? 0 : 1)'"
    return cm.sh(f"condor_q -allusers {which} -af GlobalJobId; condor_history {which} -af GlobalJobId").split()
