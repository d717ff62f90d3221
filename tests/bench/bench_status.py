"""paddock status and the audit's report, on a usual input and on ten times that."""

from functools import partial

from ansible_collections.paddock.batch.plugins.plugin_utils.audit import writing

from tests import fleet
from tests.lab import pool

from .bench_calls import SIZES, groups
from .timing import Figure, medians


def beside_python(work, host, command):
    times = medians(7, action=lambda: host.sh(command), floor=lambda: host.sh("python3 -c pass"))
    return Figure(work, f"{times['action']:.3g} s; `python3 -c pass` {times['floor']:.3g} s")


def measure(lab):
    pool.start(lab, roles=("cgroups", "htcondor", "oomwatch"))
    for count in SIZES:
        lab["ep1"].role("cgroups", {"cgroups_groups": groups(count, False)})
        yield beside_python(f"`paddock status` over SSH, {count} groups", lab["ep1"], "paddock status")
    for count in (100, 1000):
        seconds = medians(3, write=partial(writing.write, fleet.build(count), str(lab.folder)))["write"]
        size = (lab.folder / "audit.html").stat().st_size
        yield Figure(f"The audit's report, {count} hosts", f"{seconds:.3g} s; a page of {size / 1e6:.2g} MB")
