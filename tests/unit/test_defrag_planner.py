import itertools

import pytest
from ansible_collections.paddock.batch.plugins.module_utils.defrag import (
    nodes,
    planner,
    records,
    settings,
    startd,
    stops,
    victims,
)
from ansible_collections.paddock.batch.plugins.module_utils.defrag.model import (
    Demand,
    Job,
    Kind,
    Mark,
    Node,
    Rest,
    Shape,
    Snapshot,
    Stop,
    marks_after,
)
from ansible_collections.paddock.batch.plugins.module_utils.defrag.records import Ledger
from ansible_collections.paddock.batch.plugins.module_utils.defrag.runtimes import History, Learner, Outlook
from ansible_collections.paddock.batch.plugins.module_utils.defrag.settings import Settings
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from hypothesis import given
from hypothesis import strategies as st

NOW, HOUR = 10**7, 3600
TOTAL, EIGHT = Shape(16, 32000, 1), Shape(8, 8000)
IDS = itertools.count()


def jobs(count, age=HOUR, shape=(1, 1000, 0), preemptable=False, **kind):
    return [Job(f"j{next(IDS)}", NOW - age, Shape(*shape), Kind(**kind), preemptable) for _ in range(count)]


def node(name, running, **fields):
    free = Shape(*(whole - sum(job.shape[axis] for job in running) for axis, whole in enumerate(TOTAL)))
    return Node(name, TOTAL, free, running, **fields)


def mark(**fields):
    return Mark("me", EIGHT, "ap", NOW - 600, NOW + 500, NOW + HOUR)._replace(**fields)


def snapshot(pool, waiting=1, shape=EIGHT, matching=None, **fields):
    names = frozenset(matching or (each.name for each in pool))
    return Snapshot(NOW, "me", pool, [Demand(shape, waiting, NOW - 60, names, "ap")] * bool(waiting), **fields)


def plan(pool, *args, chosen=None, outlook=None, **fields):
    return planner.plan(
        snapshot(pool, *args, **fields), Outlook() if outlook is None else outlook, Settings(**(chosen or {}))
    )


def marked(result):
    return {name: verdict.action for name, verdict in result.verdicts.items() if verdict.action != "skip"}


def test_no_demand_ends_drains_and_vacates_nothing():
    result = plan([node("a", jobs(16, preemptable=True)), node("b", jobs(12), mark=mark())], 0)
    assert result.orders == {"b": None}


def test_only_matching_nodes_that_could_hold_the_shape_are_drained():
    pool = [node("a", jobs(10)), node("b", jobs(16))]
    assert marked(plan(pool, 5, matching=["b"])) == {"b": "drain"}
    assert marked(plan(pool, shape=Shape(8, 64000))) == {}


@pytest.mark.parametrize(
    ("waiting", "cap", "drains"), [(1, 5, 1), (3, 5, 3), (9, 5, 5), (9, 0, 0), (9, 0.25, 4), (9, 0.01, 1)]
)
def test_drains_follow_demand_up_to_the_cap(waiting, cap, drains):
    pool = [node(str(n), jobs(16)) for n in range(8)]
    assert len(marked(plan(pool, waiting, chosen={"max_draining": cap}))) == drains


def test_a_spent_budget_starts_no_drain_and_ends_none():
    pool = [node("a", jobs(16)), node("b", jobs(12), mark=mark())]
    result = plan(pool, 2, chosen={"waste_budget": 100, "max_draining": 9}, spent=99)
    assert marked(result) == {"b": "drain"}
    assert "budget" in result.verdicts["a"].why


def test_limits_and_estimates_decide_between_nodes():
    for enforced in (True, False):
        far, near = (jobs(16, 20 * HOUR, declared=hours * HOUR, enforced=enforced) for hours in (72, 21))
        assert marked(plan([node("far", far), node("near", near)])) == {"near": "drain"}


