"""What the benchmarks share."""

import json
import statistics
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One result, printed as a Markdown row. `met` is None where there is no target."""

    work: str
    measured: str
    target: str = ""
    met: "bool | None" = None

    def __str__(self):
        verdict = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {self.work} | {self.measured} | {self.target} | {verdict} |"


def medians(rounds=5, **actions):
    """The median seconds of each action. They take turns, so that noise hits them alike."""
    times = {name: [] for name in actions}
    for _ in range(rounds):
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(samples) for name, samples in times.items()}


def at_most(work, seconds, baseline, baseline_seconds, limit):
    ratio = seconds / baseline_seconds
    measured = f"{seconds:.3g} s; {baseline} {baseline_seconds:.3g} s; {ratio:.2f}x"
    return Figure(work, measured, f"at most {limit}x", ratio <= limit)


def times_faster(work, seconds, baseline, baseline_seconds, limit):
    ratio = baseline_seconds / seconds
    measured = f"{seconds:.3g} s; {baseline} {baseline_seconds:.3g} s; {ratio:.1f}x faster"
    return Figure(work, measured, f"at least {limit}x faster", ratio >= limit)


def playbook(lab, name, *argv, env=None):
    """An action that runs a playbook as a user would, without the callback that tests read."""
    return lambda: lab.plain("ansible-playbook", name, *argv, env=env)


def play(lab, name, hosts, env=None, **keywords):
    """The same for one play, given its `tasks`, `roles` and `vars`."""
    path = lab.folder / f"{name}.yml"
    path.write_text(json.dumps([{"hosts": hosts, "gather_facts": False, **keywords}]))
    return playbook(lab, path, env=env)


def ping(lab, hosts):
    """The floor: a playbook with one ping."""
    return play(lab, f"ping-{hosts}", hosts, tasks=[{"ansible.builtin.ping": {}}])
