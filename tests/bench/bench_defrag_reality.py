"""How far the simulator is off: the real condor_defrag and the real agent on one time-compressed workload."""

import random
import time

from ansible_collections.paddock.batch.plugins.module_utils.defrag.settings import Settings
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import credentials
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag import compare
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.agent import Agent
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.rivals import CondorDefrag
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.traces import Task
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.workloads import Workload

from tests.lab import pool

from .timing import Figure

WORKERS, CORES, LARGE, END, INTERVAL = ("ep1", "ep2"), 8, 4, 200, 2
RIVAL = f"""\
DAEMON_LIST = $(DAEMON_LIST) DEFRAG
DEFRAG_INTERVAL = {INTERVAL}
DEFRAG_DRAINING_MACHINES_PER_HOUR = {3600 / INTERVAL}
DEFRAG_MAX_CONCURRENT_DRAINING = 1
DEFRAG_WHOLE_MACHINE_EXPR = Cpus >= {LARGE}
DEFRAG_RANK = NumDynamicSlots
"""
# Each startd has a key of its own, and condor_defrag needs more of it than the agent does.
TOKENS = """
import os, paddock
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import bindings, credentials
keys = {ad["PaddockKey"] for ad in bindings.query("Startd", ["PaddockKey"])}
os.umask(0o077)
with open("/etc/condor/tokens.d/defrag", "w") as file:
    file.writelines(credentials.agent_token(key, ["ADMINISTRATOR"]) + "\\n" for key in keys)
"""


def workload():
    rng = random.Random(1)
    small = [Task(0, rng.randint(15, 90), 1, owner="alice") for _ in range(100)]
    large = [Task(at, 20, LARGE, owner="bob") for at in (15, 60, 105, 150)]
    return Workload(len(WORKERS), CORES, 1, END, [*small, *large])


def observe(cm, tasks, switch_on):
    """Run the jobs, and return the core-seconds that no job held and the mean wait of the large ones."""
    small = " ".join(str(task.runtime) for task in tasks if task.cpus == 1)
    head = "executable = /bin/sleep\ntransfer_executable = false\nshould_transfer_files = yes\nrequest_memory = 16\n"
    text = f"{head}arguments = $(seconds)\nqueue seconds in ({small})\n"
    cluster = cm.sh("condor_submit -terse -", input=text, user="alice").partition(".")[0]
    cm.wait("condor_q -allusers -run -af ClusterId | grep -q .")
    begin, clock = int(cm.sh("date +%s")), time.monotonic()
    cm.sh(switch_on)
    for task in tasks[len(small.split()) :]:
        time.sleep(max(clock + task.submit - time.monotonic(), 0))
        text = f"{head}arguments = {task.runtime}\nrequest_cpus = {task.cpus}\nqueue\n"
        cm.sh("condor_submit -terse -", input=text, user="bob")
    time.sleep(max(clock + END - time.monotonic(), 0))
    pool.clear(cm)
    fields = "RequestCpus QDate 'JobCurrentStartDate ?: time()' EnteredCurrentStatus"
    rows = cm.sh(f"condor_history -constraint 'ClusterId >= {cluster}' -af {fields}").splitlines()
    jobs = [
        (cpus, *(min(max(at - begin, 0), END) for at in times))
        for cpus, *times in (map(int, row.split()) for row in rows)
    ]
    waits = [start - queued for cpus, queued, start, _ in jobs if cpus > 1]
    return len(WORKERS) * CORES * END - sum(cpus * max(end - start, 0) for cpus, _, start, end in jobs), sum(
        waits
    ) / len(waits)


def figures(name, real, model):
    predicted = model["waste_core_hours"] * 3600, model["large_wait_mean_s"]
    for what, found, simulated in zip(("waste, core-seconds", "mean large wait, s"), real, predicted):
        yield Figure(f"{name}: {what}", f"real {found:.0f}; simulated {simulated:.0f}; {simulated / found - 1:+.0%}")


def measure(lab):
    cm, work = pool.start(lab, WORKERS, roles=("htcondor",)), workload()
    # The model offers every room to large jobs first.
    cm.sh("condor_userprio -setfactor bob@lab 1; condor_userprio -setfactor alice@lab 1000000")
    lab.play([{"role": "paddock.batch.defrag"}], "all", {"defrag_interval": f"{INTERVAL}s"})
    real = observe(cm, work.arrivals, "true")
    yield from figures("paddock", real, compare.simulate(work, Agent(Settings(interval=INTERVAL))))
    cm.python(TOKENS)
    lab.play([{"role": "paddock.batch.defrag"}], "all", {"defrag_state": "absent"})
    yield from rival(lab, work)


def rival(lab, work):
    cm = lab["cm"]
    for name in WORKERS:
        lab[name].write("/etc/condor/config.d/95-defrag.conf", f"STARTD.ALLOW_ADMINISTRATOR = {credentials.AGENT}\n")
        lab[name].sh("systemctl reload condor")
    cm.write("/etc/condor/config.d/95-defrag.conf", RIVAL)
    real = observe(cm, work.arrivals, "condor_reconfig")
    model = CondorDefrag(3600 / INTERVAL, 1, LARGE, rank="most-jobs", interval=INTERVAL)
    yield from figures("condor_defrag", real, compare.simulate(work, model))
