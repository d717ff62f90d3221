"""Any input gives a value or a PaddockError, and another spelling gives the same value."""

import base64
import contextlib
import json
import time

import pytest
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import (
    configfile,
    declaration,
    health,
    knobs,
    packages,
    parser,
    schedd,
    slots,
    startd,
    tokens,
)
from ansible_collections.paddock.batch.plugins.module_utils.maintain import planner
from ansible_collections.paddock.batch.plugins.plugin_utils import collector, maintain
from hypothesis import given, settings
from hypothesis import strategies as st

EXAMPLES = 40
WORDS = ["a", "A", "count", "cpus", "memory", "disk", "partitionable", "command", "period", "expr", "key", "exp", "iat"]
WORDS += ["auto", "25%", "1/4", "2G", "5m", "0", "8 cores", "custom", "~\0", "\ufeff", "$(A)", "\\", "1e999", "²", ""]
TEXT = st.sampled_from(WORDS) | st.text(max_size=12)
SCALAR = st.one_of(TEXT, st.none(), st.booleans(), st.integers(), st.floats(), st.dates())
FLAT = SCALAR | st.dictionaries(st.sampled_from(WORDS), SCALAR, max_size=3)
ANY = FLAT | st.lists(FLAT, max_size=2) | st.dictionaries(st.sampled_from(WORDS) | SCALAR, FLAT, max_size=2)
ROLE = {
    **dict.fromkeys(("knobs", "uid_domain", "allow_read", "content", "resources", "slots", "health_checks", "gpus")),
    **dict.fromkeys(("attributes", "start", "retirement", "memory_policy", "memory_limit", "negotiator")),
    "roles": "execute",
    "managers": "cm",
}


def role(**variables):
    declared = declaration.parse({**ROLE, **variables}, None)
    slots.check_fit(declared.layout, {"cpus": 8, "memory": 8000})
    return (
        [each.file() for each in declared.files({})],
        health.scripts(declared.checks),
        declared.main.content_assignments,
    )


def token(value):
    parts = (json.dumps(part, default=str, skipkeys=True).encode() for part in ({"kid": "k"}, value, ""))
    return tokens.grant(".".join(base64.urlsafe_b64encode(part).decode() for part in parts))


def query(name, value):
    return collector.Query.parse({"timeout": "1s", name: value}.get, {})


PARSERS = [
    *(lambda value, name=name: role(**{name: value}) for name in ROLE),
    *(lambda value, name=name: maintain.parse({"name": "a", name: value}) for name in maintain.DEFAULTS),
    *(lambda value, name=name: query(name, value) for name in ("collector", "constraint", "attributes", "timeout")),
    lambda value: collector.names_in_expressions({"a": value}, {}, []),
    lambda value: collector.names_in_expressions({}, {}, [value]),
    lambda value: collector.machines([{"Machine": value}, {"Machine": "a", "SlotID": value}], ["Machine"], len),
    lambda value: startd.plan(startd.Setting(), value, "why", None).file().file(),
    lambda value: startd.plan(startd.Setting(), "offline", value, None).file().file(),
    lambda value: startd.plan(startd.Setting(), None, None, value).file().file(),
    lambda value: parser.parse(f"A = {value}\n # at: {value}\n{value}"),
    lambda value: schedd.unfinished_in_log([f"101 {value}\n", f"103 1.0 JobStatus {value}\n"]),
    configfile.parse_name,
    packages.parse_version,
    token,
]


@settings(max_examples=EXAMPLES)
@given(ANY)
def test_any_input_gives_a_value_or_a_refusal(value):
    for parse in PARSERS:
        with contextlib.suppress(PaddockError):
            parse(value)


def test_a_token_with_a_time_that_is_no_number_is_no_token():
    assert token({"sub": "a", "exp": "soon"})["identity"] is None


@settings(max_examples=20)
@given(st.sampled_from(["", " ", "\t", "\r\n"]), st.sampled_from([str.lower, str.upper, str.title]), st.booleans())
def test_other_spellings(space, case, windows):
    def spelt(text):
        return f"{space}{case(text)}{space}"

    def saved(text):
        return "\ufeff" + text.replace("\n", "\r\n") if windows else text

    typed = role(
        roles=spelt("execute"),
        slots=[{spelt("count"): spelt("2"), spelt("memory"): spelt("1gib"), "partitionable": spelt("yes")}],
        knobs={f"{space}A": f"5{space}"},
        retirement=spelt("3d"),
        memory_policy=spelt("hard"),
        content=saved("B = é\nC = 1\n"),
        health_checks={"a": {spelt("command"): saved("true\nfalse\n"), "period": spelt("5m")}},
    )
    assert typed == role(
        slots=[{"count": 2, "memory": "1G", "partitionable": True}],
        knobs={"A": 5},
        retirement="3d",
        memory_policy="hard",
        content="B = é\nC = 1",
        health_checks={"a": {"command": "true\nfalse", "period": "300s"}},
    )
    roll = maintain.parse({"name": spelt("été"), "reboot": spelt("yes"), "lease": spelt("2h")})
    assert roll == maintain.parse({"name": "été", "reboot": True, "lease": "120m"})


@pytest.mark.parametrize(
    "parse",
    [
        lambda: planner.parse_limit("1" + " " * 65000 + "x"),
        lambda: knobs.expressions({"a": "1" + " " * 2**20 + "x"}, "start"),
        lambda: role(content="A = 1" + " " * 2**19 + "x" + "\n" * 2**18 + "B = 1"),
    ],
)
def test_long_blanks_take_no_long_time(parse):
    start = time.process_time()
    with contextlib.suppress(PaddockError):
        parse()
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    "variables",
    [
        {"health_checks": {"disk": "true", "Disk": "false"}},
        {"resources": {"card": 1, "Card": 2}},
        {"health_checks": {"disk": "true\0"}},
    ],
)
def test_what_would_be_misread_is_refused(variables):
    with pytest.raises(PaddockError, match=r"twice|NUL"):
        role(**variables)
