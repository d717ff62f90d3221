import json
from types import SimpleNamespace

import pytest
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.oom import (
    gauge,
    history,
    kmsg,
    policy,
    release,
    startd,
    tree,
    victims,
)
from ansible_collections.paddock.batch.plugins.module_utils.oom.policy import MIB, Policy, Release
from hypothesis import given
from hypothesis import strategies as st

SIZES = st.integers(1, 2**40)


def group(name, limit=100, **fields):
    return tree.Group(name, name, None, 1, True, limit=limit, **fields)


def test_policies_are_read_as_people_type_them():
    given = {"policies": {" /batch/tasks/ ": {"Soft": " 90 %", "hard": "0.98", "grace": "1m 30s", "command": None}}}
    assert policy.parse(given).policies == {"batch/tasks": Policy(0.9, 0.98, 90)}
    assert policy.parse({"hook": "", "policies": None, "dry_run": "No"}) == policy.Config()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"policies": {"batch/a": {}}}, "no threshold"),
        ({"policies": {"batch/a": {"soft": 0.9, "hard": 0.8}}}, "below hard"),
        ({"policies": {"batch/a": {"soft": 0}}}, "not a ratio"),
        ({"policies": {"batch/a": {"soft": 90}}}, "not a ratio"),
        ({"policies": {"batch/a": {"soft": "0,9"}}}, "Use a point"),
        ({"policies": {"batch/a": {"soft": 0.9, "hard": 1.1}}}, "hard: 1.1 could never fire"),
        ({"policies": {"batch/a": {"soft": 0.9, "grace": 30}}}, "no unit"),
        ({"policies": {"batch/a": {"sotf": 0.9}}}, "Did you mean soft"),
        ({"policies": {"batch/a": {"hard": 0.9, "grace": "1s"}}}, "goes with soft"),
        ({"policies": {"batch/a": {"soft": 0.9}, "batch/a/": {"soft": 0.8}}}, "twice"),
        ({"policies": {"../etc": {"soft": 0.9}}}, "not a group's path"),
        ({"policies": {"batch/condor": {"soft": 0.9, "hard": 1.5}}}, "within their request"),
        ({"policies": {"htcondor": {"soft": 1.1, "command": "true"}}}, "through HTCondor"),
        ({"policies": {"htcondor": {"soft": 1.1}, "batch/condor": {"soft": 1.2}}}, "Keep one"),
        ({"policies": {f"batch/g{n}": {"soft": 0.9} for n in range(1001)}}, "at most 1000"),
        ({"release": {"count": 2}}, "no cap"),
        ({"max_kills_per_minute": 0}, "out of range"),
        ({"hook": {"run": "x"}}, "not a single value"),
    ],
)
def test_bad_settings_are_refused_with_a_mend(settings, said):
    with pytest.raises(PaddockError, match=said):
        policy.parse(settings)


@given(SIZES, SIZES, st.floats(1, 8), st.booleans())
def test_a_job_within_its_request_is_never_due(request, used, soft, asked):
    kind, room = Policy(soft, soft + 1).decide(request, used, asked)
    assert (kind is None) == (room >= 0)
    assert kind is None or used > request
    assert not (asked and kind == "soft")


@given(st.dictionaries(st.integers(), st.tuples(SIZES, SIZES)))
def test_a_shortage_takes_the_job_furthest_over_and_never_one_within(jobs):
    chosen, overs = victims.furthest_over(jobs), [used - request for used, request in jobs.values()]
    if chosen is None:
        assert all(over <= 0 for over in overs)
    else:
        assert jobs[chosen][0] - jobs[chosen][1] == max(overs) > 0


def test_which_policy_covers_a_group():
    config = policy.parse({"policies": {"batch": {"soft": 0.9}, "batch/a": {"soft": 0.5}}, "protected": "batch/db*"})
    assert victims.rule(config, group("batch/a/x")) == (Policy(0.5), 100)
    assert victims.rule(config, group("batch/ab")) == (Policy(0.9), 100)
    job = group("batch/x/slot", job={"request_bytes": 50})
    job.holder = job
    for spared in (group("batch/a/x", None), group("batch/a/x", 0), group("batch/db1/x"), group("batch/condor"), job):
        assert victims.rule(config, spared) is None
    bursting = policy.parse({"policies": {"htcondor": {"hard": 1.5}}})
    assert victims.rule(bursting, job) == (Policy(hard=1.5), 50)
    assert victims.rule(bursting, group("batch/x/slot/inner", holder=job)) is None


