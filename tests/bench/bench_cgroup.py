"""The cgroup module with nothing to change, beside a ping and beside stock modules under Mitogen."""

import json
from pathlib import Path

import ansible_mitogen

from tests.bench import timing
from tests.lab.host import Spec

MITOGEN = {
    "ANSIBLE_STRATEGY_PLUGINS": str(Path(ansible_mitogen.__file__).parent / "plugins/strategy"),
    "ANSIBLE_STRATEGY": "mitogen_linear",
}
# A Python that notes its peak memory.
MEASURED = """#!/usr/bin/python3
import os, sys
pid = os.fork() or os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
pid, status, usage = os.wait4(pid, 0)
print(usage.ru_maxrss, file=open("/run/peaks", "a"))
sys.exit(os.waitstatus_to_exitcode(status))
"""
SET = '[ "$(cat {0})" = {1} ] || {{ echo {1} > {0}; echo changed; }}'


def declared(lab, count, *argv):
    """The role with its groups in a variables file, as a site has them."""
    groups = {f"batch/g{n}": {"memory_max": f"{100 + n}M", "pids_max": 1000 + n} for n in range(count)}
    variables = lab.folder / f"groups-{count}.yml"
    variables.write_text(
        "cgroups_groups:\n" + "".join(f"  {path}: {json.dumps(each)}\n" for path, each in groups.items())
    )
    play = lab.folder / f"role-{count}.yml"
    keywords = {"hosts": "ep", "gather_facts": False, "vars_files": [str(variables)]}
    play.write_text(json.dumps([{**keywords, "roles": ["paddock.batch.cgroups"]}]))
    return timing.playbook(lab, play, *argv)


def stock(lab, count):
    memory, pids = (f"/sys/fs/cgroup/{name}/stock/g{{{{ item }}}}" for name in ("memory", "pids"))
    loop = {"loop": list(range(count))}
    tasks = [{"ansible.builtin.file": {"path": path, "state": "directory"}, **loop} for path in (memory, pids)]
    for script in (SET.format(f"{memory}/memory.limit_in_bytes", 1 << 30), SET.format(f"{pids}/pids.max", 1000)):
        tasks.append({"ansible.builtin.shell": script, "register": "set", "changed_when": "set.stdout != ''", **loop})
    return timing.play(lab, "stock", "ep", env=MITOGEN, tasks=tasks)


def measure(lab):
    ep = lab.up(ep=Spec())["ep"]
    ping, small, large, rival = timing.ping(lab, "ep"), declared(lab, 200), declared(lab, 2000), stock(lab, 200)
    first = timing.medians(1, small=small, rival=rival)
    yield timing.Figure("200 groups, first run", f"{first['small']:.3g} s")
    times = timing.medians(9, ping=ping, small=small)
    yield timing.at_most("200 groups", times["small"], "ping", times["ping"], 1.5)
    rival_time = timing.medians(1, rival=rival)["rival"]
    yield timing.times_faster("200 groups", times["small"], "stock modules under Mitogen", rival_time, 10)
    yield timing.Figure("2,000 groups, first run", f"{timing.medians(1, large=large)['large']:.3g} s")
    loaded = timing.play(lab, "loaded", "ep", vars_files=["groups-2000.yml"], tasks=[{"ansible.builtin.ping": {}}])
    task = {"paddock.batch.cgroup": {"groups": "{{ cgroups_groups }}"}}
    module = timing.play(lab, "module", "ep", vars_files=["groups-2000.yml"], tasks=[task])
    times = timing.medians(5, ping=ping, large=large, loaded=loaded, module=module)
    yield timing.at_most("2,000 groups, by the module", times["module"], "ping", times["ping"], 3)
    yield timing.at_most("2,000 groups, by the role", times["large"], "ping", times["ping"], 3)
    yield timing.Figure("Of that, Ansible reading the variables' YAML", f"{times['loaded'] - times['ping']:.2f} s")
    ep.write("/root/python", MEASURED, mode="755")
    assert "changed=0" in declared(lab, 2000, "-e", "ansible_python_interpreter=/root/python")()
    peak = max(map(int, ep.sh("cat /run/peaks").split())) / 1024
    yield timing.Figure("2,000 groups, memory on the host", f"{peak:.0f} MB", "under 100 MB", peak < 100)