def test_run_times_seen_in_the_pool_decide_between_nodes():
    pool = [node("slow", jobs(16, owner="slow")), node("quick", jobs(16, owner="quick"))]
    learner, running = Learner(History(), 60), {"slow": jobs(20, 0, owner="slow"), "quick": jobs(20, 0, owner="quick")}
    for now in range(NOW, NOW + 4 * HOUR, 60):
        ended = running.pop("quick") if now == NOW + 5400 else []
        learner.observe(itertools.chain(*running.values()), ended, now - 60, now)
    assert marked(plan(pool)) == {"slow": "drain"}
    assert marked(plan(pool, outlook=learner.outlook)) == {"quick": "drain"}


def test_memory_and_gpus_count_as_cores_do():
    hungry, lean = node("hungry", jobs(8, shape=(1, 4000, 0))), node("lean", jobs(8))
    assert marked(plan([hungry])) == {"hungry": "drain"}
    assert marked(plan([hungry, lean])) == {"lean": "hold"}
    busy, spare = node("busy", jobs(1, shape=(1, 500, 1))), node("spare", jobs(16, declared=HOUR + 60, enforced=True))
    assert marked(plan([busy], shape=Shape(1, 1000, 1))) == {"busy": "drain"}
    assert marked(plan([busy, spare], shape=Shape(1, 1000, 1))) == {"spare": "drain"}


def test_it_vacates_only_what_is_missing_and_does_not_change_its_mind():
    young = jobs(4, 60, preemptable=True)
    running = [*jobs(6), *jobs(2, 300, preemptable=True), *young]
    order = plan([node("a", running)]).orders["a"]
    assert set(order.victims) == {job.id for job in young}
    assert plan([node("a", [*running[:6], *jobs(2, 1, preemptable=True), *young], mark=order)]).orders == {}


def test_days_of_preemptable_work_are_not_lost_to_save_minutes():
    running = [*jobs(8, 72 * HOUR, preemptable=True), *jobs(8, declared=HOUR + 300, enforced=True)]
    assert marked(plan([node("a", running)])) == {"a": "drain"}


def test_it_waits_for_a_large_job_that_is_about_to_end():
    ending = [node(f"e{n}", jobs(2, shape=EIGHT, declared=HOUR + 60, enforced=True)) for n in range(3)]
    assert marked(plan([*ending, *(node(str(n), jobs(16, 48 * HOUR)) for n in range(3))])) == {}


def test_large_jobs_do_not_take_the_whole_pool():
    pool = [node("a", jobs(2, shape=EIGHT)), node("b", jobs(16))]
    assert "share" in plan(pool, 100, chosen={"max_large_share": 0.5}).verdicts["b"].why


def test_a_stalled_drain_is_given_up_and_its_node_rests():
    result = plan([node("a", jobs(9), mark=mark(give_up=NOW - 1)), node("b", jobs(16))])
    assert marked(result) == {"a": "release", "b": "drain"}
    assert marked(plan([node("a", jobs(9)), node("b", jobs(16))], rests=result.rests)) == {"b": "drain"}


def test_a_lapsed_hold_bars_its_node_and_a_second_pauses_its_jobs():
    pool = [node("a", jobs(8)), node("b", jobs(8)), node("c", jobs(16))]
    a, b = (each._replace(mark=mark(ready=NOW - 20)) for each in pool[:2])
    assert marked(plan([a])) == {"a": "hold"}
    once = plan([a, pool[2]], chosen={"hold": 10})
    assert marked(once) == {"a": "release", "c": "drain"}
    rests = plan([pool[0], b], chosen={"hold": 10}, rests=once.rests).rests
    assert marked(plan(pool, rests=rests)) == {}
    assert marked(plan(pool, rests=[rest._replace(until=NOW + 5) for rest in rests])) == {"c": "drain"}
    assert marked(plan(pool, rests=[rest._replace(since=NOW - 100) for rest in rests])) == {"a": "hold"}


def test_a_silent_schedd_keeps_its_drain_until_it_stalls():
    old = mark(until=NOW + 5)
    running = [*jobs(8), *jobs(8, 1, preemptable=True)]
    assert plan([node("a", running, mark=old)], 0, silent_schedds=["ap"]).orders == {"a": old._replace(until=NOW + 600)}
    assert plan([node("a", running, mark=mark(give_up=0))], 0, silent_schedds=["ap"]).orders == {"a": None}


