"""The OOM watch with real HTCondor jobs, in a pool that was configured by hand."""

import re

import pytest
import yaml

from tests.docs import example
from tests.lab import pool
from tests.lab.host import Spec
from tests.lab.shell import wait_for
from tests.oom import watch
from tests.oom.watch import MIB

JOBS = yaml.safe_load(example("oomwatch.md", "jobs"))
SITE = """
use role:Personal
use feature:PartitionableSlot
NUM_CPUS = 8
MEMORY = 2048
POLLING_INTERVAL = 1
MAXJOBRETIREMENTTIME = 86400
WANT_SUSPEND = true
PREEMPT = false
"""
CHECKSUMS = "find /etc/condor -type f -exec sha256sum {} + | sort"


@pytest.fixture(scope="module")
def host(lab):
    host = lab.up(ep1=Spec(image="condor"))["ep1"]
    watch.install_hog(host)
    host.write("/etc/condor/config.d/90-site.conf", SITE)
    host.sh("systemctl start condor")
    host.wait("condor_status -af Name | grep slot && condor_q")
    return host


@pytest.fixture(scope="module")
def before(host):
    """The pool's files, and a job that runs from before the role comes until after it has gone."""
    job = pool.submit(host)
    pool.wait(host, job, "running")
    found = host.sh(CHECKSUMS), job
    host.role("oomwatch", JOBS)
    return found


pytestmark = pytest.mark.usefixtures("before")


def folder(host, job):
    slot = pool.wait(host, job, "running")["RemoteHost"]
    return host.wait(
        f"find /sys/fs/cgroup/memory /sys/fs/cgroup/system.slice -name '*{slot}' -o -name '*{slot}.slice' | grep ."
    )


def test_at_soft_a_job_gets_its_signal_and_is_held_with_a_reason(host):
    within = watch.submit_hog(host, "100 --stay 3")
    bursting = watch.submit_hog(host, "135 --stay 3")
    # The job's own claim about its request changes nothing.
    forge = "echo 'RequestMemory = 9999' >> .job.ad; echo 'Memory = 9999' >> .machine.ad"
    job = watch.submit_hog(host, "170 --term exit --log /run/lock/signalled", first=forge)
    ad = pool.wait(host, job, "held")
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (21, 102)
    assert re.search(r"peak 1[67]\d MB, request 128 MB\. Resubmit with request_memory = 256", ad["HoldReason"])
    assert host.wait("cat /run/lock/signalled") == "TERM"
    (record,) = watch.records(host, job=job, kind="soft")
    assert (record["owner"], record["request_bytes"]) == ("alice", 128 * MIB)
    assert record["limit_bytes"] == (282 + 256) * MIB
    for innocent in (within, bursting):
        assert pool.wait(host, innocent, "completed")["ExitCode"] == 0
        assert not watch.records(host, job=innocent)


def test_a_job_that_ignores_its_signal_is_killed_after_the_grace(host):
    job = watch.submit_hog(host, "170 --term ignore")
    assert [record["trigger"] for record in watch.wait_for_records(host, 2, job=job)] == ["soft", "grace"]
    assert pool.wait(host, job, "held")["HoldReasonCode"] == 21
    host.wait("! grep -qa 'hog.17[0]' /proc/[0-9]*/cmdline")


def test_a_hard_kill_freezes_the_job_while_the_startd_hangs_and_ends_in_a_hold(host):
    job = watch.submit_hog(host, "500 --term ignore", first="until test -e /run/lock/go; do sleep 0.1; done")
    group = folder(host, job)
    host.wait(f'paddock oom top --json | grep \'"job": "{job}"\'')
    startd = host.sh("grep -l '^condor_startd' /proc/[0-9]*/comm | cut -d/ -f3")
    host.sh(f"kill -STOP {startd}; touch /run/lock/go")
    try:
        watch.wait_for_records(host, job=job, trigger="hard")
        watch.crash(host)
        frozen = f"grep -x FROZEN {group.replace('/memory/', '/freezer/')}/freezer.state"
        host.wait(f"{frozen} || grep 'frozen 1' {group}/cgroup.events")
        # The watcher still explains while it waits for the startd.
        groups = watch.Groups(host)
        name = groups.make("beside", 32)
        groups.run("beside", f"{watch.HOG} 100")
        watch.wait_for_records(host, cgroup=name)
    finally:
        host.sh(f"kill -CONT {startd}")
    ad = pool.wait(host, job, "held")
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (21, 102)
    host.wait(f"test ! -e {group}")
    assert [record["kind"] for record in watch.records(host, job=job)] in (["soft", "hard"], ["hard"])


