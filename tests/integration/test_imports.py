"""Every file of the bundle loads on the host's Python, with nothing but the standard library."""

from tests.lab.host import Spec

LOAD = """
import importlib, pathlib, paddock
top = pathlib.Path("/opt/paddock/current")
names = [".".join(path.relative_to(top).with_suffix("").parts) for path in top.glob("ansible_collections/**/*.py")]
print(len([importlib.import_module(name) for name in names]))
print(*(getattr(paddock, name).__name__ for name in paddock.__all__))
"""


def test_the_whole_bundle_loads(lab):
    host = lab.up(ep=Spec())["ep"]
    host.role("cgroups")
    count, *exports = host.python(LOAD).split()
    assert int(count) > 100
    assert {"run", "Executor"} <= set(exports)
