"""The parsers of groups, cpusets, tasks and the OOM watch: a value or a refusal, and one value for all spellings."""

import contextlib
import json

import pytest
from ansible_collections.paddock.batch.plugins.module_utils.cgroup import declaration as groups
from ansible_collections.paddock.batch.plugins.module_utils.cgroup import settings
from ansible_collections.paddock.batch.plugins.module_utils.cpuset import declaration as cpusets
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.oom import history, kmsg, policy
from ansible_collections.paddock.batch.plugins.module_utils.task import group as task
from hypothesis import given
from hypothesis import strategies as st

GROUPS = {
    "batch/a": {
        "memory_max": "2G",
        "memory_high": "25%",
        "memory_low": "1G",
        "swap_max": 0,
        "cpu_weight": 50,
        "cpu_max": 1.5,
        "cpus": "0-3,8",
        "mems": 0,
        "pids_max": "max",
        "io_weight": 10,
        "max_cores": 2,
        "io_max": {"/dev/sda": {"wbps": "50M", "riops": 100}},
        "owner": "root",
        "services": ["a", "b"],
    }
}
WATCH = {
    "policies": {
        "batch/a": {"soft": 0.9, "hard": "99.9%", "grace": "90s", "command": ["true"]},
        "batch/condor": {"hard": 1.5, "short": 0.9},
    },
    "watch": ["batch", "web"],
    "protected": ["batch/db*"],
    "dry_run": True,
    "max_kills_per_minute": 20,
    "hook": "echo é",
    "timeout": "6m",
    "history": 50,
    "bases": ["htcondor"],
    "release": {"max_memory": "16G", "factor": 1.5, "count": 2, "delay": "1h30m"},
}
CASES = {
    "groups": (lambda typed: groups.parse(typed, 2**33), GROUPS),
    "reservations": (
        cpusets.parse_reservations,
        {
            "a": {"cores": 2, "numa_node": 0, "placement": "spread", "services": ["a"], "owner": "root"},
            "b": {"cpus": "1-2"},
        },
    ),
    "system": (cpusets.parse_system, {"cores": 1, "confine": True, "partition": False}),
    "task": (task.parse, {"parent": "batch/a", "memory": "2G", "cpu_weight": 5, "cpu_max": 0.5, "cores": 1, "pids": 9}),
    "watch": (policy.parse, WATCH),
}
# Names and commands are the user's own text, in which case counts.
NAMES = ("owner", "services", "parent", "watch", "protected")
VERBATIM = ("command", "hook", "bases")
KEYS = {*settings.KEYS, *settings.IO_KEYS, *cpusets.KEYS, *task.OPTIONS, *WATCH, *WATCH["release"]}
KEYS |= {"confine", "partition", "soft", "hard", "grace", "command", "short"}
AWKWARD = ["", "max", "default", "{", '{"a": 1}', "{" * 9, "1e9", "nan", "²", "٣", "é", "\0", "\udcff", "9" * 5000]
SCALARS = st.sampled_from([*AWKWARD, None, True, -1, 10**4000, 1e300, b"1G", "0%", "0s"]) | st.floats()
SCALARS |= st.text("0123456789 .,-%/@*GMkhms\r\n", max_size=8) | st.text(max_size=4) | st.integers()
JUNK = SCALARS | st.lists(SCALARS | st.just([{}]), max_size=2) | st.dictionaries(SCALARS, SCALARS, max_size=2)
SPACE = st.sampled_from(["", " ", "\t", "\r\n", "\u00a0"])
CASE = st.sampled_from([str.lower, str.upper, str.title])


@pytest.fixture(autouse=True, scope="module")
def any_machine():
    mounts = dict.fromkeys(("memory", "cpu", "pids"), "/")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(task, "host", lambda: task.Hierarchy("v2", mounts, True))
        yield


def spoilt(clean, draw):
    """With junk for one key or one value, at any depth."""
    if not isinstance(clean, dict) or (key := draw(st.sampled_from([*clean, None]))) is None:
        return draw(JUNK)
    if draw(st.integers(0, 5)) == 5:
        return {**clean, draw(SCALARS): clean[key]}
    return {**clean, key: spoilt(clean[key], draw)}


def respelt(clean, case, before, after, key=None):
    if key in VERBATIM:
        return clean
    if isinstance(clean, dict):
        return {
            f"{before}{case(name) if name in KEYS else name}{after}": respelt(each, case, before, after, name)
            for name, each in reversed(clean.items())
        }
    if isinstance(clean, list):
        return f",{after}".join(reversed(clean))
    return f"{before}{clean if key in NAMES else case(str(clean))}{after}"


@pytest.mark.parametrize("name", CASES)
@given(st.data())
def test_any_input_gives_a_value_or_a_refusal(name, data):
    parse, clean = CASES[name]
    with contextlib.suppress(PaddockError):
        assert parse(spoilt(clean, data.draw)) is not None


@pytest.mark.parametrize("name", CASES)
@given(CASE, SPACE, SPACE, st.booleans())
def test_a_respelling_gives_the_clean_result(name, case, before, after, as_text):
    parse, clean = CASES[name]
    typed = respelt(clean, case, before, after)
    assert parse(f"{before}{json.dumps(typed)}{after}" if as_text else typed) == parse(clean)


@given(st.data())
def test_the_watch_reads_back_what_was_stored(data):
    try:
        config = policy.parse(spoilt(WATCH, data.draw))
    except PaddockError:
        config = policy.parse(WATCH)
    assert policy.parse(json.loads(json.dumps(policy.spell(config)))) == config


def test_the_watch_stores_one_spelling():
    typed = {"timeout": "0.1 Hours", "dry_run": "no", "policies": {"/a/": {"soft": "99.9 %", "grace": "30 Sec"}}}
    assert policy.spell(policy.parse(typed)) == {"timeout": "360s", "policies": {"a": {"soft": 0.999}}}


@given(st.binary(max_size=12), st.binary(max_size=12))
def test_any_name_in_the_kernels_log_is_read_back(group, process):
    def logged(name):
        return "".join(chr(byte) if 32 <= byte < 127 and byte != 92 else f"\\x{byte:02x}" for byte in name)

    fields = f"global_oom,task_memcg=/{logged(group)},task={logged(process)},pid=7,uid=8"
    incident = kmsg.Parser().feed(f"6,1,2,-;oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),{fields}\n")
    assert (incident.victim, incident.process["name"]) == tuple(
        name.decode(errors="surrogateescape") for name in (group, process)
    )


@pytest.mark.parametrize("line", [b"\xff", b"[]", b'{"format": 1}', b"[" * 99999, b"\0" * 9], ids=range(5))
def test_a_damaged_line_of_the_history_costs_no_other(tmp_path, line):
    record = history.new("oom", cgroup="é", kills=1)
    (tmp_path / "history").write_bytes(b"\xef\xbb\xbf" + json.dumps(record).encode() + b"\r\n" + line + b"\n")
    assert list(history.newest_first(str(tmp_path / "history"))) == [record]