def test_when_the_parent_runs_short_the_job_furthest_over_goes(host):
    within = watch.submit_hog(host, "300", request_memory=384)
    near, far = watch.submit_hog(host, "130"), watch.submit_hog(host, "280", request_memory=256)
    parent = folder(host, far).rpartition("/")[0]

    def grown():
        used = {row["job"]: row["usage_bytes"] / MIB for row in host.json("paddock oom top --json")}
        return all(used.get(job, 0) >= size for job, size in ((within, 300), (near, 130), (far, 280)))

    wait_for(grown, "the jobs to grow")
    limit = f"{parent}/{watch.Groups(host).limit_file}"
    host.sh(f"echo 750M > {limit}")
    assert "short of memory" in pool.wait(host, far, "held")["HoldReason"]
    (record,) = watch.records(host, trigger="short")
    assert (record["job"], record["cause"]) == (far, "parent")
    assert [pool.ad(host, job)["JobStatus"] for job in (within, near)] == [2, 2]
    host.sh(f"echo 4G > {limit}; condor_rm {within} {near} {far}")


def test_a_group_that_only_looks_like_a_slot_is_unknown_and_left_alone(host, before):
    stray = folder(host, before[1]).rpartition("/")[0] + "/condor_x_slot9_9@ep1"
    host.sh(f"mkdir {stray}")
    watch.wait_for_metric(host, "unknown_groups")
    host.sh(f"rmdir {stray}")
    wait_for(lambda: not watch.metrics(host)["unknown_groups"], "the group to be forgotten")


def test_a_kernel_oom_names_the_job_and_a_release_doubles_its_request_up_to_the_count(host):
    host.run("condor_rm -constraint 'JobStatus == 5'")
    variables = yaml.safe_load(example("oomwatch.md", "release"))
    variables["oomwatch_release"]["count"] = 1
    host.role("oomwatch", variables)
    mended, hopeless = (watch.submit_hog(host, size, first=watch.NAMED) for size in ("180 --stay 0", "400"))
    parked = pool.submit(host, hold="true")
    record = watch.wait_for_records(host, job=mended)[0]
    assert (record["kind"], record["owner"], record["cause"], record["limit_bytes"]) == (
        "oom",
        "alice",
        "own",
        128 * MIB,
    )
    ad = pool.wait(host, mended, "completed")
    assert (ad["ExitCode"], ad["RequestMemory"], ad["PaddockOomReleases"]) == (0, 256, 1)
    watch.wait_for_records(host, job=hopeless, limit_bytes=256 * MIB)
    pool.wait(host, hopeless, "held")
    # A later release shows that the watcher has looked at the queue again.
    watch.submit_hog(host, "180 --stay 0")
    watch.wait_for_metric(host, "releases_total", 3)
    assert [pool.ad(host, job)["JobStatus"] for job in (hopeless, parked)] == [5, 5]
    assert pool.ad(host, hopeless)["RequestMemory"] == 256
    assert watch.metrics(host)["errors_total"] == 0


def test_a_policy_that_the_site_keeps_from_firing_is_refused(host):
    host.write("/etc/condor/config.d/95-late.conf", "CGROUP_MEMORY_LIMIT_POLICY = none\n")
    output = host.role("oomwatch", JOBS, fails=True).output
    host.sh("rm /etc/condor/config.d/95-late.conf")
    assert "95-late.conf" in output


def test_the_role_comes_off_and_leaves_the_pool_as_it_was(host, before):
    checksums, job = before
    host.role("oomwatch", JOBS)
    assert set(checksums.splitlines()) < set(host.sh(CHECKSUMS).splitlines())
    assert not host.role("oomwatch", JOBS).changed
    host.role("oomwatch", {"oomwatch_state": "absent"})
    assert host.sh(CHECKSUMS) == checksums
    ad = pool.ad(host, job)
    assert (ad["JobStatus"], ad["NumShadowStarts"]) == (2, 1)
