"""make matrix: the tests again, on other versions of HTCondor, Python and ansible-core."""

import os
import subprocess
import sys

from tests.lab.shell import CHECKOUT, run, say

IN_CONTAINERS = ("-m", "not vm")
POOL = ("tests/integration", "-k", "htcondor or oom or defrag or maintain or adoption", *IN_CONTAINERS)
# Debian 11 has no HTCondor.
HOST_CODE = (
    *(f"tests/integration/test_{name}.py" for name in ("cgroup_v1", "imports", "oomwatch")),
    "tests/integration/test_cpuset_v1.py::test_alone_and_without_systemd",
)
COLLECTION = ("tests/project/test_molecule.py", "tests/integration/test_cgroup_v1.py", "tests/integration/test_site.py")

# Each case: the lab's Debian suite, the controller's ansible-core (None is that of .venv), and the tests.
CASES = {
    "htcondor-25": ("sid", None, POOL),
    "python-3.9": ("bullseye", None, HOST_CODE),
    "ansible-2.16": ("trixie", "ansible-core==2.16.*", COLLECTION),
    "ansible-newest": ("trixie", "ansible-core", COLLECTION),
}


def environment(case, core):
    """The newest ansible-core needs a newer Python than some machines have by default: name it in NEWEST_PYTHON."""
    if not core:
        return sys.executable
    python = os.environ.get("NEWEST_PYTHON", "python3.13") if core == "ansible-core" else sys.executable
    folder = CHECKOUT / "build" / case
    run(python, "-m", "venv", folder)
    tools = ("molecule", "pytest", "pytest-xdist", "hypothesis", "cgroupspy", "mitogen", "cryptography==46.*")
    run(folder / "bin/pip", "install", "--upgrade", core, *tools, "--editable", CHECKOUT)
    return folder / "bin/python"


def passes(case):
    suite, core, tests = CASES[case]
    say(f"Matrix: {case}")
    pytest = [environment(case, core), "-m", "pytest", "--quiet", "--numprocesses=3", "--dist=loadgroup", *tests]
    return subprocess.run(pytest, env={**os.environ, "PADDOCK_LAB_SUITE": suite}, check=False).returncode == 0


if __name__ == "__main__":
    verdicts = {case: passes(case) for case in sys.argv[1:] or CASES}
    for case, passed in verdicts.items():
        print(f"{case}: {'passed' if passed else 'FAILED'}")
    raise SystemExit(not all(verdicts.values()))
