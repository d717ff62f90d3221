"""Runs on a lab's manager: fills its collector with made-up nodes, or times the agent's cycles on them."""

import json
import random
import resource
import subprocess
import sys
import time

import htcondor2
import paddock  # noqa: F401
from ansible_collections.paddock.batch.plugins.module_utils.defrag import cycle, planner, runtimes, settings

JOBS, OWNERS = 50, 150


def advertise(count):
    rng, now = random.Random(1), int(time.time())
    names = ["Requirements", "Arch", "OpSys", "HasFileTransfer", "MyType", "MyAddress", "SlotID", "PaddockDefragPolicy"]
    real = 'PartitionableSlot && Machine == "cm"'
    (model,) = htcondor2.Collector().query(htcondor2.AdType.Startd, real, [*names, "PartitionableSlot"])
    ads = []
    for node in range(int(count)):
        jobs = []
        for job in range(JOBS):
            start, limit = now - int(rng.expovariate(1 / 30000)), rng.choice((0, 172800, 259200))
            run = f"submit.example.org#{node}.{job}#{start}@{start}"
            owner = f"user{rng.randrange(OWNERS)}@example.org"
            jobs.append(f"{8 if job < 2 else 1} 2048 0 {start} {int(rng.random() < 0.1)} {limit} 0 0 {owner} {run}")
        own = {"Name": f"slot1@n{node}", "Machine": f"n{node}", "Cpus": 0, "TotalSlotCpus": 64, "Memory": 90000}
        own.update(TotalSlotMemory=192400, TotalSlotDisk=rng.randrange(10**8, 10**9), PaddockDefragUpdateInterval=300)
        lines = [f"{key} = {json.dumps(value)}" for key, value in own.items()]
        ads.append(
            "\n".join([model.printOld().strip(), *lines, f"ChildPaddockDefragJob = {{{json.dumps(jobs)[1:-1]}}}"])
        )
    command = ["condor_advertise", "-tcp", "-multiple", "UPDATE_STARTD_AD"]
    subprocess.run(command, input="\n\n".join(ads), text=True, check=True, stdout=subprocess.DEVNULL)


def cycles():
    """The second cycle is the one that counts: the agent then also holds the first one's jobs."""
    queries, query = [], htcondor2.Collector.query
    htcondor2.Collector.query = lambda *args, **options: queries.append(1) or query(*args, **options)
    chosen = settings.Settings(observe_only=True)
    agent = cycle.Cycles(chosen)
    agent.act()
    queries.clear()
    start = time.process_time()
    snapshot = agent.act().snapshot
    whole, history = time.process_time() - start, runtimes.History()
    # The dearest case: every kind of job has a history, and no curve has been worked out yet.
    history.saw((job for node in snapshot.nodes for job in node.jobs), snapshot.now, 600)
    start = time.process_time()
    plan = planner.plan(snapshot, runtimes.Outlook(history), chosen)
    planning = time.process_time() - start
    found = {"planning": planning, "reading": whole - planning, "queries": len(queries), "marks": len(plan.orders)}
    found.update(nodes=len(snapshot.nodes), jobs=sum(len(node.jobs) for node in snapshot.nodes))
    print(json.dumps({**found, "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}))


{"advertise": advertise, "cycle": cycles}[sys.argv[1]](*sys.argv[2:])
