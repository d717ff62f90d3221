"""The runner's cost for each task, beside other ways to the same end."""

from pathlib import Path

from tests.bench import timing
from tests.integration.cpuset_helpers import install_cgroupspy
from tests.lab.host import Spec

CROWD = "for top in memory cpu; do cd /sys/fs/cgroup/$top/batch/_tasks; seq 5000 | xargs mkdir; done"


def measure(lab):
    host = lab.up(ep=Spec(image="condor"))["ep"]
    host.role("cgroups", {"cgroups_groups": {"batch/tasks": {"owner": "alice"}}})
    install_cgroupspy(host)
    for name in ("run_contenders.py", "timing.py"):
        host.write(f"/tmp/spy/{name}", Path(__file__).with_name(name).read_text())

    def race(rounds, *names, user="root"):
        return host.json(f"python3 /tmp/spy/run_contenders.py {rounds} {' '.join(names)}", user=user)

    alone = race(31, "ours", "bare", "bare_two")
    yield timing.at_most("A task from Python, as root", alone["ours"], "bare system calls", alone["bare"], 2.5)
    two = f"{alone['bare_two']:.3g} s; Paddock takes {alone['ours'] / alone['bare_two']:.2f}x"
    yield timing.Figure("Bare system calls for the memory and cpu hierarchies alone", two)
    yield timing.Figure("A task from Python, as the owner", f"{race(15, 'ours', user='alice')['ours']:.3g} s")
    others = race(7, "ours", "scope", "spy")
    yield timing.times_faster("A task from Python", others["ours"], "systemd-run --scope", others["scope"], 2)
    yield timing.times_faster("A task from Python", others["ours"], "cgroupspy with cgexec", others["spy"], 10)
    starts = race(7, "command", "python")
    yield timing.at_most("The command `paddock run`", starts["command"], "a Python start", starts["python"], 1.5)
    host.sh(CROWD)
    crowded = race(31, "ours", "bare")
    slower = {name: crowded[name] / alone[name] for name in crowded}
    measured = (
        f"{crowded['ours']:.3g} s; {slower['ours']:.2f}x its time alone (bare system calls: {slower['bare']:.2f}x)"
    )
    yield timing.Figure("A task beside 5,000 other groups", measured, "no slower, within 10%", slower["ours"] <= 1.1)
