import os

import pytest

from tests.lab.shell import BIN, CHECKOUT, run

SCENARIOS = sorted(path.parent.name for path in CHECKOUT.glob("extensions/molecule/*/molecule.yml"))


def test_every_role_has_a_scenario():
    assert sorted(role.name for role in (CHECKOUT / "roles").iterdir()) == SCENARIOS


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(f"molecule-{name}")) for name in SCENARIOS]
)
def test_scenario(name):
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "NO_COLOR": "1"}
    done = run(BIN / "molecule", "test", "-s", name, cwd=CHECKOUT, env=environment, check=False)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    assert "successful=8" in done.stdout + done.stderr
