import re

import pytest
from ansible_collections.paddock.batch.plugins.filter.classad_quote import classad_quote
from ansible_collections.paddock.batch.plugins.module_utils.cgroup.record import Group
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import (
    checks,
    classads,
    clauses,
    configfile,
    credentials,
    daemons,
    knobs,
    packages,
    parser,
    schedd,
    security,
    sizing,
    slots,
    tokens,
)
from hypothesis import given
from hypothesis import strategies as st

GIB = 2**30


@given(st.text(st.sampled_from('a$()[\\" é#') | st.characters()))
def test_quoted_text_is_one_line_with_no_macro_or_is_refused(text):
    if re.search(classads.CONTROL, text):
        with pytest.raises(PaddockError, match="line break"):
            classads.quote(text)
    else:
        assert not re.search(r"\$\w*[(\[]|\n|\\$", classads.quote(text))


def test_the_filter_keeps_types_and_never_makes_an_expression():
    value = [1, 2.5, True, None, "7", {"expr": 'a"b'}]
    assert classad_quote(value) == '{1, 2.5, true, undefined, "7", [expr = "a\\"b"]}'


def test_knobs_as_people_type_them():
    assert knobs.parse({" a ": " 5 \r\n", "B": True, "C": None, "STARTD.D": ["x", 2]}) == {
        "a": "5",
        "B": "true",
        "C": "",
        "STARTD.D": "x, 2",
    }
    assert knobs.expressions({"a": "x &&\r\n  y\n", "dropped": None}, "start") == {"a": "x && y"}


@pytest.mark.parametrize(
    "bad",
    [{"A": "1\rB = 2"}, {"A": ["1\nB=2"]}, {"A B": 1}, {"use": "role:submit"}, {"a": 1, "A": 2}, {"A": {}}, ["A"]],
)
def test_bad_knobs_are_refused(bad):
    with pytest.raises(PaddockError, match="knobs"):
        knobs.parse(bad)


@pytest.mark.parametrize(
    "name", ["../x", ".hidden", "a b", "50-paddock", "zzz-paddock-policy.conf", "60-paddock-defrag"]
)
def test_bad_file_names_are_refused(name):
    with pytest.raises(PaddockError, match="name"):
        configfile.parse_name(name)


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("A = include\n# include : x\nB = a ||", False),
        ("  INCLUDE ifexist : /x", True),
        ("inc\\\nlude command : x", True),
        ("$(NAME) = x", True),
        ("A = /bin/x |", True),
        ("local_config_dir = /x", True),
    ],
)
def test_what_could_run_a_command(text, runs):
    assert checks.may_run_commands(text) == runs


def view(**raw):
    return parser.parse("".join(f"{k} = {v}\n # at: /f, line 1\n # expanded: {v}\n" for k, v in raw.items()))


def test_a_subsystems_knob_wins_and_only_some_knobs_need_a_restart():
    seen = view(**{"Memory": 1, "STARTD.MEMORY": 2, "SCHEDD.NUM_CPUS": 3, "MACHINE_RESOURCE_GPUs": 4, "START": 5})
    assert knobs.needing_restart(seen, "startd") == {"MEMORY": "2", "MACHINE_RESOURCE_GPUS": "4"}


def test_the_epilogue_reaches_a_slot_types_own_policy():
    epilogue, _ = clauses.epilogue(view(PADDOCK_HAS_CLAUSES=1, SLOT_TYPE_2_START="x"))
    assert b"SLOT_TYPE_2_START = ($(SLOT_TYPE_2_START)) && $(PADDOCK_START:true)" in epilogue.content
    assert not any(file.present for file in clauses.epilogue(view(START="x")))


def test_a_worker_gets_nothing_that_another_host_has():
    manager, one, two = (
        credentials.derive("secret", roles, name)
        for roles, name in ((["manager"], "cm"), (["execute"], "ep1"), (["execute"], "ep2"))
    )
    assert set(one) == {"token", "host_key"}
    assert len({manager["pool_key"], manager["seed"], one["host_key"], two["host_key"]}) == 4
    assert tokens.signed_by(one["token"], tokens.Key("k", manager["pool_key"].encode()))
    assert not tokens.signed_by(one["token"], tokens.Key("k", one["host_key"].encode()))
    assert security.generation(one) != security.generation(credentials.derive("other", ["execute"], "ep1"))


@given(st.text())
def test_any_text_is_safely_no_token(text):
    assert tokens.grant(text)["identity"] is None
    assert not tokens.signed_by(text, tokens.Key("k", b"x"))


def groups(**limits):
    declared = {"batch": None, "batch/condor": None, **{path.replace("_", "/"): gib for path, gib in limits.items()}}
    return {path: Group({"memory_max": gib * GIB} if gib else {}) for path, gib in declared.items()}