def test_of_two_agents_one_goes_on():
    def pool(other):
        return [node("a", jobs(12), mark=mark()), node("b", jobs(12), mark=mark(agent=other)), node("c", jobs(16))]

    assert plan(pool("earlier"), 3).orders == {"a": None}
    assert marked(plan(pool("other"), 3, chosen={"max_draining": 9})) == {"a": "drain", "c": "drain"}
    assert plan(pool("other")[1:], 3).orders == {}


def test_an_inhibit_file_is_posted_on_a_few_nodes_renewed_and_withdrawn():
    def orders(pool, inhibit_file="/etc/nodrain", **fields):
        return stops.orders(snapshot(pool, inhibit_file=inhibit_file, **fields), 600)

    own, other = Stop(NOW + 600, "me", "/etc/nodrain"), Stop(NOW + 9, "other", "/x")
    pool = [node("a", [], unfit="silent"), node("b", [], stops=[other]), *(node(name, []) for name in "cdef")]
    assert orders(pool, rests=[Rest(NOW + 1, "c")]) == {"b": [other, own], "d": [own], "e": [own]}
    pool[3:] = [each._replace(stops=[own]) for each in pool[3:]]
    assert orders(pool) == {}
    pool[5] = node("f", [], stops=[own._replace(until=NOW + 300), other])
    assert orders(pool) == {"f": [other, own]}
    assert orders(pool, "") == {"d": [], "e": [], "f": [other]}


def test_the_inhibit_file_of_any_agent_ends_drains():
    def pool(agent, until):
        posted = nodes.node({**AD, **startd.stop_attributes([Stop(until, agent, "/etc/nodrain")])}, NOW)
        return [node("a", jobs(12), mark=mark()), posted]

    stopped = plan(pool("other", NOW + 1))
    assert (stopped.orders, stopped.halt) == ({"a": None}, "/etc/nodrain exists on other")
    assert plan(pool("other", NOW), inhibit_file="/etc/nodrain").orders == {"a": None}
    assert marked(plan(pool("other", NOW))) == marked(plan(pool("me", NOW + 1))) == {"a": "drain"}


def test_the_ledger_counts_a_victim_once():
    ledger, running = Ledger(time=NOW - 60), [*jobs(8), *jobs(2, 540, preemptable=True)]
    first = plan([node("a", running)])
    ledger.enter(snapshot([node("a", running)]), first, 600)
    later = [node("a", running, mark=first.orders["a"])]
    ledger.time = NOW - 600
    ledger.enter(snapshot(later), plan(later), 600)
    assert (ledger.vacated, ledger.lost, ledger.idled) == (2, pytest.approx(0.3), 1)


SHAPES = st.builds(Shape, st.integers(1, 2), st.sampled_from([500, 4000]), st.just(0))
RUNNING = st.lists(st.tuples(st.integers(-5, 10**6), SHAPES, st.booleans()), max_size=8).map(
    lambda rows: [jobs(1, *row)[0] for row in rows]
)
WANTED = st.builds(Shape, st.integers(1, 17), st.integers(0, 33000), st.integers(0, 1))


@given(RUNNING, st.builds(Shape, st.integers(0, 6), st.integers(0, 9000)))
def test_no_set_of_victims_loses_less(running, need):
    def loss(chosen):
        return sum(victims.work(job, NOW) + 1 for job in chosen)

    subsets = (each for size in range(9) for each in itertools.combinations(running, size))
    enough = [each for each in subsets if all(sum(job.shape[axis] for job in each) >= need[axis] for axis in range(3))]
    chosen = victims.cheapest(running, need, NOW)
    assert (None if chosen is None else loss(chosen)) == min(map(loss, enough), default=None)


