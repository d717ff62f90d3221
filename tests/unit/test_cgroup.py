import pytest
from ansible_collections.paddock.batch.plugins.module_utils.cgroup import cpusets, declaration, paths
from ansible_collections.paddock.batch.plugins.module_utils.cgroup.declaration import Request
from ansible_collections.paddock.batch.plugins.module_utils.cgroup.record import Record
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from hypothesis import given
from hypothesis import strategies as st

GIB = 1024**3
NAMES = st.sampled_from(["tasks", "_tasks", "a-b", "a", "cpu", "memory.max", "x2d", "cgroup.procs"])
PATHS = st.lists(NAMES, min_size=1, max_size=4).map("/".join)
IDS = st.frozensets(st.integers(0, 5), min_size=1)
TREE = ["a", "a/b", "a/b/c", "a/d", "e"]


def resolve(old, groups, **options):
    return declaration.resolve(old, Request(declaration.parse(groups, GIB), **options), existing=())


@given(PATHS, st.booleans())
def test_real_paths_lead_back_and_meet_no_control_file(path, slices):
    real = paths.real(paths.parse(path), slices)
    assert paths.logical(real, slices) == path
    assert not {"tasks", "memory.max", "cgroup.procs"} & set(real.split("/"))


@given(st.text("ab./\\ \n\0-", max_size=10))
def test_no_path_leaves_the_hierarchy(typed):
    try:
        path = paths.parse(typed)
    except PaddockError as error:
        assert str(error).startswith("path: ")
    else:
        assert not {"", ".", ".."} & set(path.split("/"))
        assert not {"\n", "\0", " ", "\\"} & set(path)


@pytest.mark.parametrize("typed", ["../x", "/sys/fs/cgroup/x", "a.slice", "system/x", "a/" * 17, "é", "", "a" * 300])
def test_refused_paths(typed):
    with pytest.raises(PaddockError, match="path"):
        paths.parse(typed)


def test_too_many_groups_are_refused():
    with pytest.raises(PaddockError, match="limit of 20000"):
        declaration.parse(dict.fromkeys(range(20001)), GIB)


def test_built_in_groups_yield_to_the_users():
    assert declaration.parse({}, GIB, built_in=True)["batch/condor"] == {"services": ["condor.service"]}
    both = declaration.parse({"batch/condor": {"services": "squid"}}, GIB, built_in=True)["batch/condor"]
    assert both == {"services": ["condor.service", "squid.service"]}
    assert declaration.parse({"pool": {"services": "condor"}}, GIB, built_in=True)["batch/condor"] == {}
    assert not declaration.parse({"batch/condor": {"services": []}}, GIB, built_in=True)["batch/condor"]["services"]


@pytest.mark.parametrize("typed", ["Batch", "BATCH/tasks", "batch/Shared"])
def test_a_twin_in_another_letter_case_is_refused(typed):
    with pytest.raises(PaddockError, match=r"letter case .* Did you mean batch"):
        declaration.resolve(Record(), Request(declaration.parse({typed: {}}, 0, built_in=True)), ())


def test_a_service_has_one_group():
    with pytest.raises(PaddockError, match="both a and b"):
        resolve(Record(), {"a": {"services": "squid"}, "b": {"services": ["squid.service"]}})


def test_removal_takes_the_parents_that_were_only_implied():
    old = resolve(Record(), {"a/b/c": {}, "a/d": {}}).record
    assert resolve(old, {"a/b/c": {}}, absent=True).remove == ["a/b", "a/b/c"]


def test_percentages_ignore_the_few_pages_that_a_reboot_moves():
    assert declaration.steady_memory(64 * GIB, 64 * GIB - 8192) == 64 * GIB
    assert declaration.steady_memory(64 * GIB, 32 * GIB) == 32 * GIB


@st.composite
def nested(draw):
    ids = {"": frozenset(range(6))}
    for path in TREE:
        ids[path] = draw(IDS) & ids[paths.parent(path)] or ids[paths.parent(path)]
    return ids


@given(nested(), IDS, IDS)
def test_v1_cpusets_stay_nested_and_never_empty(current, for_a, for_e):
    final = cpusets.retarget(current, {"a": for_a, "a/d": None, "e": for_e})
    state = dict(current)
    for group, old, new in cpusets.steps(current, final):
        assert state[group] == old
        state[group] = new
        assert all(state[path] and state[path] <= state[paths.parent(path)] for path in TREE)
    assert state == final
    assert (final["a"], final["a/d"], final["e"]) == (for_a, for_a, for_e)
