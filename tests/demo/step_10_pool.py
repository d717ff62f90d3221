"""A real job in the pool, with its cgroup and its limits."""

from tests.lab import pool
from tests.lab.host import Spec
from tests.lab.shell import say

HOSTS = {"cm": Spec(pool.MANAGER), "ep1": Spec(pool.WORKER), "ep2": Spec(pool.WORKER)}
REPORT = r"""
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    top=/sys/fs/cgroup file=memory.max group=$(sed -n 's/^0:://p' /proc/$$/cgroup)
else
    top=/sys/fs/cgroup/memory file=memory.limit_in_bytes group=$(sed -n 's/^[0-9]*:memory://p' /proc/$$/cgroup)
fi
echo "Ran as $(id -un) on $(uname -n), on CPUs $(sed -n 's/^Cpus_allowed_list:\t//p' /proc/$$/status)"
echo "cgroup: $group"
echo "Memory limits, from the job's group upwards:"
while [ -n "$group" ]; do
    limit=$(cat "$top$group/$file")
    if [ "$limit" = max ] || [ ${#limit} -gt 18 ]; then limit=none; else limit="$((limit / 1048576)) MiB"; fi
    printf '  %10s  %s\n' "$limit" "$group"
    group=${group%/*}
done
"""


def show(lab):
    cm = lab["cm"]
    say("The pool")
    pool.wait_for_workers(cm, ["ep1", "ep2"])
    print(cm.sh("condor_status -af:h Name State TotalSlotCpus TotalSlotMemory Rack"))
    say("Running a job as alice, with request_memory = 256")
    print(pool.output(cm, pool.submit(cm, pool.SETTLE + REPORT, request_memory=256)))
