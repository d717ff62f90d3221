"""Cpusets and the runner in containers on v1. Two cores are enough: `mine` is reserved, and `rest` stays shared."""

import json
import shutil
from types import SimpleNamespace

import pytest
import yaml

from tests.docs import example
from tests.integration.cpuset_helpers import (
    GROUPS,
    LEFTOVERS,
    SLEEPER,
    WRITABLE,
    affinity,
    background,
    install_cgroupspy,
    main_pid,
    nest,
    refusal,
    run_checks,
    wait_for_affinity,
    writable,
)
from tests.lab import pool
from tests.lab.host import Spec
from tests.lab.shell import CHECKOUT

BATCH = "/sys/fs/cgroup/cpuset/batch"
DECLARATION = {"groups": {**GROUPS, "batch/other": {"owner": "bob"}}, "built_in": True}
NO_TASKS = 'test -z "$(ls /run/paddock/tasks; find /sys/fs/cgroup -name "task-*")"'
PRELUDE = """
import contextlib, os, subprocess, paddock
from ansible_collections.paddock.batch.plugins.module_utils.task import client
def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except paddock.PaddockError as error:
        return str(error)
"""


@pytest.fixture(scope="module")
def ep(lab):
    return lab.up(ep=Spec(image="condor"))["ep"]


@pytest.fixture(scope="module")
def cpus(ep):
    """Turns cpusets on, with a task on the shared pool."""
    ep.module("cgroup", DECLARATION)
    task = background(ep)
    assert "no cpusets" in refusal(ep, "paddock run --cores 1 true")
    every = ep.module("cpuset")["shared"]
    mine = ep.sh("paddock cpuset reserve probe --cores 1")
    (rest,) = affinity(ep, task)
    ep.sh(f"paddock cpuset release probe; kill {task}")
    return SimpleNamespace(every=every, mine=mine, rest=rest)


@pytest.fixture
def bystander(ep, cpus):
    ep.wait(NO_TASKS)
    pid = background(ep, "--parent batch/tasks", user="alice")
    yield pid
    ep.sh(f"kill {pid}")
    ep.wait(NO_TASKS)


def test_check_mode_on_a_bare_host_tells_and_writes_nothing(ep):
    result = ep.module("cpuset", {"name": "a", "cores": 1, "owner": "nobody-yet"}, check=True)
    assert result["changed"] and result["cpus"] and "nobody-yet" in result["warnings"][0]
    assert ep.sh(LEFTOVERS) == ""


def test_the_runner_serves_root(ep, cpus):
    ep.wait(NO_TASKS)
    run_checks(ep, "python", "command")


def test_the_runner_serves_an_owners_login(ep, cpus):
    run_checks(ep, "python", "command", user="alice")


def test_an_owners_service_keeps_its_task_through_a_reload_and_takes_it_along_when_killed(ep, cpus):
    ep.sh("systemd-run -u flow --uid=alice paddock run --parent batch/tasks --memory 50M sleep 9001")
    pid = ep.wait("pgrep -xf 'sleep 9001'")
    before = ep.sh(f"cat /proc/{pid}/cgroup")
    assert "memory:/batch/_tasks/task-" in before
    assert ep.sh(f"systemctl daemon-reload; systemd-run -q --wait true; cat /proc/{pid}/cgroup") == before
    ep.sh("systemctl kill --kill-whom=main -s KILL flow")
    ep.wait(NO_TASKS)


def test_the_manuals_examples(ep, cpus):
    assert f"Cpus_allowed_list:\t{cpus.mine}\n" in ep.sh(example("cpusets.md", "reserve"))
    script = example("run.md", "run-command") + "gzip -t passwd.gz; cat report.json"
    assert ep.json(script, user="alice")["exit_code"] == 0
    calls = """
print(execute(['sh', '-c', 'exit 3'], '50M'), execute(['sleep', '900'], '50M', lambda: True))
print(execute(['dd', 'if=/dev/zero', 'of=/dev/null', 'bs=99M', 'count=1'], '16M'))"""
    assert ep.python(example("run.md", "worker") + calls, user="alice") == "3 cancelled\nretry with more memory"


