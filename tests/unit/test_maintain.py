import os
from dataclasses import replace

import pytest
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import startd
from ansible_collections.paddock.batch.plugins.module_utils.maintain import fitness
from ansible_collections.paddock.batch.plugins.module_utils.maintain.planner import (
    Entry,
    Limit,
    Node,
    parse_limit,
    plan,
)
from ansible_collections.paddock.batch.plugins.plugin_utils import maintain
from hypothesis import given
from hypothesis import strategies as st


def pool(*cores, **fields):
    return {f"n{n}": Node(f"n{n}", each, "reboot", **fields) for n, each in enumerate(cores)}


@given(st.lists(st.integers(1, 64), min_size=1, max_size=12), st.integers(1, 100), st.randoms(use_true_random=False))
def test_runs_that_overlap_or_die_never_pass_the_share_and_finish_every_node(cores, percent, random):
    """Each plan sees any earlier state of the nodes, and any part of it is carried out."""
    nodes, ledger, limit = pool(*cores), {}, Limit(percent=percent)
    allowed, history, served = limit.of(sum(cores)), [], []
    for run in range(30 + 3 * len(cores)):
        history.append(dict(nodes))
        unlucky = run < 30
        found = plan(ledger, random.choice(history) if unlucky else nodes, history[0].values(), limit, f"run{run}")
        ledger = found.ledger
        for host in found.advance:
            node, ticket = nodes[host], ledger[host].ticket
            if unlucky and random.random() < 0.4:
                continue
            if node.phase:
                served.append(host)
            closes = node.work and not node.phase and node.ticket != ticket
            work = "" if node.phase else node.work
            nodes[host] = replace(node, phase="draining" if closes else "", ticket=ticket, work=work)
        assert sum(node.cores for node in nodes.values() if node.phase) <= allowed
    assert sorted(served) == sorted(host for host, node in nodes.items() if node.cores <= allowed)
    assert (found.ledger, sorted(found.too_large)) == ({}, sorted(nodes.keys() - set(served)))


def test_the_default_takes_one_node_of_a_small_pool_and_the_emptiest_first():
    nodes = pool(8, 8, 8, jobs=2) | {"n1": Node("n1", 8, "reboot")}
    assert plan({}, nodes, [], Limit(), "t").advance == ["n1"]
    assert len(plan({}, pool(*[8] * 30), [], Limit(), "t").advance) == 3
    assert plan({}, nodes, [Node("offline", 8, idle=True)], Limit(), "t").advance == []
    assert plan({}, nodes, [], Limit(), "t", last=True).ledger == {}


def test_nodes_outside_the_run_count():
    others = [Node("a", 8), Node("b", 8, idle=True)]
    assert plan({}, pool(8, 8), others, Limit(percent=50), "t").advance == ["n0"]
    rebooting = {"c": Entry("old", "c", 8)}
    assert plan(rebooting, pool(8, 8), others, Limit(percent=50), "t").advance == []


def test_a_failure_or_a_silent_node_stops_all_but_what_has_begun():
    nodes = pool(8, 8, 8, 8)
    nodes["n1"], nodes["n2"] = replace(nodes["n1"], phase="draining"), replace(nodes["n2"], phase="working")
    for ledger, silent in (({"x": Entry("t", "x", 8, "no disk")}, []), ({"x": Entry("t", "x", 8)}, ["x"])):
        found = plan(ledger, nodes, [], Limit(percent=100), "u", silent)
        assert (found.advance, list(found.failures), sorted(found.ledger)) == (["n2"], ["x"], ["n1", "n2", "x"])


def test_only_a_visit_clears_a_failure():
    ledger, node = {"n0": Entry("t", "n0", 8, "no disk")}, Node("n0", 8, phase="draining", ticket="t")
    assert plan(ledger, {"n0": node}, [], Limit(), "u").failures
    assert not plan(ledger, {"n0": replace(node, visited=True)}, [], Limit(), "u").failures


def test_limits():
    assert [parse_limit(text).of(200) for text in (" 12.5 % ", "64 Cores", None)] == [25, 64, 20]
    for wrong in (25, 0.25, "0%", "101%", "1,5%", "0 cores", True):
        with pytest.raises(PaddockError, match="maintain_max_out"):
            parse_limit(wrong)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"reboot": "Yes"}, "need maintain_name"),
        ({"rebot": True}, "Did you mean maintain_reboot"),
        ({"name": "a", "tasks": "/no/such.yml"}, "is not a file"),
        ({"name": "a", "upgrade": "--purge"}, "is not a package"),
        ({"timeout": 720}, "has no unit"),
    ],
)
def test_bad_variables(given, message):
    with pytest.raises(PaddockError, match=message):
        maintain.parse(given)


def test_only_a_run_on_this_controller_is_seen_to_end():
    own = maintain.run_id(os.getpid())
    others = (own, own + "0", "", "7@far elsewhere 1")
    assert [maintain.is_alive(other, own) for other in others] == [True, False, None, None]


def test_slots_that_are_not_as_declared():
    slots = [{"name": "s", "totalcpus": 8.0, "totalgpus": 1, "slottypeid": 1, "slotbrokenreason": "no disk"}]
    assert list(fitness.slot_problems(slots, {"cpus": 4}, {1: 2}, {"gpus": 2})) == [
        "s is broken: no disk",
        "the slots have 1 of gpus, not 2",
        "the slots have 8 of cpus, not 4",
        "there are 1 slots of type 1, not 2",
    ]


def test_a_startd_keeps_what_is_not_given():
    old = startd.Setting("offline", '"disk"', {"Rack": '"r1"', "Old": "1"})
    assert startd.plan(old, None, None, {"rack": 2, "Old": None}) == replace(old, attributes={"rack": "2"})
    assert startd.plan(old, " Online", None, None) == startd.Setting(attributes=old.attributes)
    for wrong in (("offline", " ", {}), (None, "why", {}), ("off", "why", {}), (None, None, {"PaddockKey": 1})):
        with pytest.raises(PaddockError):
            startd.plan(startd.Setting(), *wrong)
