"""The inventory plugin on 10,000 nodes in a real collector."""

from tests.bench import timing
from tests.lab import collector
from tests.lab.host import Spec
from tests.lab.shell import BIN, run

NODES, LIMIT, ROUNDS = 10_000, 3, 5
LOAD = """
import sys
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
init_plugin_loader()
inventory = InventoryManager(DataLoader(), sys.argv[1])
print(len(inventory.groups["htcondor_execute"].hosts), len(inventory.groups["rack_r7"].hosts))
"""


def measure(lab):
    cm = lab.up(cm=Spec(image="condor"))["cm"]
    cm.role("htcondor", {"htcondor_roles": ["manager"], "htcondor_content": "DAEMON_LIST = MASTER COLLECTOR"})
    collector.advertise(cm, [collector.slot(f"wn{n}.example.org", Rack=f"r{n % 250}") for n in range(NODES)])

    def loader(name, cache):
        (lab.folder / name).mkdir()
        path = collector.source(cm, lab.folder / name, cache=cache)

        def load():
            assert run(BIN / "python", "-c", LOAD, path).stdout.split() == [str(NODES), "40"]

        return load

    def queries():
        return int(cm.sh("cat $(condor_config_val COLLECTOR_LOG)* | grep -c 'Query info:.*projection=.*Rack' || true"))

    live, cached = loader("live", False), loader("cached", True)
    cached()
    before = queries()
    seconds = timing.medians(ROUNDS, live=live, cached=cached)
    each = (queries() - before) / ROUNDS
    measured = f"{seconds['live']:.3g} s; queries: {each:g}"
    target = f"one query, under {LIMIT} s"
    yield timing.Figure("Inventory of 10,000 nodes", measured, target, seconds["live"] < LIMIT and each == 1)
    yield timing.Figure("The same from the cache", f"{seconds['cached']:.3g} s")
