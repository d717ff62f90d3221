import pytest
from ansible_collections.paddock.batch.plugins.module_utils import cpulist, systemd, values
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from hypothesis import given
from hypothesis import strategies as st

GIB = 1024**3
TYPED = st.text("0123456789 .,-%kKmMgGiIbBsShd\t\r\n", max_size=12)
ANYTHING = st.one_of(TYPED, st.text(), st.integers(), st.floats(), st.booleans(), st.none(), st.lists(TYPED))


@pytest.mark.parametrize("typed", ["2G", "2GiB", "2 gb", " 2g\r\n", "2048M", "2Gi", "2.0G", "25%", "2\u00a0GB"])
def test_sizes_as_people_type_them(typed):
    assert values.size(typed, "size", 8 * GIB) == 2 * GIB


@pytest.mark.parametrize(
    ("typed", "cause"),
    [(512, "no unit"), ("1,5G", "point"), ("150%", "at most 100%"), (True, "boolean"), ("-1G", "not a size")],
)
def test_a_bad_size_names_the_cause(typed, cause):
    with pytest.raises(PaddockError, match=f"memory_max: .*{cause}"):
        values.size(typed, "memory_max", GIB)


@pytest.mark.parametrize(("typed", "seconds"), [("30s", 30), ("1h 30M", 5400), ("1.5 days", 129600), (0, 0)])
def test_durations(typed, seconds):
    assert values.duration(typed, "grace") == seconds


def test_what_yaml_made_of_a_clock_time_is_refused():
    with pytest.raises(PaddockError, match="no unit"):
        values.duration(720, "grace")


@pytest.mark.parametrize("typed", ["0-3, 8", "8 0 - 3", [0, "1-3", 8], "0,1,2,3,8,"])
def test_cpu_lists_as_people_type_them(typed):
    assert cpulist.render(cpulist.parse(typed)) == "0-3,8"


@given(st.frozensets(st.integers(0, cpulist.MAX_ID)))
def test_cpu_lists_round_trip(ids):
    assert cpulist.parse(cpulist.render(ids)) == ids


@pytest.mark.parametrize("typed", ["3-1", "0-99999999", "a", -1, 1.5, "1" * 100000], ids=range(6))
def test_bad_cpu_lists(typed):
    with pytest.raises(PaddockError, match="cpus"):
        cpulist.parse(typed)


@pytest.mark.parametrize(
    "parser", [values.size, values.duration, values.integer, values.names, cpulist.parse, systemd.service_names]
)
@given(ANYTHING)
def test_a_parser_answers_or_refuses_by_name(parser, typed):
    try:
        assert parser(typed, "the-name") is not None
    except PaddockError as error:
        assert str(error).startswith("the-name: ")


def test_keys_ignore_case_and_empty_values_but_not_doubles():
    assert values.options({" Soft ": 1, "hard": ""}, "policy", ["soft", "hard"]) == {"soft": 1}
    with pytest.raises(PaddockError, match="twice"):
        values.options({"soft": 1, "SOFT": 2}, "policy", ["soft"])


@given(st.text())
def test_quoted_text_stays_one_word_of_a_unit(text):
    inner = systemd.quote(text)[1:-1]
    assert not {"\n", "\r", '"'} & set(inner)
    assert "%" not in inner.replace("%%", "")