@pytest.mark.parametrize(
    ("limits", "gib"),
    [
        ({}, 100),
        ({"batch": 90, "batch_tasks": 10}, 80),
        ({"batch": 90, "batch_condor": 20, "batch_tasks": 10}, 20),
        ({"web": 30, "batch": 90, "batch_a": None, "batch_a_b": 5}, 65),
        ({"batch": 50, "batch_tasks": 60}, 5),
    ],
)
def test_memory_is_what_the_groups_leave(limits, gib):
    warnings = []
    room = min(gib * GIB * 3 // 100, 2 * GIB)
    assert sizing.memory("batch/condor", groups(**limits), 100 * GIB, warnings) == (gib * GIB - room) // 2**20
    assert bool(warnings) == (gib == 5)


def test_a_pending_limit_counts():
    pending = {**groups(), "batch": Group({"memory_max": 8 * GIB}, pending_memory=2 * GIB)}
    assert sizing.memory("batch/condor", pending, 100 * GIB, []) == 2048 - 128


def test_cpus_are_the_shared_pool_under_any_ceiling():
    online, pools = frozenset(range(16)), {"batch": {"cpus": "2-15", "shared": "6-15"}}
    assert sizing.cpus("batch/condor", groups(), {}, online) == 16
    assert sizing.cpus("batch/condor", groups(), pools, online) == 10
    assert sizing.cpus("batch/condor", {"batch": Group({"cpu_max": 4.5})}, pools, online) == 4


def test_slots():
    layout = slots.layout([{"Count": "2", "cpus": "25 %", "memory": "1.5g", "GPUs": 1}, {"partitionable": "yes"}], {})
    assert (layout["SLOT_TYPE_1"], layout["SLOT_TYPE_2"]) == ("cpus=25%, memory=1536, gpus=1", "auto")
    slots.check_fit(layout, {"cpus": 8, "memory": 4000})
    with pytest.raises(PaddockError, match="memory"):
        slots.check_fit(layout, {"cpus": 8, "memory": 3000})
    with pytest.raises(PaddockError, match="Did you mean cpus"):
        slots.layout([{"cpu": 1}], {})


@pytest.mark.parametrize(
    ("release", "version", "package", "repository"),
    [
        ("ID=debian\nVERSION_CODENAME=trixie", "23.9.6", "condor=23.9.6[-+~]*", None),
        ("ID=debian\nVERSION_CODENAME=trixie", "25.3", "condor=25.3.*", "M/debian/htcondor-25.x-trixie.list"),
        ("ID=ubuntu\nUBUNTU_CODENAME=jammy", "", "condor", "M/ubuntu/htcondor-25.0-jammy.list"),
        (
            'ID=rocky\nID_LIKE="rhel fedora"\nVERSION_ID="10.0"',
            "24.0",
            "condor-24.0.*",
            "M/24.0/htcondor-release-current.el10.noarch.rpm",
        ),
    ],
)
def test_where_the_package_comes_from(release, version, package, repository):
    plan = packages.plan("auto", version, packages.os_release(release), "M/")
    assert (plan["package"], plan.get("repository")) == (package, repository)


def test_a_version_is_a_prefix_of_whole_numbers():
    assert packages.satisfies("25.1.0", "25.1") and not packages.satisfies("25.14.1", "25.1")
    with pytest.raises(PaddockError, match="quotes"):
        packages.parse_version(24.10)


def test_a_queues_log_is_replayed():
    log = ["101 0.0 Job Machine", "101 01.-1 Job Machine", "103 01.-1 JobStatus 1"]
    log += [f"101 1.{n} Job Machine" for n in range(5)]
    log += ["103 1.0 JobStatus 2", "103 1.0 LastJobStatus 4", "103 1.1 JobStatus 4", "103 1.2 JobStatus 3", "102 1.3"]
    assert schedd.unfinished_in_log([*(f"{line}\n" for line in log), "103 1."]) == ["1.0", "1.4"]


@pytest.mark.parametrize(
    ("failures", "shown", "expected"),
    [
        (2, {}, "7"),
        (9, {"!(idle)": [{"Name": "slot1_1"}]}, None),
        (9, {"Draining =?= true": [{"DrainReason": "ours", "DrainingRequestId": 3}]}, "3"),
        (9, {"Draining =?= true": [{"DrainReason": "theirs", "DrainingRequestId": 3}]}, "refused"),
    ],
    ids=["the busy slot has gone", "a job has come", "the answer was lost", "somebody was quicker"],
)
def test_a_drain_that_fails(monkeypatch, failures, shown, expected):
    answers = iter([*[None] * failures, "7"])

    def drain(*_):
        if answer := next(answers):
            return answer
        raise PaddockError("refused")

    monkeypatch.setattr(daemons.bindings, "drain", drain)
    monkeypatch.setattr(daemons.time, "sleep", lambda _: None)
    monkeypatch.setattr(daemons, "address", lambda: "<here>")
    monkeypatch.setattr(daemons, "slots", lambda _, constraint, at=None: shown.get(constraint, []))
    try:
        found = daemons.drain("ours", "idle")
    except PaddockError as error:
        found = str(error)
    assert found == expected
