"""The OOM watch with plain groups and real hogs, in a container."""

import json
import time

import pytest
import yaml

from tests.docs import example
from tests.integration.cgroup_suite import alive
from tests.integration.cpuset_helpers import WRITABLE, nest, refusal, writable
from tests.lab.host import Spec
from tests.lab.shell import wait_for
from tests.oom import watch
from tests.oom.watch import HOG, MIB, UNIT

POLICIES = {
    "batch/soft": {"soft": "50%", "hard": 0.9, "grace": "1h"},
    "batch/brief": {"soft": 0.5, "grace": "1s"},
    "batch/hard": {"hard": 0.5},
    "batch/asked": {"soft": 0.5, "grace": "1h", "command": "cat > /tmp/asked; echo $PADDOCK_CGROUP >> /tmp/asked"},
    "batch/stuck": {"soft": 0.5, "grace": "1s", "command": ["sleep", "601"]},
}
VARIABLES = {"oomwatch_policies": POLICIES, "oomwatch_protected": ["batch/hard/vip*"]}
DEFAULTS = {"dry_run": False, "max_kills_per_minute": 120, "hook": "", "timeout": "30s", "history": 1000}
# Ends the grace of whatever was asked under batch/soft, with no wait for a clock.
NO_GRACE = {**POLICIES, "batch/soft": {**POLICIES["batch/soft"], "grace": 0}}


@pytest.fixture(scope="module")
def host(lab):
    host = lab.up(ep1=Spec())["ep1"]
    watch.install_hog(host)
    host.role("oomwatch", VARIABLES)
    return host


@pytest.fixture
def groups(host):
    made = watch.Groups(host)
    yield made
    made.clear()
    assert watch.metrics(host)["errors_total"] == 0, host.sh(f"journalctl -u {UNIT} -p err")


@pytest.fixture
def configure(host):
    yield lambda **settings: watch.configure(host, **settings)
    watch.configure(host, policies=POLICIES, **DEFAULTS)


def settle(groups):
    """Have the watcher deal with a later hog, so that whatever it had to say about earlier ones is said."""
    path = f"hard/marker-{time.monotonic_ns()}"
    name = groups.make(path, 32)
    groups.start(path, f"{HOG} 20")
    watch.wait_for_records(groups.host, cgroup=name)


def test_a_kernel_oom_is_explained_once_and_everywhere(host, groups):
    name = groups.make("plain/one", 48)
    assert groups.run("plain/one", f"{HOG} 200") == 137
    (record,) = watch.wait_for_records(host, cgroup=name)
    expected = {"kind": "oom", "kills": 1, "cause": "own", "limit_bytes": 48 * MIB, "job": None, "process": None}
    assert expected.items() <= record.items()
    assert record["peak_bytes"] >= 47 * MIB
    assert record in host.json("paddock oom list --json", user="alice")
    assert "it hit its own limit" in host.wait(f"journalctl -u {UNIT} | grep {name}")
    entry = host.json(f"journalctl -u {UNIT} -o json --all | grep {record['id']}")
    assert json.loads(entry["PADDOCK_RECORD"]) == record
    watch.wait_for_metric(host, 'ooms_total{cause="own"}')
    assert name in host.sh(example("oomwatch.md", "commands"))
    settle(groups)
    assert len(watch.records(host, cgroup=name)) == 1


def test_the_parents_limit_is_named_and_the_bystander_is_not(host, groups):
    groups.make("shared", 64)
    name, bystander = groups.make("shared/hog", 200), groups.make("shared/idle", 200)
    groups.start("shared/idle", "sleep 600")
    assert groups.run("shared/hog", f"{HOG} 150") == 137
    (record,) = watch.wait_for_records(host, cgroup=name)
    assert (record["cause"], record["cause_cgroup"]) == ("parent", "batch/shared")
    assert not watch.records(host, cgroup=bystander)


def test_groups_that_are_removed_at_once_give_one_record_each(host, groups):
    groups.make("first")
    groups.overrun_and_remove([f"quick-{number}" for number in range(10)], 32)
    watch.wait_for_records(host, cgroup="batch/quick-9")
    settle(groups)
    found = [
        (r["cgroup"], r["cause"], r["kills"], r["limit_bytes"]) for r in watch.records(host) if "quick" in r["cgroup"]
    ]
    assert sorted(found) == [(f"batch/quick-{number}", "own", 1, 32 * MIB) for number in range(10)]


def test_an_oom_is_found_although_its_counter_was_never_seen(host, groups):
    name = groups.make("lone/unseen", 32)
    settle(groups)
    watch.send(host, "STOP")
    groups.run("lone/unseen", f"{HOG} 100", then=f"rmdir {groups.folder('lone/unseen')}")
    watch.send(host, "CONT")
    (record,) = watch.wait_for_records(host, cgroup=name)
    assert (record["cause"], record["peak_bytes"]) == ("own", 32 * MIB)