def test_a_reservation_reaches_groups_that_others_made(ep, cpus, bystander):
    """As HTCondor makes them for jobs. The kernel refuses to narrow a parent before its children."""
    job = f"{BATCH}/condor/htcondor/job"
    pid = ep.sh(f"mkdir -p {job}; sleep 9000 >&- 2>&- & echo $! | tee {job}/cgroup.procs")
    reserved = f"paddock cpuset reserve a --cpus {cpus.mine} >/dev/null; grep Cpus_allowed_list /proc/{pid}/status"
    assert ep.sh(reserved).split()[1] == cpus.rest
    ep.sh(f"paddock cpuset release a; paddock cpuset reserve b --cpus {cpus.rest}")
    assert affinity(ep, pid, bystander) == [cpus.mine] * 2
    ep.sh("paddock cpuset release b")
    assert affinity(ep, pid, bystander) == [cpus.every] * 2
    ep.sh(f"kill {pid}")
    ep.wait(f"rmdir {job} {BATCH}/condor/htcondor")


def test_a_request_that_cannot_be_met_changes_nothing(ep, cpus):
    state = f"cat /etc/paddock/*; ls /run/paddock; grep -r . {BATCH} --include cpuset.cpus"
    before = ep.sh(state)
    assert "leave the shared pool with no CPU" in refusal(ep, f"paddock cpuset reserve a --cpus {cpus.every}")
    message = ep.module("cpuset", {"reservations": {"a": {"cores": 1}, "b": {"cores": 999}}}, fails=True)["msg"]
    assert f"Free CPUs: {cpus.every}" in message
    assert ep.sh(state) == before


def test_a_missing_controller_is_named(ep, cpus):
    for controller, command in (("memory", "run true"), ("cpuset", "cpuset reserve a --cores 1")):
        script = f"unshare --mount sh -c 'umount /sys/fs/cgroup/{controller} && paddock {command}'"
        assert f"The {controller} controller is not available" in refusal(ep, script)


def test_callers_at_once_never_share_a_cpu(ep, cpus):
    race = f"for n in 1 2 3 4 5 6; do paddock cpuset reserve r$n --cpus {cpus.mine} 2>/dev/null & done; wait"
    assert ep.sh(race) == cpus.mine
    (winner,) = ep.json("paddock cpuset show --json")["reservations"]
    ep.sh(f"paddock cpuset release {winner}")


def test_a_lingering_process_goes_on_in_the_shared_pool(ep, cpus, bystander):
    ep.sh("paddock cpuset reserve a --cores 1")
    inside, atop = background(ep, "--reservation a"), background(ep, "--parent batch")
    assert affinity(ep, inside, atop) == [cpus.mine, cpus.rest]
    ep.sh("paddock cpuset release a")
    assert affinity(ep, inside, atop, bystander) == [cpus.every] * 3
    assert ep.sh(f"kill {inside} {atop}; cat {BATCH}/reserved/cpuset.cpus") == ""


def test_owners_stay_within_their_rights(ep, cpus, bystander):
    assert "only root and the group's owner" in refusal(ep, "paddock run --parent batch/tasks true", user="bob")
    assert "only root and the group's owner" in refusal(ep, "paddock run true", user="alice")
    assert "you own no group" in refusal(ep, "runuser -u nobody -- paddock run --parent batch/tasks true")
    assert "max_cores is 0" in refusal(ep, "paddock run --parent batch/other --cores 1 true", user="bob")
    assert "denied" in refusal(ep, "echo -1 > /sys/fs/cgroup/memory/batch/_tasks/memory.limit_in_bytes", user="alice")
    assert ep.sh("paddock cpuset reserve hers --cores 1", user="alice") == cpus.mine
    for script in ("paddock cpuset release hers", "paddock run --parent batch/other --reservation hers true"):
        assert "is not yours" in refusal(ep, script, user="bob")
    ep.sh("paddock cpuset release hers", user="alice")
    task = ep.sh("ls /run/paddock/tasks")
    asks = f"{PRELUDE}for verb in VERBS: print(refusal(client.ask, verb, task={task!r}))"
    assert ep.python(asks.replace("VERBS", "'enter', 'destroy'"), user="bob").count("no such task") == 2
    assert "Only a child of the task's runner" in ep.python(asks.replace("VERBS", "['enter']"), user="alice")


def test_a_user_can_write_to_no_group_but_their_own_and_to_no_file_of_paddocks(ep, cpus, bystander):
    assert writable(ep.sh(WRITABLE, user="alice")) == {"batch/_tasks"}
    assert writable(ep.sh(WRITABLE, user="bob")) == {"batch/other"}
    assert ep.sh(f"runuser -u nobody -- sh -c '{WRITABLE}'") == ""


