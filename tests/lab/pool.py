"""An HTCondor pool in a lab, and jobs in it."""

import json
import shlex

from .host import Spec
from .shell import wait_for

MANAGER = ("htcondor_manager", "htcondor_submit")
WORKER = ("htcondor_execute",)
# Jobs run as their owners, and a worker offers more CPUs than a small machine has.
VARIABLES = {"htcondor_uid_domain": "lab", "htcondor_knobs": {"NUM_CPUS": 8}}
# Makes any host, such as the virtual machine, a pool of its own.
ALONE = {**VARIABLES, "htcondor_roles": ["manager", "submit", "execute"], "htcondor_managers": ["localhost"]}
# On cgroup v1, HTCondor 23 moves a job into its group a moment after it starts. A script can begin with this.
SETTLE = "until grep -qE '^[0-9]+:(memory)?:.*slot' /proc/$$/cgroup; do sleep 0.1; done"
STATES = {1: "idle", 2: "running", 3: "removed", 4: "completed", 5: "held", 6: "running", 7: "suspended"}


def start(lab, workers=("ep1",), variables=None, roles=("cgroups", "htcondor"), image="condor"):
    """Start `cm` and the workers, apply the roles and wait for the slots. With no workers, `cm` also runs jobs.

    `variables` go into the inventory, so that later plays see them too. Return `cm`.
    """
    variables = {**VARIABLES, **(variables or {})}
    hosts = {"cm": MANAGER if workers else MANAGER + WORKER, **dict.fromkeys(workers, WORKER)}
    lab.up(**{name: Spec(groups, image, variables=variables) for name, groups in hosts.items()})
    executes = "'htcondor_execute' in group_names"
    steps = [{"role": f"paddock.batch.{role}", "when": role == "htcondor" or executes} for role in roles]
    lab.play(steps, ",".join(hosts))
    wait_for_workers(lab["cm"], workers or ["cm"])
    return lab["cm"]


def wait_for_workers(host, workers):
    def joined():
        return set(workers) <= set(host.run("condor_status -af Machine").stdout.split())

    wait_for(joined, f"{', '.join(workers)} to join the pool", 240)


def submit(host, script="sleep 3600", user="alice", count=1, **commands):
    """Queue a shell script and return the first job's id. `commands` are submit commands: request_cpus=2.

    The job's output comes back as ~/jobs/ID.out.
    """
    path = host.sh(
        "mkdir -p jobs; f=$(mktemp jobs/XXXXXX.sh); cat > $f; echo $f", input=f"#!/bin/sh\n{script}\n", user=user
    )
    lines = {
        "executable": path,
        "output": "jobs/$(Cluster).$(Process).out",
        "error": "jobs/$(Cluster).$(Process).err",
        "should_transfer_files": "yes",
        "request_memory": 128,
        "request_disk": 1024,
        **commands,
    }
    text = "".join(f"{key} = {value}\n" for key, value in lines.items()) + f"queue {count}\n"
    return host.sh("condor_submit -terse -", input=text, user=user).split()[0]


def ad(host, job):
    """The job's attributes, from the queue or the history. Empty in the moment between them."""
    for tool in ("condor_q", "condor_history -limit 1"):
        if text := host.sh(f"{tool} -json {shlex.quote(job)}").strip("[] \n"):
            return json.loads(text)
    return {}


def wait(host, job, state, timeout=240):
    """Return the job's ad once it is idle, running, completed, held or removed. Running means that it has begun."""

    def probe():
        found = ad(host, job)
        begun = state != "running" or found.get("JobCurrentStartExecutingDate", 0) >= found.get(
            "JobCurrentStartDate", 1
        )
        return STATES.get(found.get("JobStatus")) == state and begun and found

    return wait_for(probe, f"job {job} to be {state}", timeout, pause=0.5)


def output(host, job, user="alice"):
    """Wait for the job to complete, and return what it printed."""
    wait(host, job, "completed")
    return host.sh(f"cat jobs/{job}.out", user=user)


def clear(host):
    """Remove every job, and wait until the queue is empty."""
    host.run("condor_rm -all")
    host.wait('test -z "$(condor_q -allusers -af ClusterId)"')