def test_sigkill_and_clean_up_are_no_oom_but_a_killed_child_is(host, groups):
    killed, parent = groups.make("killed", 64), groups.make("survivor", 32)
    remove = f"until rmdir {groups.folder('killed')}; do sleep 0.05; done"
    assert groups.run("killed", f"timeout -s KILL 0.3 {HOG} 8", then=remove) == 137
    assert groups.run("survivor", f'sh -c "{HOG} 100; {HOG} 100; true"') == 0
    wait_for(lambda: sum(record["kills"] for record in watch.records(host, cgroup=parent)) == 2, "two kills")
    assert not watch.records(host, cgroup=killed)


def test_soft_asks_once_and_hard_does_not_wait_for_the_grace(host, groups):
    name = groups.make("soft/deaf", 200)
    groups.start("soft/deaf", f"{HOG} 120 --term ignore --log /tmp/deaf")
    (soft,) = watch.wait_for_records(host, cgroup=name)
    assert (soft["kind"], soft["limit_bytes"]) == ("soft", 200 * MIB)
    assert soft["usage_bytes"] > 100 * MIB
    watch.wait_for_metric(host, "kills_under_way_total")
    (row,) = [row for row in host.json("paddock oom top --json", user="alice") if row["cgroup"] == name]
    assert (row["stage"], row["threshold"], row["threshold_bytes"]) == ("soft", "hard", 180 * MIB)
    groups.start("soft/deaf", f"{HOG} 62 --term ignore")
    groups.wait_until_empty("soft/deaf")
    assert [record["trigger"] for record in watch.wait_for_records(host, 2, cgroup=name)] == ["soft", "hard"]
    assert host.sh("cat /tmp/deaf") == "TERM"


def test_a_hog_that_leaves_is_not_killed_and_neither_is_its_successor(host, groups, configure):
    name = groups.make("soft/polite", 200)
    assert groups.run("soft/polite", f"{HOG} 150 --term exit") == 0
    groups.start("soft/polite", "sleep 600")
    configure(policies=NO_GRACE)
    settle(groups)
    assert groups.pids("soft/polite")
    assert [record["kind"] for record in watch.records(host, cgroup=name)] == ["soft"]


def test_after_the_grace_the_whole_group_is_killed_although_it_forks(host, groups):
    """A fork wins the race against one round of signals in about one group of ten."""
    paths = [f"brief/forker{number}" for number in range(20)]
    for path in paths:
        groups.make(path, 60)
        groups.make(f"{path}/inner")
        groups.start(f"{path}/inner", f"{HOG} 35 --term ignore --forks")
    for path in paths:
        records = watch.wait_for_records(host, 2, cgroup=f"batch/{path}")
        assert [record["trigger"] for record in records] == ["soft", "grace"]
        groups.wait_until_empty(f"{path}/inner")


def test_page_cache_does_not_count_but_tmpfs_does(host, groups):
    reader, filler = groups.make("hard/reader", 32), groups.make("hard/filler", 64)
    assert groups.run("hard/reader", "dd if=/dev/zero of=/var/tmp/cache bs=1M count=100 oflag=dsync status=none") == 0
    assert groups.run("hard/reader", "sleep 0.5") == 0
    groups.start("hard/filler", 'sh -c "head -c 40M /dev/zero > /dev/shm/fill; sleep 600"')
    assert watch.wait_for_records(host, cgroup=filler)[0]["kind"] == "hard"
    assert not watch.records(host, cgroup=reader)
    # Growth that only displaces cache leaves the group's total unchanged.
    groups.start("hard/reader", f"{HOG} 20")
    assert watch.wait_for_records(host, cgroup=reader)[0]["kind"] == "hard"
    host.sh("rm /dev/shm/fill /var/tmp/cache")


def test_groups_without_a_limit_or_a_policy_and_protected_ones_are_left_alone(host, groups):
    groups.make("hard", 256)
    sizes = {"hard/unlimited": None, "hard/vip-1": 80, "elsewhere": 80}
    names = [groups.make(path, limit) for path, limit in sizes.items()]
    for path in sizes:
        groups.start(path, f"{HOG} {70 if path == 'hard/unlimited' else 60}")
        groups.wait_for_usage(path, 58)
    settle(groups)
    assert all(map(groups.pids, sizes))
    assert not [record for record in watch.records(host) if record["cgroup"] in (*names, "batch/hard")]
    # A limit that comes later counts from then on.
    groups.make("hard/unlimited", 100)
    groups.wait_until_empty("hard/unlimited")


