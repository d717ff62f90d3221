"""Each way of installing gives a collection whose playbook runs from outside the checkout."""

import subprocess
import sys
import sysconfig

import pytest

from tests.lab.host import Spec
from tests.lab.shell import BIN, CHECKOUT, run


@pytest.fixture(scope="module")
def pool(lab):
    groups = ("htcondor_manager", "htcondor_submit", "htcondor_execute")
    return lab.up(solo=Spec(groups, image="condor"))


def environment(folder):
    """A virtual environment that borrows this one's packages, but not the link to the checkout."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    packages = sysconfig.get_path("purelib", vars={"base": folder})
    with open(f"{packages}/borrowed.pth", "w") as link:
        print(sysconfig.get_path("purelib"), file=link)
    return folder / "bin/python"


def pip_install(python, source):
    run(python, "-m", "pip", "install", "--no-deps", "--ignore-installed", source)


def from_wheel(python, folder, env):
    # With no flag, build makes the wheel from the sdist, which shows what that has dropped.
    run(BIN / "python", "-m", "build", "--outdir", folder / "dist", CHECKOUT)
    pip_install(python, *folder.glob("dist/*.whl"))


def from_git_by_pip(python, folder, env):
    pip_install(python, f"git+file://{CHECKOUT}")


def from_git_by_galaxy(python, folder, env):
    run(python, "-m", "ansible", "galaxy", "collection", "install", f"git+file://{CHECKOUT}", env=env, cwd=folder)


@pytest.mark.parametrize("install", [from_wheel, from_git_by_pip, from_git_by_galaxy])
def test_the_playbook_runs(pool, install, tmp_path):
    python = environment(tmp_path / "venv")
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "ANSIBLE_HOME": str(tmp_path / "ansible"), "LANG": "C.UTF-8"}
    playbook = (python, "-m", "ansible", "playbook", "-i", pool.inventory, "paddock.batch.site")
    assert "could not be found" in run(*playbook, env=env, cwd=tmp_path, check=False).stderr
    install(python, tmp_path, env)
    group = f"batch/{install.__name__}"
    run(*playbook, "-e", f'{{"cgroups_groups": {{"{group}": {{"pids_max": 77}}}}}}', env=env, cwd=tmp_path)
    solo = pool["solo"]
    assert solo.module("cgroup_info", {"path": group})["groups"][group]["limits"]["pids_max"] == 77
    assert "slot1@solo" in solo.wait("condor_status | grep slot1@")
    if install is not from_git_by_galaxy:
        assert "defrag" in subprocess.check_output([python.with_name("paddock"), "--help"], cwd=tmp_path, text=True)
        run(python, "-c", "import paddock; paddock.run, paddock.Executor", cwd=tmp_path)