def test_no_request_makes_the_broker_move_or_signal_another_users_process(ep, cpus, bystander):
    task, homes = ep.sh("ls /run/paddock/tasks"), f"grep -q . /proc/{bystander}/cmdline; cat /proc/{bystander}/cgroup"
    before = ep.sh(homes)
    code = f"""{PRELUDE}
own = client.ask('create', options={{'parent': 'batch/other'}}, uid=0, pid={bystander})['lease']
print(own['uid'] == os.getuid(), own['name'].startswith(f'task-{{os.getpid()}}-'))
if not os.fork():
    client.ask('enter', task=own['name'], pid={bystander})
    os._exit(0)
print(os.wait()[1] == 0, os.system('env echo {bystander} 2>&- > /sys/fs/cgroup/memory/batch/other/cgroup.procs') != 0)
for name in ({task!r}, '../tasks/{task}', own['name'] + '/../{task}'):
    print('no such task' in refusal(client.ask, 'destroy', task=name, uid=0))
print("not a group's path" in refusal(client.ask, 'create', options={{'parent': 'batch/other/../tasks'}}))
client.ask('destroy', task=own['name'], real='batch/_tasks/{task}')"""
    assert ep.python(code, user="bob").split() == ["True"] * 8
    assert ep.sh(homes) == before
    holder = ep.sh("sleep 9000 >&- 2>&- & echo $!")
    ep.sh(f"paddock cpuset reserve hers --cores 1 --pid {holder}; paddock cpuset release hers", user="alice")
    ep.sh(f"grep -q . /proc/{holder}/cmdline; kill {holder}")


def test_groups_that_an_owner_nests_past_the_longest_path_hinder_nobody(ep, cpus):
    pid = nest(ep, "batch/_tasks", "alice")
    assert ep.sh("paddock cpuset reserve a --cores 1; paddock cpuset reconcile") == f"{cpus.mine}\nNothing to mend."
    assert affinity(ep, pid) == [cpus.rest]
    ep.sh("paddock cpuset release a")
    assert ep.module("cpuset", {"name": "b", "cpus": cpus.rest})["changed"]
    assert affinity(ep, pid) == [cpus.mine]
    ep.module("cpuset", {"name": "b", "state": "absent"})
    assert ep.module("cgroup_info")["groups"]["batch/tasks"]["usage"]["processes"] == 1
    ep.module("cgroup", {"path": "batch/tasks", "state": "absent", "force": True})
    assert ep.sh(f"cat /proc/{pid}/cmdline 2>&- || find /sys/fs/cgroup -name _tasks") == ""
    ep.module("cgroup", DECLARATION)


def test_a_task_that_nests_groups_past_the_longest_path_leaves_nothing(ep, cpus):
    task = background(ep)
    pid = nest(ep, ep.sh(f"grep :memory: /proc/{task}/cgroup").partition(":/")[2], "root")
    ep.sh(f"kill {task}")
    ep.wait(f"{NO_TASKS} && ! grep -qs . /proc/{pid}/cmdline")


def test_the_broker_outlives_bad_messages(ep, cpus):
    pid = main_pid(ep, "paddock-cpuset")
    answers = ep.python(
        f"""{PRELUDE}
for line in (b'\\xff', b'[]', b'[' * 9999, b'x' * 140000, b'{{"format": 1, "verb": "create", "options": 3}}'):
    with client.connect() as channel:
        with contextlib.suppress(ConnectionError):
            channel.sendall(line + b'\\n')
        print(*client.receive(channel))""",
        user="alice",
    )
    assert (answers.split(), main_pid(ep, "paddock-cpuset")) == (["error"] * 5, pid)


def test_cgroupspy_and_cgexec_work_for_the_owner(ep, cpus):
    install_cgroupspy(ep)
    code = """
import subprocess, sys; sys.path.insert(0, "/tmp/spy")
from cgroupspy import trees
parents = [trees.Tree().get_node_by_path(f"/{name}/batch/_tasks/") for name in ("memory", "cpu")]
memory, cpu = (parent.create_cgroup("own") for parent in parents)
memory.controller.limit_in_bytes, cpu.controller.shares = 50 << 20, 512
subprocess.run("cgexec -g cpu,memory:batch/_tasks/own cat /proc/self/cgroup".split(), check=True)
for parent in parents: parent.delete_cgroup("own")"""
    assert ep.python(code, user="alice").count(":/batch/_tasks/own") >= 2