def test_a_command_asks_in_place_of_sigterm_and_one_that_hangs_delays_nothing(host, groups, configure):
    name, _ = groups.make("asked/one", 100), groups.make("stuck/one", 100)
    groups.start("asked/one", f"{HOG} 60")
    record, group = host.wait("test $(wc -l < /tmp/asked) = 2 && cat /tmp/asked").splitlines()
    assert json.loads(record)["cgroup"] == group == name
    configure(hook=["sleep", "602"], timeout="3s")
    groups.start("stuck/one", f"{HOG} 60")
    watch.wait_for_records(host, cgroup="batch/stuck/one", trigger="grace")
    assert groups.pids("asked/one")
    watch.wait_for_metric(host, "hook_failures_total")
    watch.wait_for_metric(host, "scheduler_failures_total")
    host.wait("! grep -qa 'sleep.60[12]' /proc/[0-9]*/cmdline")


def test_a_dry_run_only_tells_the_hook(host, groups, configure):
    configure(dry_run=True, hook="cat >> /tmp/hooked")
    name = groups.make("brief/dry", 100)
    groups.start("brief/dry", f"{HOG} 60")
    found = watch.wait_for_records(host, 2, cgroup=name)
    assert [(record["kind"], record["dry_run"]) for record in found] == [("soft", True), ("hard", True)]
    assert list(map(json.loads, host.wait("test $(wc -l < /tmp/hooked) = 2 && cat /tmp/hooked").splitlines())) == found
    assert groups.pids("brief/dry")
    configure(dry_run=False)
    groups.wait_until_empty("brief/dry")


def test_the_cap_holds_across_a_crash(host, groups, configure):
    host.sh(f"systemctl stop {UNIT}; rm /run/paddock/oomwatch.json; systemctl start {UNIT}")
    configure(max_kills_per_minute=2)
    paths = [f"hard/many-{number}" for number in range(4)]
    for path in paths:
        groups.make(path, 40)
        groups.start(path, f"{HOG} 24")
    watch.wait_for_metric(host, "kills_capped_total", 2)
    watch.crash(host)
    watch.wait_for_metric(host, "kills_capped_total", 4)
    assert sum(bool(groups.pids(path)) for path in paths) == 2


def test_kill_9_doubles_no_record_and_forgets_no_escalation(host, groups, configure):
    before, during, deaf = groups.make("before", 32), groups.make("during", 32), groups.make("soft/deaf-too", 100)
    groups.run("before", f"{HOG} 100")
    groups.start("soft/deaf-too", f"{HOG} 60 --term ignore --log /tmp/slow")
    host.wait("test -s /tmp/slow")
    watch.wait_for_records(host, cgroup=before)
    watch.send(host, "STOP")
    groups.run("during", f"{HOG} 100")
    host.write(watch.CONFIG, json.dumps({**host.json(f"cat {watch.CONFIG}"), "policies": NO_GRACE}))
    watch.crash(host)
    groups.wait_until_empty("soft/deaf-too")
    watch.crash(host)
    settle(groups)
    kinds = [[record["kind"] for record in watch.records(host, cgroup=name)] for name in (before, during, deaf)]
    assert kinds == [["oom"], ["oom"], ["soft", "hard"]]
    assert host.sh("cat /tmp/slow") == "TERM"


def test_groups_made_while_the_event_queue_overflows_are_found(host, groups):
    groups.make("hard")
    settle(groups)
    watch.send(host, "STOP")
    host.python(f"""
files = [open(folder + "/{groups.limit_file}", "wb", 0) for folder in {[groups.path(), groups.path("hard")]}]
for number in range(int(open("/proc/sys/fs/inotify/max_queued_events").read()) + 10):
    files[number % 2].write(b"1G")
""")
    name = groups.make("hard/late", 64)
    watch.send(host, "CONT")
    watch.wait_for_metric(host, "queue_overflows_total")
    groups.start("hard/late", f"{HOG} 40")
    assert watch.wait_for_records(host, cgroup=name)[0]["kind"] == "hard"


def test_groups_nested_past_the_longest_path_stop_no_watcher_and_hide_no_process(host, groups):
    groups.make("hard/nest", 64)
    host.sh(f"chown alice {groups.folder('hard/nest')}")
    pid = nest(host, "batch/hard/nest", "alice")
    host.sh(f"systemctl restart {UNIT}")
    watch.wait_for_metric(host, "unknown_groups")
    for user in ("root", "bob"):
        assert "batch/hard/nest" in host.sh("paddock oom top", user=user)
    groups.start("hard/nest", f"{HOG} 40")
    host.wait(f"! grep -qs . /proc/{pid}/cmdline")


