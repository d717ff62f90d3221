import pytest
from ansible_collections.paddock.batch.plugins.module_utils import cpulist
from ansible_collections.paddock.batch.plugins.module_utils.cpuset import declaration, placement, pools, v1, v2, view
from ansible_collections.paddock.batch.plugins.module_utils.cpuset.ledger import Ledger, Reservation
from ansible_collections.paddock.batch.plugins.module_utils.cpuset.placement import Want
from ansible_collections.paddock.batch.plugins.module_utils.cpuset.pools import Machine, Pool
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from hypothesis import given
from hypothesis import strategies as st

from tests.topologies import topology

TOPOLOGIES = st.builds(topology, *[st.integers(1, 3)] * 2, st.integers(1, 4), st.sampled_from([1, 2, 4]), st.booleans())
WANTS = st.builds(Want, st.integers(1, 4), st.just(""), st.sampled_from([None, None, 0, 1]), st.booleans())
DECLARATIONS = st.dictionaries(st.sampled_from(["a", "b", "c", "system"]), WANTS, max_size=4)
SMALL = topology(2, 1, 2, 2)


def ids(text):
    return cpulist.parse(text)


def declare(old, cpus, reservations, system=None):
    request = declaration.Request(None, declaration.parse_system(system), declaration.parse_reservations(reservations))
    return declaration.resolve(old, request._replace(purge=True), cpus)


def fitting(cpus, wants):
    """A ledger with as many of the requests as fit, added one by one. No step may move an earlier one."""
    ledger = Ledger("batch")
    for name, want in wants.items():
        new = Reservation(want, frozenset(), declared=True)
        request = {"system": declaration.System(new)} if name == "system" else {"reservations": {name: new}}
        try:
            grown = declaration.resolve(ledger, declaration.Request(**request), cpus)
        except PaddockError:
            continue
        assert ledger.holdings.items() <= grown.holdings.items()
        ledger = grown
    return ledger


@given(TOPOLOGIES, DECLARATIONS)
def test_requests_get_whole_disjoint_cores_and_leave_a_shared_cpu(cpus, wants):
    try:
        placed = placement.place(cpus, (), wants)
    except PaddockError as error:
        assert "Free CPUs" in str(error)
        assert sum(want.cores for want in wants.values()) >= len({cpu.core for cpu in cpus}) or any(
            want.numa_node is not None for want in wants.values()
        )
        return
    assert sum(map(len, placed.values())) == len(frozenset().union(*placed.values())) < len(cpus)
    for name, want in wants.items():
        cores = {cpu.core for cpu in cpus if cpu.id in placed[name]}
        assert len(cores) == want.cores
        assert placed[name] == {cpu.id for cpu in cpus if cpu.core in cores and want.numa_node in (None, cpu.node)}


@given(TOPOLOGIES, st.sets(st.integers(0, 40), max_size=8), st.integers(1, 5), st.booleans())
def test_pack_uses_one_cache_or_node_if_it_can_and_spread_all_nodes(cpus, taken, count, spread):
    broken = {cpu.core for cpu in cpus if cpu.id in taken}
    free = [cpu for cpu in cpus if cpu.id == cpu.core and cpu.core not in broken]
    if len(free) <= count:
        return
    got = placement.place(cpus, taken, {"a": Want(count, spread=spread)})["a"]
    assert got.isdisjoint(taken)
    for level in ("node",) if spread else ("node", "cache"):
        room, used = [getattr(cpu, level) for cpu in free], {getattr(cpu, level) for cpu in cpus if cpu.id in got}
        if spread:
            assert len(used) == min(count, len(set(room)))
        elif max(map(room.count, room)) >= count:
            assert len(used) == 1


@given(TOPOLOGIES, DECLARATIONS, st.sets(st.integers(1, 12)))
def test_pools_stay_disjoint_and_the_shared_one_never_empties_whatever_is_offline(cpus, wants, offline):
    online = [cpu for cpu in cpus if cpu.id not in offline]
    ledger = fitting(cpus, wants)
    divided = pools.divide(ledger, Machine(online, frozenset(cpu.node for cpu in cpus)))
    parts = [divided.system, divided.shared.cpus, *(pool.cpus for pool in divided.reserved.values())]
    assert divided.shared.cpus
    assert sorted(cpu for part in parts for cpu in part) == [cpu.id for cpu in online]
    assert bool(divided.problems) >= bool(ledger.taken & offline)
    for name, pool in divided.reserved.items():
        assert pool.cpus == ledger.reservations[name].cpus - offline
        assert pool.mems == {cpu.node for cpu in online if cpu.id in pool.cpus}


def test_a_thread_that_comes_online_joins_its_core():
    ledger = declare(Ledger("batch"), [cpu for cpu in SMALL if cpu.id == cpu.core], {"a": {"cores": 1}})
    assert pools.divide(ledger, Machine(SMALL, ids("0"))).reserved == {"a": Pool(ids("6-7"), ids("0"))}


