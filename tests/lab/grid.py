"""The lab's Grid Engine: `ge` is the master and the execution host, and `submit` starts bare."""

import sys

from .host import Spec
from .lab import Lab
from .shell import private_name

HOSTS = {"ge": Spec(), "submit": Spec(("drmaa_submit",))}
QUEUES = ("all.q", "short.q")

# The master's package installs only on a running host whose name resolves, and comes with no queue.
SETUP = rf"""
export DEBIAN_FRONTEND=noninteractive
echo gridengine-common shared/gridenginemaster string ge | debconf-set-selections
echo gridengine-common shared/gridengineconfig boolean true | debconf-set-selections
apt-get update
apt-get install --yes --no-install-recommends gridengine-client gridengine-master gridengine-exec
timeout 120 sh -c 'until qconf -sh; do sleep 0.2; done'
cd "$(mktemp -d)"
qconf -ssconf | sed -E 's/^(flush_(submit|finish)_sec).*/\1 1/; s/^(schedule_interval).*/\1 0:0:5/
    s/^(job_load_adjustments).*/\1 NONE/; s/^(schedd_job_info).*/\1 false/' > scheduler
qconf -Msconf scheduler
qconf -sconf | sed -E '1d; s/^(load_report_time).*/\1 0:0:5/' > global
qconf -Mconf global
printf '%s\n' 'pe_name smp' 'slots 999' 'user_lists NONE' 'xuser_lists NONE' 'start_proc_args NONE' \
    'stop_proc_args NONE' 'allocation_rule $pe_slots' 'control_slaves FALSE' 'job_is_first_task TRUE' \
    'urgency_slots min' 'accounting_summary FALSE' 'qsort_args NONE' > smp
qconf -Ap smp
for queue in {" ".join(QUEUES)}; do
    qconf -sq | sed -E "s/^(qname).*/\1 $queue/; s/^(hostlist).*/\1 ge/; s/^(slots).*/\1 32/
        s/^(pe_list).*/\1 smp/; s/^(load_thresholds).*/\1 NONE/" > queue
    qconf -Aq queue
done
"""


def start_master(lab):
    """Make the running host `ge` a cluster of one, unless it is one."""
    master = lab["ge"]
    if master.run(f"qconf -sq {QUEUES[-1]}").returncode:
        master.sh(SETUP)
    wait_for_queues(master)
    return master


def wait_for_queues(master):
    """A queue takes jobs once its execution host has reported."""
    master.wait("qstat -f | grep -q @ge && ! qselect -qs u", timeout=240)


def up(lab, **more):
    lab.up(**{**HOSTS, **more})
    return start_master(lab)


if __name__ == "__main__":
    start_master(Lab(private_name(sys.argv[1])))