def test_an_owner_cannot_turn_the_watcher_on_another_users_process(host, groups):
    name = groups.make("hard/hers", 64)
    host.sh(f"cd {groups.folder('hard/hers')}; chown alice . cgroup.procs tasks")
    others = [host.sh("sleep 600 >&- 2>&- & echo $!", user=user) for user in ("root", "bob")]
    for pid in others:
        for file in ("cgroup.procs", "tasks"):
            assert "denied" in refusal(host, f"env echo {pid} > {groups.folder('hard/hers')}/{file}", user="alice")
        assert "not permitted" in refusal(host, f"paddock oom reload {pid}", user="alice")
    assert writable(host.sh(WRITABLE, user="alice")) == {"batch/hard/hers"}
    assert host.run(groups.inside("hard/hers", f"{HOG} 40") + "; echo $?", user="alice").stdout == "137\n"
    assert watch.wait_for_records(host, cgroup=name)[0]["kills"] == 1
    assert all(alive(host, pid) for pid in others)


def test_a_bad_file_keeps_the_old_policy_also_after_a_crash(host, groups):
    good = host.sh(f"cat {watch.CONFIG}")
    host.write(watch.CONFIG, good.replace('"hard": 0.5', '"hard": 5'))
    assert host.run(f"systemctl reload {UNIT}").returncode
    wait_for(lambda: watch.metrics(host)["config_ok"] == 0, "the watcher to refuse the file")
    settle(groups)
    host.write(watch.CONFIG, good[:40])
    watch.crash(host)
    settle(groups)
    assert host.role("oomwatch", VARIABLES).changed
    watch.wait_for_metric(host, "config_ok")


def test_records_wait_for_a_full_disk_and_the_history_is_bounded(host, groups, configure):
    folder = "/var/lib/paddock/oom"
    host.sh(f"mkdir -p {folder}; mount -t tmpfs -o size=16k full {folder}; head -c 16k /dev/zero > {folder}/filler")
    host.sh(f"systemctl restart {UNIT}")
    name = groups.make("hard/full", 40)
    assert groups.run("hard/full", f"{HOG} 24") == 137
    watch.wait_for_metric(host, "write_failures_total")
    watch.crash(host)
    host.sh(f"rm {folder}/filler")
    assert len(watch.wait_for_records(host, cgroup=name)) == 1
    assert host.wait(f"journalctl -u {UNIT} | grep -c {name}") == "1"
    configure(history=2)
    for _ in range(3):
        settle(groups)
    assert len(watch.records(host)) == 2
    host.sh(f"umount {folder}; systemctl restart {UNIT}")


def test_without_a_watcher_the_list_gives_no_false_comfort(host):
    hidden = "mount -t tmpfs none /etc/paddock; mount -t tmpfs none /var/lib/paddock; paddock oom list"
    assert "Nothing watches this host" in refusal(host, f"unshare --mount sh -c '{hidden}'")


def test_the_unit_is_confined_and_has_a_watchdog(host):
    pid = host.sh(f"systemctl show -p MainPID --value {UNIT}")
    assert host.sh(f"systemctl show -p WatchdogUSec --value {UNIT}") == "1min"
    pinged = host.sh(f"systemctl show -p WatchdogTimestampMonotonic {UNIT}")
    host.wait(f"! systemctl show -p WatchdogTimestampMonotonic {UNIT} | grep -x {pinged}")
    assert "NoNewPrivs:\t1" in host.sh(f"cat /proc/{pid}/status")
    assert "Read-only" in host.run(f"nsenter -m -t {pid} touch /etc/probe").stderr


def test_the_role_refuses_bad_input_reloads_for_a_policy_and_leaves_nothing(host):
    pid = host.sh(f"systemctl show -p MainPID --value {UNIT}")
    bad = host.role("oomwatch", {"oomwatch_policies": {"batch/tasks": {"soft": 1.2}}}, fails=True)
    assert "batch/tasks: soft: 1.2 could never fire" in bad.output
    twin = host.module("oomwatch", {"policies": {"Batch/Condor": {"soft": 0.9}}}, fails=True)
    assert "Did you mean batch?" in twin["msg"]
    host.write("/usr/local/bin/notify-ops", "#!/bin/sh\n", mode="755")
    manual = yaml.safe_load(example("oomwatch.md", "options"))
    applied = host.role("oomwatch", manual)
    assert applied.changed and "policies: this host has no group batch/ci yet" in applied.output
    assert host.sh(f"systemctl show -p MainPID --value {UNIT}") == pid
    manual["oomwatch_policies"]["batch/tasks"] = {"Soft": "90 %", "hard": "0.980", "grace": "30 Sec"}
    assert not host.role("oomwatch", {**manual, "oomwatch_dry_run": "Yes", "oomwatch_timeout": "0.5m"}).changed
    assert host.role("oomwatch", {"oomwatch_state": "absent"}).changed
    assert not host.sh("find /etc /opt /var/lib /run/paddock -ipath '*paddock*' -type f ! -name '*.lock'")