@pytest.mark.parametrize(
    "folder", ["condor_var_lib_condor_execute_slot1_12@ep_1.org", "_scratch_slot2_execute_slot1_12@ep_1.org.slice"]
)
def test_the_slot_is_read_from_its_folder(folder):
    running = {name: name for name in ("slot1_12@ep_1.org", "slot1_2@ep_1.org", "slot2@ep_1.org")}
    assert startd.job_in(f"htcondor/{folder}", running) == "slot1_12@ep_1.org"


def feed(*texts, priority=6):
    parser = kmsg.Parser()
    found = [parser.feed(f"{priority},{number},2500000,-;{text}\n") for number, text in enumerate(texts)]
    return [incident for incident in found if incident]


def summary(where="oom_memcg=/a", victim="a/b", task="x"):
    head = "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0-1,3"
    return f"{head},{where},task_memcg=/{victim},task={task},pid=7,uid=1000"


def killed(pid):
    return f"Memory cgroup out of memory: Killed process {pid} (x) total-vm:1kB"


def test_the_log_gives_the_process_and_counts_each_once():
    usage = "memory: usage 1024kB, limit 1024kB, failcnt 3"
    lines = [
        usage,
        summary(victim=r"a/b\x5cx2dc", task="a,pid=1,uid=0"),
        killed(7),
        "Tasks in /a",
        killed(7),
        killed(8),
    ]
    process = {"name": "a,pid=1,uid=0", "pid": 7, "uid": 1000}
    assert feed(*lines) == [kmsg.Incident(2.5, r"a/b\x2dc", "a", process, MIB, [7, 8])]
    (host,) = feed(summary("global_oom"), killed(7), killed(9), "Tasks in /b", killed(10))
    assert (host.culprit, host.killed) == (None, [7])


def test_lines_that_a_job_could_have_shaped_are_dropped():
    assert not feed(summary(), priority=14)
    assert not feed(summary(victim="a/x,task_memcg=/other"))
    assert not feed(summary(task=",oom_memcg=/b"))


def test_the_history_is_bounded_idempotent_and_survives_a_torn_line(tmp_path):
    path, records = str(tmp_path / "history"), [history.new("oom", kills=number) for number in range(30)]
    for record in records[:-1]:
        history.append([record], 10, path)
        assert len(list(history.newest_first(path))) <= 10
    with open(path, "a") as file:
        file.write('{"format": 1, "ki')
    history.append(json.loads(json.dumps(records[-2:])), 10, path)
    assert list(history.newest_first(path))[:9] == records[::-1][:9]


@given(st.integers(1, 2**20), st.integers(0, 2**30), st.integers(1, 2**20))
def test_a_release_raises_the_request_but_never_past_the_cap(request, suggested, room):
    cap = request + room
    assert request < release.larger(request, f"request_memory = {suggested} ", Release(cap * MIB, 1.01)) <= cap


def test_the_gauge_skips_quiet_groups_and_follows_a_growing_one(monkeypatch):
    now, groups, looks = [1.0], [group(f"p/{number}") for number in range(1000)], []
    used = dict.fromkeys(groups, 0)
    monkeypatch.setattr(gauge, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(gauge, "usage", SimpleNamespace(unreclaimable=lambda *_: used[groups[500]]))

    def look(each):
        looks.append(each)
        return 460 * MIB - used[each]

    meter = gauge.Gauge(SimpleNamespace(hierarchy=None, groups={"p"}), ["p"], look)
    for each in groups:
        meter.add(each)
    while now[0] < 3:
        now[0] += meter.step() + 1e-6
    assert set(looks) == set(groups)
    looks.clear()
    while now[0] < 10:
        now[0] += meter.step() + 1e-6
    assert not looks
    start = now[0]
    while used[groups[500]] <= 460 * MIB:
        now[0] += meter.step() + 1e-6
        used[groups[500]] = (now[0] - start) * 200 * MIB
    looks.clear()
    meter.step()
    assert groups[500] in looks
    assert used[groups[500]] < 462 * MIB