def test_the_reconciler_mends_drift_orphans_and_dead_holders(ep, cpus, bystander):
    holder = ep.sh("sleep 9000 >&- 2>&- & echo $!")
    ep.sh(f"paddock cpuset reserve held --cores 1 --pid {holder}")
    ep.sh(f"mkdir {BATCH}/reserved/orphan; echo {cpus.every} > {BATCH}/_tasks/cpuset.cpus")
    wait_for_affinity(ep, bystander, cpus.rest)
    ep.wait(f"test ! -e {BATCH}/reserved/orphan")
    # What the kernel does to a group whose last CPU goes offline, which a container cannot bring about.
    inside = background(ep, "--reservation held")
    emptied = f"echo {inside} > {BATCH}/cgroup.procs; echo > {BATCH}/reserved/held/cpuset.cpus"
    ep.sh(f"flock /run/paddock/cgroups.lock sh -ec '{emptied}'; paddock cpuset reconcile")
    assert affinity(ep, inside) == [cpus.mine]
    ep.sh(f"kill {holder} {inside}")
    wait_for_affinity(ep, bystander, cpus.every)


def test_a_restart_writes_nothing_and_damaged_files_lose_nothing(ep, cpus, bystander):
    ep.sh("paddock cpuset reserve kept --cores 1")
    files = "stat -c '%i %y' /etc/paddock/* /run/paddock/cpusets.json"
    before, old = ep.sh(files), main_pid(ep, "paddock-cpuset")
    ep.sh(f"kill -9 {old}")
    ep.wait(f"systemctl is-active paddock-cpuset && test $(systemctl show -P MainPID paddock-cpuset) != {old}")
    written = ep.sh("journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID paddock-cpuset)")
    assert ("Mended" in written, ep.sh(files)) == (False, before)
    ep.sh("truncate -s 9 /run/paddock/cpusets.json /run/paddock/tasks/* /etc/paddock/pools.json")
    ep.module("cgroup", DECLARATION)
    ep.sh("paddock cpuset reconcile")
    assert ep.json("cat /etc/paddock/pools.json")["pools"]["batch"]["shared"] == cpus.every
    assert ep.json("paddock cpuset show --json")["reservations"]["kept"]["cpus"] == cpus.mine
    assert affinity(ep, bystander) == [cpus.rest]
    ep.sh("paddock cpuset release kept")


def test_while_the_broker_is_down_tasks_go_on(ep, cpus):
    code = f"""{PRELUDE}
client.ask.__defaults__ = (0.1,)
task = paddock.start(['sh', '-c', 'read line; exit 5'], parent='batch/other', stdin=subprocess.PIPE)
subprocess.run('sudo systemctl stop paddock-cpuset'.split(), check=True)
print(refusal(paddock.run, ['true'], parent='batch/other'), task.poll())
task.stdin.close()
print(task.wait().exit_code)
subprocess.run('sudo systemctl start paddock-cpuset'.split(), check=True)
paddock.run(['true'], parent='batch/other')
print(os.listdir('/run/paddock/tasks'))"""
    refused, *rest = ep.python(code, user="bob").split("\n")
    assert "broker does not answer" in refused and refused.endswith("None")
    assert rest == ["5", "[]"]