@given(st.lists(st.tuples(RUNNING, st.booleans()), max_size=3), st.integers(0, 3), WANTED)
def test_any_plan_is_safe(rows, waiting, shape):
    pool = [node(str(n), running, unfit="unfit" * unfit) for n, (running, unfit) in enumerate(rows)]
    result = plan(pool, waiting, shape, chosen={"max_draining": 9})
    assert result.verdicts.keys() == {each.name for each in pool}
    assert len(result.orders) <= waiting
    for each, order in marks_after(pool, result.orders):
        assert not each.unfit and each.total.holds(shape) and order.until == NOW + Settings().lease
        assert set(order.victims) <= {job.id for job in each.jobs if job.preemptable}


AD = {
    "Name": "slot1@a",
    "Cpus": 1,
    "Memory": 9,
    "TotalSlotCpus": 4,
    "TotalSlotMemory": 99,
    "LastHeardFrom": NOW,
    startd.POLICY: 1,
    startd.UPDATES: 300,
    "SlotID": 1,
    nodes.JOBS: ["3 90 0 5 1 70 60 9 zoë b@x ap#1.0#1@5"],
}


def test_a_slot_is_read_with_its_jobs_and_its_live_mark():
    ad = {**AD, **startd.attributes(mark(victims=("x",)), 1), "ShouldHibernate": True}
    found = nodes.node(ad, NOW)
    assert found.jobs == [Job("ap#1.0#1@5", 5, Shape(3, 90), Kind("zoë b@x", 3, 60, True), True)]
    assert (found.mark, found.unfit) == (mark(victims=("x",)), "")
    assert nodes.node(ad, NOW + 500).mark is None
    assert "another slot" in nodes.node({**ad, "SlotID": 2}, NOW).unfit


@pytest.mark.parametrize(
    ("extra", "why"),
    [
        ({"node_is_healthy": None}, "unhealthy"),
        ({"StartJobs": False}, "stopped"),
        ({"KILL_SIGNAL": "True"}, "emptied"),
        ({"EFFICIENT_DRAIN": True}, "emptied"),
        ({"Draining": True, "DrainReason": "kernel"}, "someone else (kernel)"),
        ({"PaddockMaintenance": "working"}, "maintenance"),
        ({"PaddockOffline": True}, "administrator"),
        ({"Offline": True}, "hibernating"),
        ({"ShouldHibernate": True, nodes.JOBS: []}, "hibernate"),
        ({"LastHeardFrom": NOW - 700}, "silent"),
        ({startd.POLICY: None}, "lacks the startd policy"),
        ({nodes.JOBS: [7]}, "cannot be read"),
    ],
)
def test_nodes_that_are_left_alone(extra, why):
    assert why in plan([nodes.node({**AD, **extra}, NOW)], shape=Shape(2)).verdicts["slot1@a"].why


def test_settings_as_people_type_them():
    typed = {"Max_Draining": " 10 % ", "hold": "5 min", "waste_budget": "", "observe_only": "Yes", "constraint": True}
    assert settings.parse(typed, "s") == Settings(max_draining=0.1, hold=300, observe_only=True, constraint="True")
    for bad in ({"interval": 60}, {"max_draining": 0.5}, {"max_large_share": 80}, {"inhibit_file": "x"}, {"holt": 1}):
        with pytest.raises(PaddockError, match=next(iter(bad))):
            settings.parse(bad, "s")


def test_a_held_room_is_not_given_up_for_an_older_queue():
    pool = [node("a", jobs(8), mark=mark(ready=NOW - 5)), node("b", jobs(16))]
    both = snapshot(pool)
    both.demands.append(Demand(Shape(12), 5, 0, frozenset("ab")))
    assert marked(planner.plan(both, Outlook(), Settings(max_draining=1))) == {"a": "hold"}


def test_records_come_back_as_they_were_saved(tmp_path, monkeypatch):
    for name in ("LEDGER", "RUNTIMES"):
        monkeypatch.setattr(records, name, str(tmp_path / name))
    history, lapsed = History(), plan([node("a", jobs(8), mark=mark(ready=1))])
    history.saw(jobs(3, owner="zoë", declared=60.0), NOW, 600)
    ledger = Ledger(idled=1.5, rests=lapsed.rests)
    records.save_history(history)
    records.save_ledger(ledger)
    assert ledger.rests and (records.load_history().records, records.load_ledger()) == (history.records, ledger)