def test_a_resized_reservation_keeps_its_cores_and_others_stay():
    cpus = topology(2, 1, 4, 1)
    old = declare(Ledger("batch"), cpus, {"a": {"cpus": "1-2"}, "b": {"cores": 1, "numa_node": 1}}, {"cores": 1})
    new = declare(old, cpus, {"a": {"cores": 3}, "b": {"cores": 1, "numa_node": 1}}, {"cores": 1})
    assert {name: each.cpus for name, each in new.holdings.items()} == {"system": {0}, "a": {1, 2, 3}, "b": {7}}


def test_changed_requests_do_not_take_each_others_cores():
    had = {"a": ids("14-15"), "b": ids("12-13")}
    placed = placement.place(topology(2, 1, 8, 1), (), {"a": Want(4), "b": Want(3), "n": Want(1, numa_node=1)}, had)
    assert all(had[name] < placed[name] for name in had)
    assert len(frozenset().union(*placed.values())) == 8


def test_a_declaration_goes_around_run_time_reservations():
    old = Ledger("batch", reservations={"live": Reservation(Want(1), ids("6-7"))})
    assert declare(old, SMALL, {"a": {"cores": 1}}).taken == ids("4-7")
    with pytest.raises(PaddockError, match="made at run time"):
        declare(old, SMALL, {"live": {"cores": 1}})


@pytest.mark.parametrize(
    ("reservations", "message"),
    [
        ({"a": None}, "either cores"),
        ({"a": {"cores": 1, "cpus": 1}}, "either cores"),
        ({"a": {"core": 1}}, "Did you mean cores"),
        ({"a": {"cores": 0}}, "out of range"),
        ({"a": {"cpus": "9"}}, "9: offline or not on this host"),
        ({"a": {"cpus": "0-7"}}, "no CPU"),
        ({"a": {"cpus": 1}, "b": {"cpus": "1-2"}}, "1: already held"),
        ({"a": {"cpus": 1, "numa_node": 0}}, "goes with cores"),
        ({"a": {"cores": 1, "numa_node": 5}}, "no CPU on NUMA node 5"),
        ({"a": {"cores": 3, "numa_node": 1}}, "Free whole cores: 2 on node 0, 2 on node 1"),
        ({"a": {"cores": 1, "owner": "no-such-user"}}, "no user"),
        ({"a": {"cores": 1, "services": "x"}, "b": {"cores": 1, "services": ["x.service"]}}, "in both"),
        ({"../a": {"cores": 1}}, "not a reservation's name"),
        ({"system": {"cores": 1}}, "Paddock's own"),
        (["a"], "not a mapping"),
    ],
)
def test_bad_declarations_are_named(reservations, message):
    with pytest.raises(PaddockError, match=message):
        declare(Ledger("batch"), SMALL, reservations)


@given(*[st.frozensets(st.integers(0, 5), min_size=1, max_size=5)] * 2)
def test_v1_accepts_every_step_and_no_job_is_left_without_a_cpu(before, after):
    every = frozenset(range(6))

    def lists(shared):
        return {"b": every, "b/shared": shared, "b/reserved": every - shared, "b/reserved/a": every - shared}

    now = {"": every, **lists(before), "b/shared/job": before}
    for real, old, new in v1.steps(dict(now), lists(after)):
        assert now[real] == old and new
        now[real] = new
        assert all(cpus <= now[each.rpartition("/")[0]] for each, cpus in now.items())
        if before & after and before | after != every:
            assert now["b/shared/job"].isdisjoint(now["b/reserved/a"])
    assert now == {"": every, **lists(after), "b/shared/job": after}


def test_on_v2_only_the_way_to_a_pinned_task_is_widened():
    shared, own = Pool(ids("0-5"), ids("0-1")), Pool(ids("6-7"), ids("1"))
    tree = {"b": ["b/condor", "b/t"], "b/t": ["b/t/h", "b/t/service"], "b/t/h": ["b/t/h/shared", "b/t/h/task"]}
    targets = v2.spread_down("b", pools.Pools(ids(""), shared, {"task": own}, []), {"b/t/h/task": own}, tree.get)
    assert {real: cpulist.render(pool.cpus) for real, pool in targets.items()} == {
        **dict.fromkeys(("b", "b/t", "b/t/h"), "0-7"),
        **dict.fromkeys(("b/condor", "b/t/service", "b/t/h/shared"), "0-5"),
        "b/t/h/task": "6-7",
    }


def test_the_map_shows_a_split_core():
    ledger = declare(Ledger("batch"), SMALL, {"a": {"cpus": 3}})
    assert "[2 shared | 3 a]" in view.draw(view.summarise(ledger, Machine(SMALL, ids("0-1"))))