def test_an_upgrade_harms_no_task_and_ansible_leaves_its_cores_alone(ep, cpus, tmp_path):
    newer = tmp_path / "ansible_collections/paddock/batch"
    for folder in ("agents", "meta", "plugins", "python"):
        shutil.copytree(CHECKOUT / folder, newer / folder)
    (newer / "agents/new.py").write_text("")
    task = background(ep, "--parent batch/tasks --cores 1 --report /tmp/upgraded.json", user="alice")
    old, broker = ep.sh("readlink -f /opt/paddock/current"), main_pid(ep, "paddock-cpuset")
    argv = ["ep", "-m", "paddock.batch.cpuset", "-a", "purge=true"]
    ep.lab.ansible("ansible", *argv, env={"ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}, cwd=tmp_path)
    assert ep.sh(f"test -d {old}; readlink -f /opt/paddock/current") != old
    assert main_pid(ep, "paddock-cpuset") != broker
    assert affinity(ep, task) == [cpus.mine]
    assert "reserved at run time" in ep.module("cpuset", {"state": "absent"}, fails=True)["msg"]
    ep.sh(f"kill {task}")
    assert json.loads(ep.wait("cat /tmp/upgraded.json"))["exit_code"] == 143
    ep.wait(NO_TASKS)


def test_a_declared_reservation_holds_a_service_through_new_groups_and_a_reboot(ep, cpus):
    ep.write("/etc/systemd/system/cache.service", SLEEPER)
    ep.sh("systemctl enable --now cache")
    declared = {"reservations": {"cache": {"cores": " 1 ", "Services": "cache"}}, "purge": True}
    assert ep.module("cpuset", declared)["restart_pending"] == ["cache.service"]
    assert "Ansible declared" in refusal(ep, "paddock cpuset release cache")
    ep.module("cgroup", {**DECLARATION, "groups": {"batch/late": {}}, "purge": True})
    assert ep.sh(f"cat {BATCH}/late/cpuset.cpus {BATCH}/reserved/cache/cpuset.cpus").split() == [cpus.rest, cpus.mine]
    ep.reboot()
    assert affinity(ep, main_pid(ep, "cache")) == [cpus.mine]
    assert ep.sh(f"cat {BATCH}/late/cpuset.cpus") == cpus.rest
    assert not ep.module("cpuset", declared)["changed"]
    ep.sh("truncate -s 20 /etc/paddock/cpusets.json")
    assert ep.module("cpuset", declared)["reservations"]["cache"]["cpus"] == cpus.mine


def test_system_services_are_confined_and_absent_frees_all(ep, cpus):
    declared = {"system": {"cores": 1, "confine": "yes"}, "purge": True}
    ep.module("cgroup", {"path": "batch/late", "services": "cron"})
    assert "cron.service would be confined" in ep.module("cpuset", declared)["warnings"][0]
    ep.sh("systemctl restart cron")
    result = ep.module("cpuset", declared)
    pids = (1, "self", main_pid(ep, "cache"), background(ep))
    assert affinity(ep, *pids) == [result["system"]] * 2 + [result["shared"]] * 2
    preview = ep.module("cgroup", {"groups": {}, "state": "absent", "purge": True, "force": True}, check=True)
    assert "Remove its cpusets first" in preview["warnings"][0]
    ep.module("cpuset", {"state": "absent"})
    assert affinity(ep, *pids) == [cpus.every] * 4
    assert ep.sh("find /sys/fs/cgroup /etc -name reserved -o -name 'paddock-s*' -o -name 'paddock-cpuset.conf'") == ""


def test_the_filters(ep):
    cases = yaml.safe_load(example("cpusets.md", "cpulist-filters"))
    play = ep.lab.play([{"ansible.builtin.debug": {"msg": [next(iter(case)) for case in cases]}}], "ep")
    assert play.values("msg") == [[next(iter(case.values())) for case in cases]]


def test_a_reservation_takes_cpus_from_a_running_htcondor_job(lab, cpus):
    cm = pool.start(lab, workers=(), roles=("cgroups", "cpusets", "htcondor"))
    job = pool.submit(cm, "exec sleep 9002")
    pid = cm.wait("pgrep -xf 'sleep 9002'", timeout=240)
    during = f"paddock run --cores 1 grep Cpus_allowed_list /proc/{pid}/status"
    assert (cm.sh(during).split()[1], affinity(cm, pid)) == (cpus.rest, [cpus.every])
    pool.wait(cm, job, "running")


def test_a_job_can_write_to_no_group_but_its_own_and_gets_no_hearing_from_the_broker(lab, cpus):
    script = f"{pool.SETTLE}\n{WRITABLE}\nexec 2>&1\n/usr/local/bin/paddock run --parent batch/condor true\necho $?"
    job = pool.submit(lab["cm"], script, user="bob")
    *found, said, status = pool.output(lab["cm"], job, user="bob").splitlines()
    slot = pool.ad(lab["cm"], job)["LastRemoteHost"]
    # HTCondor gives a job its own folder. Alice's job from the test before still runs beside it.
    assert all(group.endswith(f"_{slot}") for group in writable("\n".join(found)))
    assert "you own no group" in said and status == "125"


def test_alone_and_without_systemd(lab):
    plain = lab.up(plain=Spec(systemd=False))["plain"]
    cpus = plain.module("cpuset", {"name": "a", "cores": 1, "owner": "alice"})["cpus"]
    task = background(plain, "--reservation a")
    assert affinity(plain, task) == [cpus]
    plain.sh(f"kill -9 $(ps -o ppid= {task})")
    plain.wait(NO_TASKS)
    plain.module("cpuset", {"state": "absent"})
    assert plain.sh(f"{LEFTOVERS} 2>&- || true; pgrep -f 'cpuset [s]erve' || true") == ""
