"""ansible-pull on a worker, with Debian's ansible-core, as the manual describes it."""

import base64
import json

import pytest

from tests import docs
from tests.lab import pool
from tests.lab.shell import BIN, CHECKOUT, run

COMMIT = "cd /srv/site; git add -A; git -c user.name=lab -c user.email=lab@localhost commit -qm site"


def declare(worker, **variables):
    hosts = {"cm": {"ansible_host": worker.lab["cm"].address}}
    groups = {**{group: {"hosts": hosts} for group in pool.MANAGER}, "htcondor_execute": {"hosts": {"ep1": None}}}
    worker.write(
        "/srv/site/inventory/hosts.json",
        json.dumps({"all": {"vars": {**pool.VARIABLES, **variables}, "children": groups}}),
    )
    worker.sh(COMMIT)


def pull(worker):
    return worker.sh(f"export LANG=C.UTF-8 SITE_REPOSITORY=file:///srv/site; {docs.example('scale.md', 'pull')}")


@pytest.fixture(scope="module")
def worker(lab, tmp_path_factory):
    pool.start(lab, roles=("cgroups", "htcondor", "oomwatch"))
    host, folder = lab["ep1"], tmp_path_factory.mktemp("pull")
    host.sh("apt-get update; apt-get install --yes --no-install-recommends ansible-core git; git init -q /srv/site")
    run(BIN / "ansible-galaxy", "collection", "build", "--output-path", folder, CHECKOUT)
    (artifact,) = folder.glob("*.tar.gz")
    host.sh("base64 -d > /tmp/paddock.tar.gz", input=base64.b64encode(artifact.read_bytes()).decode())
    host.sh("cd /srv/site; LANG=C.UTF-8 ansible-galaxy collection install --offline -p collections /tmp/paddock.tar.gz")
    host.write("/srv/site/local.yml", docs.example("scale.md", "local"))
    return host


def test_a_pull_agrees_with_the_push_that_enrolled_the_host(worker):
    declare(worker)
    recap = pull(worker).rpartition("PLAY RECAP")[2].split()
    assert {"ep1", "changed=0", "failed=0"} <= set(recap)
    assert "cm" not in recap


def test_a_commit_reaches_the_host_while_a_job_runs(lab, worker):
    job = pool.submit(lab["cm"])
    pool.wait(lab["cm"], job, "running")
    declare(worker, cgroups_groups={"batch/pulled": {"pids_max": 77}}, htcondor_attributes={"Rack": "r12"})
    pull(worker)
    groups = {group["path"]: group for group in worker.json("paddock status --json")["groups"]}
    assert groups["batch/pulled"]["pids_max"] == 77
    lab["cm"].wait("condor_status -af Rack | grep r12")
    assert pool.wait(lab["cm"], job, "running")["NumShadowStarts"] == 1


def test_the_worker_never_has_the_secret(lab, worker):
    secret = (lab.folder / "secret").read_text()
    assert worker.run("grep -rlFf - /srv/site /root /etc /opt/paddock /var/lib/paddock", input=secret).stdout == ""
