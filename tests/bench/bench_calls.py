"""Roles, modules and commands beside a ping, on a usual input and, if they have a size, on ten times that."""

import random

from tests.bench import timing
from tests.lab import grid, pool

SIZES = (20, 200)
NUMBERS = random.Random(8).sample(range(100, 9000), 1000)


def table(count, edit, name, value):
    """`count` entries. With `edit`, the first has another value."""
    return {name.format(n): value(NUMBERS[n] + (edit and n == 0)) for n in range(count)}


def groups(count, edit):
    return table(count, edit, f"team{count}/g{{}}", lambda x: {"memory_max": f"{x}M", "cpu_weight": x})


def attributes(count, edit, prefix="Site"):
    return table(count, edit, prefix + "{}", int)


# Each case: the host, the role or module, and its input for (count, edit). Those of one size ignore the count.
ROLES = {
    "cgroups": ("ep1", lambda n, e: {"cgroups_groups": groups(n, e)}),
    "htcondor": ("ep1", lambda n, e: {"htcondor_attributes": attributes(n, e)}),
    "oomwatch": (
        "ep1",
        lambda n, e: {"oomwatch_policies": table(n, e, "batch/g{}", lambda x: {"soft": 0.9, "grace": f"{x}s"})},
    ),
    "defrag": (
        "cm",
        lambda n, e: {"defrag_constraint": " && ".join(f"Rack =!= {x}" for x in table(n, e, "{}", int).values())},
    ),
    "drmaa": (
        "submit",
        lambda n, e: {
            "drmaa_master": "ge",
            "drmaa_users": ["alice"],
            "drmaa_categories": table(n, e, "c{}", lambda x: {"memory": f"{x}M"}),
        },
    ),
}
MODULES = {
    "cgroup": ("ep1", lambda n, e: {"groups": {f"adhoc/{path}": each for path, each in groups(n, e).items()}}),
    "htcondor_config": ("ep1", lambda n, e: {"name": "60-bench", "attributes": attributes(n, e, "More")}),
    "htcondor_startd": ("ep1", lambda n, e: {"attributes": attributes(n, e, "Live")}),
}
ONE_SIZE = {
    "cpuset": ("ep1", lambda n, e: {"name": "bench", "cpus": int(e)}),
    "htcondor_token": ("cm", lambda n, e: {"name": "bench", "identity": "alice", "lifetime": f"{1 + e}d"}),
}
RESERVED = [{"cpusets_reservations": {"first": {"cpus": cpu}}} for cpu in (1, 0)]
READERS = {
    "cgroup_info": ("ep1", {}),
    "htcondor_info": ("ep1", {}),
    "drmaa_info": ("submit", {}),
    "drmaa_submit_host": ("ge", {"name": "submit"}),
    "drmaa_job": ("submit", {"user": "alice"}),
}
COMMANDS = {
    "ep1": ("status", "cpuset show", "oom list", "oom top", "run -- true"),
    "cm": ("defrag plan",),
}


def seconds(action, rounds=1):
    return timing.medians(rounds, action=action)["action"]


def converges(lab, work, host, count, keywords):
    """`keywords` gives a play's keywords, without and with the one change."""
    first, edited = (timing.play(lab, f"edit-{edit}", host, **keywords(edit)) for edit in (False, True))
    times = f"first {seconds(first):.2f} s; one change {seconds(edited):.2f} s"
    rest = timing.medians(3, none=edited, ping=timing.ping(lab, host))
    size = f", {count} entries" if count else ""
    return timing.Figure(f"{work}{size}", f"{times}; none {rest['none']:.2f} s; ping {rest['ping']:.2f} s")


def beside(work, action, baseline, floor):
    times = timing.medians(3, action=action, floor=floor)
    return timing.Figure(work, f"{times['action']:.3g} s; {baseline} {times['floor']:.3g} s")


def measure(lab):
    pool.start(lab)
    grid.up(lab)
    for name, (host, given) in ROLES.items():
        for count in SIZES:
            yield converges(
                lab,
                f"role `{name}`",
                host,
                count,
                lambda edit: {"roles": [f"paddock.batch.{name}"], "vars": given(count, edit)},
            )
    for cases, sizes in ((MODULES, SIZES), (ONE_SIZE, (0,))):
        for name, (host, given) in cases.items():
            for count in sizes:
                yield converges(
                    lab,
                    f"`{name}`",
                    host,
                    count,
                    lambda edit: {"tasks": [{f"paddock.batch.{name}": given(count, edit)}]},
                )
    lab["ep1"].module("cpuset", {"name": "bench", "state": "absent"})
    # Two cores leave room for one reservation.
    yield converges(
        lab,
        "role `cpusets`",
        "ep1",
        0,
        lambda edit: {"roles": ["paddock.batch.cpusets"], "vars": RESERVED[edit]},
    )
    for name, (host, given) in READERS.items():
        play = timing.play(lab, "read", host, tasks=[{f"paddock.batch.{name}": given}])
        yield beside(f"`{name}`", play, "ping", timing.ping(lab, host))
    yield beside(
        "`maintain`, nothing owed", timing.playbook(lab, "paddock.batch.maintain"), "ping", timing.ping(lab, "ep1")
    )
    for host, commands in COMMANDS.items():
        for command in commands:
            yield beside(
                f"`paddock {command}` over SSH",
                lambda: lab[host].run(f"paddock {command}", check=True),
                "`python3 -c pass`",
                lambda: lab[host].sh("python3 -c pass"),
            )
