"""A new user's site: the example inventory and the README's commands, with a vault and become from an account."""

import json
import os
import shutil

import pytest
import yaml

from tests.bench.bench_cgroup import MITOGEN
from tests.docs import example
from tests.lab import pool
from tests.lab.host import Spec
from tests.lab.shell import BIN, CHECKOUT, run

EXAMPLE = CHECKOUT / "inventories/example"
HOSTS = ("cm", "access", "worker01", "worker02", "gpu01")


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    """Returns a function that runs a script in the user's copy of the example."""
    lab.up(**dict.fromkeys(HOSTS, Spec(image="condor")))
    folder = tmp_path_factory.mktemp("site") / "ours"
    shutil.copytree(EXAMPLE, folder)
    ours = yaml.safe_load((lab.inventory / "hosts.yml").read_text())["all"]
    del ours["vars"]["htcondor_secret"], ours["vars"]["ansible_pipelining"]
    (folder / "group_vars/all/ssh.json").write_text(json.dumps({**ours["vars"], "ansible_user": "bob"}))
    (folder / "host_vars").mkdir()
    for name, variables in ours["hosts"].items():
        (folder / f"host_vars/{name}.json").write_text(json.dumps(variables))
    (folder / ".vault").write_text("a test's password\n")
    env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "ANSIBLE_VAULT_PASSWORD_FILE": ".vault"}
    return lambda script: run("sh", "-ec", f"exec 2>&1\n{script}", cwd=folder, env=env).stdout


def test_the_readme_shows_the_example():
    assert example("../README.md", "readme-hosts") in (EXAMPLE / "hosts.ini").read_text()
    assert example("../README.md", "readme-workers") in (EXAMPLE / "group_vars/htcondor_execute.yml").read_text()


def test_the_readmes_commands_give_a_pool_that_runs_a_job(site, lab):
    site(example("../README.md", "readme-apply"))
    access = lab["access"]
    pool.wait_for_workers(access, HOSTS[2:])
    job = pool.submit(access, "hostname; sleep 1; grep Cpus_allowed_list /proc/self/status; cat /proc/self/cgroup")
    shown = pool.output(access, job)
    assert shown.startswith("worker")
    assert "/batch/condor/htcondor/" in shown
    assert not shown.split()[2].startswith("0"), "the system core is not the job's"


def test_no_secret_is_printed_and_none_can_be_read(site, lab):
    copy = "ansible localhost -m copy -a 'content=\"{{ htcondor_secret }}\" dest=.plain' > /dev/null"
    secret = site(f"{copy}; cat .plain").strip()
    assert len(secret) == 64
    find = "find /etc/condor/tokens.d /etc/condor/passwords.d /etc/paddock -type f -name '*' ! -perm -o=r"
    stored = {name: lab[name].sh(find).split() for name in ("cm", "worker01")}
    tokens = [lab[name].sh("grep -hv '^#' /etc/condor/tokens.d/*").split()[0] for name in stored]
    for name, paths in stored.items():
        assert len(paths) >= 2
        assert lab[name].run(f"cat {' '.join(paths)}", user="alice").stdout == ""
        lab[name].sh("rm /etc/condor/tokens.d/*")
    for pipelining in "01":
        command = "ansible-playbook paddock.batch.site -vvv --diff --limit cm,worker01"
        output = site(f"ANSIBLE_PIPELINING={pipelining} {command}")
        assert ("tokens.d" in output) == (pipelining == "0")
        assert [text for text in (secret, *(token.split(".")[1] for token in tokens)) if text in output] == []
    assert secret not in lab["worker01"].sh("journalctl")


def test_an_ordinary_user_cannot_change_a_worker(site, lab):
    worker = lab["worker01"]
    address = worker.sh("head -1 $(condor_config_val STARTD_ADDRESS_FILE)")
    for attempt in (
        f"echo 'Rack = 1' > ad; condor_update_machine_ad -name '{address}' ad",
        f"condor_drain '{address}'",
        "paddock run -- true",
        "paddock cpuset reserve mine --cores 1",
        "echo 0 > /sys/fs/cgroup/memory/batch/condor/cgroup.procs",
    ):
        assert worker.run(attempt, user="alice").returncode, attempt
    assert set(lab["cm"].sh("sleep 6; condor_status -af Rack Draining").splitlines()) == {"r12 undefined"}


def test_files_saved_on_windows_change_nothing(site):
    site(r"sed -i 's/$/  \r/' hosts.ini; sed -i 's/$/\r/;1s/^/\xef\xbb\xbf/' group_vars/*.yml")
    site("""sed -i 's/memory_max: 90%/Memory_Max: 90 %/;s/cores: 1/cores: " 1"/' group_vars/*.yml""")
    output = site("ansible-playbook paddock.batch.site --diff")
    assert output.count("changed=0") == len(HOSTS), output


def test_a_misspelt_variable_changes_nothing(site):
    output = site("! ansible-playbook paddock.batch.site --limit worker01 -e oomwatch_dryrun=true")
    assert "Did you mean oomwatch_dry_run?" in output
    assert "changed=0" in output


def test_an_inventory_with_the_wrong_groups_is_refused(site):
    output = site("printf '[workers]\\nworker01\\n' > wrong.ini; ! ansible-playbook -i wrong.ini paddock.batch.site")
    assert "No host is in htcondor_manager" in output


def test_it_also_runs_under_mitogen(site, lab):
    lab["worker02"].sh("rm /opt/paddock/current")
    strategy = " ".join(f"{name}={value}" for name, value in MITOGEN.items())
    site(f"{strategy} ansible-playbook paddock.batch.site --limit worker02 -e ansible_user=root")
    assert "changed=0" in site(f"{strategy} ansible-playbook paddock.batch.site --limit worker02")
    assert "Nothing needs attention" in lab["worker02"].sh("paddock status")


def test_all_of_it_comes_off_in_one_run(site, lab):
    absent = " ".join(f"{role.name}_state=absent" for role in (CHECKOUT / "roles").iterdir())
    site(f"ansible-playbook paddock.batch.site -e '{absent}'")
    for name in HOSTS:
        assert lab[name].sh("find /etc /opt /usr/local /sys/fs/cgroup -iname '*paddock*' -o -name batch") == ""
