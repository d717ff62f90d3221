"""A made-up fleet for the audit's page. To look at one: python -m tests.fleet HOSTS FOLDER"""

import random
import sys

from ansible_collections.paddock.batch.plugins.plugin_utils.audit import report, writing

G = 2**30
NOW = 1_800_000_000


def group(path, limit=None, used=0.5):
    held = int((limit or 100 * G) * used)
    sizes = {"memory_max": limit, "unreclaimable_bytes": held, "memory_bytes": held + G, "pending_memory_max": None}
    return {
        "path": path,
        "exists": True,
        "cpus": "2-127",
        "cpu_max": None,
        "cpu_seconds": 8.2e6,
        "pids": 412,
        "pids_max": None,
        **sizes,
    }


def status(**parts):
    """A healthy worker, but for `parts`."""
    nodes = {
        "0": [{"owner": "system", "cpus": "0,64"}, {"owner": "shared", "cpus": "1-31,65-95"}],
        "1": [{"owner": "shared", "cpus": "32-61,96-125"}, {"owner": "cache", "cpus": "62-63,126-127"}],
    }
    return {
        "format": 1,
        "time": NOW,
        "name": "ep",
        "bundle": "0123456789abcdef",
        "memory_bytes": 512 * G,
        "cgroup_mode": "v2",
        "daemons": ["master", "startd"],
        "daemons_down": [],
        "schedd": None,
        "absence": None,
        "submit": None,
        "errors": {},
        "ooms": [],
        "restarts": [],
        "groups": [group("batch", 460 * G), group("batch/condor"), group("batch/tasks", 16 * G)],
        "cpus": {"nodes": nodes, "problems": []},
        "startd": startd(),
        "agents": [agent("paddock-cpuset.service"), agent("paddock-oomwatch.service")],
        **parts,
    }


def startd(**parts):
    return {"cpus": 122, "busy_cpus": 116, "jobs": 53, "drains": [], "failing_checks": [], **parts}


def agent(unit, healthy=True):
    return {
        "unit": unit,
        "healthy": healthy,
        "state": "active (running)" if healthy else "failed (failed)",
        "restarts": 0,
    }


def changed(subject, before, after):
    return {"changed": True, "diff": [{"after_header": subject, "before": before, "after": after}]}


def _host(number, chance):
    if number % 97 == 5:
        cause = chance.choice(["Connection refused", "Connection timed out"])
        return report.host({"unreachable": True, "msg": f"ssh: connect to host ep{number} port 22: {cause}"}, {}, None)
    parts, results = {"groups": [*status()["groups"][:2], group("batch/tasks", 16 * G, chance.random() * 0.91)]}, {}
    if 200 <= number < 320 or number == 2:
        results["htcondor"] = changed(
            "/etc/condor/config.d/50-paddock.conf", f"CLAIM_WORKLIFE = {number % 2}", "CLAIM_WORKLIFE = 600"
        )
    if number % 61 == 2:
        results["cgroups"] = changed(f"cgroup batch/team{number % 9}", {"memory_max": "max"}, {"memory_max": 16 * G})
    if 600 <= number < 680:
        parts["restarts"] = [{"service": "condor.service", "reason": "NUM_CPUS"}]
    if number % 40 == 3:
        parts["startd"] = startd(drains=[{"kind": "offline", "reason": f"ticket {number}"}], failing_checks=["scratch"])
    if number % 333 == 4:
        parts["agents"] = [agent("paddock-oomwatch.service", healthy=False)]
    if number % 13 == 4:
        text = f"The kernel killed python3 (pid 4242) in slot1_7 (job {number}.0 of alice): it hit its own limit."
        parts["ooms"] = [{"time": NOW - chance.randrange(86400), "cause": "own", "text": text} for _ in range(5)]
    failed = {"msg": "batch/tasks: owner: there is no user airflow."} if number % 250 == 0 else None
    return report.host({"status": status(**parts)}, results, failed)


def build(size):
    chance = random.Random(size)
    return report.fleet({f"ep{number}.example.org": _host(number, chance) for number in range(1, size + 1)}, NOW)


if __name__ == "__main__":
    print(writing.write(build(int(sys.argv[1])), sys.argv[2])["html"])
