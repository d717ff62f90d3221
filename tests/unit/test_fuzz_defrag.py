"""Any input to defrag's parsers gives a value or a PaddockError, and a respelling gives the clean result."""

import contextlib
import gzip
import json
from dataclasses import asdict

import pytest
from ansible_collections.paddock.batch.plugins.module_utils import storage
from ansible_collections.paddock.batch.plugins.module_utils.defrag import nodes, planner, records, settings, startd
from ansible_collections.paddock.batch.plugins.module_utils.defrag.model import Demand, Mark, Shape, Snapshot
from ansible_collections.paddock.batch.plugins.module_utils.defrag.runtimes import EDGES, Outlook
from ansible_collections.paddock.batch.plugins.module_utils.defrag.settings import Settings
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import tokens
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag import traces, workloads
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.traces import Task
from hypothesis import given
from hypothesis import strategies as st

NOW = 10**9
NUMBERS = st.sampled_from([0, -1, 1, 0.5, 8, NOW, 2**63, 10**400, 1e300, 1e-300, float("inf"), float("nan")])
SCALARS = st.none() | st.booleans() | NUMBERS | NUMBERS.map(str) | st.text("0159.%smh/ é\0-", max_size=6)
ANYTHING = SCALARS | st.lists(SCALARS | st.lists(SCALARS, max_size=4), max_size=4) | st.just({"a": 1})
SLOT = {"Name": "slot1@a", "SlotID": 1, "LastHeardFrom": NOW, "Cpus": 1, "Memory": 9, "GPUs": 0}
SLOT |= {"TotalSlotCpus": 4, "TotalSlotMemory": 99, startd.POLICY: 1, startd.UPDATES: 300, startd.STOPS: []}
SLOT |= startd.attributes(Mark("me", Shape(4), "ap", NOW - 9, NOW + 9, NOW + 9), 1)
SLOT |= {nodes.JOBS: ["3 90 0 5 1 70 60 9 zoë@x ap#1.0#1@5"]}
JOB = {"QDate": 5, "JobCurrentStartDate": 10, "CompletionDate": 110, "RequestCpus": 2, "RequestMemory": 2}
JOB |= {"AllowedJobDuration": 200, "Owner": "zoë"}
SWF = "1 5 0 100 2 -1 -1 2 200 1024 1 zoë 1 -1 1 -1 -1 -1"
TOKEN = tokens.mint(tokens.Key("POOL", b"key"), "cm", "defrag@cm")


def edits(sound):
    """A sound mapping with a few of its values replaced by anything."""
    return st.dictionaries(st.sampled_from(sorted(sound)), ANYTHING, max_size=2).map(lambda new: {**sound, **new})


def words(text):
    return edits(dict(enumerate(text.split()))).map(lambda fields: " ".join(map(str, fields.values())))


def plan(node, outlook=None, rests=(), chosen=None):
    demands = [Demand(Shape(4), 2, NOW - 60, frozenset([node.name]))]
    snapshot = Snapshot(NOW, "me", [node], demands, rests=rests)
    return planner.plan(snapshot, Outlook() if outlook is None else outlook, chosen or Settings())


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "file"
    with pytest.MonkeyPatch.context() as patch:
        for module, name in ((records, "LEDGER"), (records, "RUNTIMES"), (settings, "PATH")):
            patch.setattr(module, name, str(path))
        yield path


@given(edits(dict.fromkeys(settings.PARSERS)) | ANYTHING)
def test_settings_that_are_accepted_are_stored_and_planned_with(file, given):
    try:
        chosen = settings.parse(given, "settings")
    except PaddockError:
        return
    file.write_text(storage.dump(asdict(chosen), settings.FORMAT))
    assert settings.load() == chosen
    assert plan(nodes.node(SLOT, NOW), chosen=chosen).verdicts


@given(edits(asdict(Settings())))
def test_stored_settings_are_sound_or_refused(file, stored):
    file.write_text(storage.dump(stored, settings.FORMAT))
    with contextlib.suppress(storage.Damaged):
        assert plan(nodes.node(SLOT, NOW), chosen=settings.load()).verdicts


@given(st.sampled_from(["", "\ufeff", " \n", "# é\r\n"]), st.sampled_from(["", "\r\n", " \n\n"]), st.text(max_size=9))
def test_a_token_is_found_or_refused_and_never_shown(before, after, junk):
    assert settings.token(before + TOKEN + after) == TOKEN
    for text in (f"{junk}{TOKEN}x.", f"{TOKEN}\n{TOKEN}"):
        try:
            assert not settings.token(text) or junk.strip().startswith("#")
        except PaddockError as error:
            assert TOKEN[-20:] not in str(error)


@given(edits(SLOT) | words(SLOT[nodes.JOBS][0]).map(lambda job: {**SLOT, nodes.JOBS: [job]}))
def test_no_slot_ad_stops_the_planner(ad):
    node = nodes.node(ad, NOW)
    result = plan(node)
    assert node.name in result.verdicts
    assert all(startd.attributes(mark, 1) for mark in result.orders.values())


RECORD = {"kind": ["zoë@x", 3, 60, True], "ends": [1] * len(EDGES), "seconds": [9] * len(EDGES), "stopped": 1}


@given(edits(asdict(records.Ledger())), edits(RECORD) | ANYTHING, SCALARS)
def test_damaged_records_never_stop_the_agent(file, ledger, record, number):
    file.write_text(storage.dump(ledger, records.FORMAT))
    node, found = nodes.node(SLOT, NOW), records.load_ledger()
    found.enter(Snapshot(NOW, "me", [node], []), plan(node, rests=found.rests), 600)
    for each in (record, {**RECORD, "ends": [number] * len(EDGES)}):
        file.write_text(storage.dump({"kinds": [each]}, records.FORMAT))
        assert plan(node, Outlook(records.load_history())).verdicts


@given(words(SWF).map(str.encode) | edits(JOB).map(lambda ad: json.dumps([ad]).encode()) | st.binary(max_size=20))
def test_any_log_is_read_or_refused(file, content):
    file.write_bytes(content)
    with contextlib.suppress(PaddockError):
        log = traces.read(str(file))
        assert all(task.runtime > 0 and task.cpus > 0 and task.memory >= 0 for task in log)
        assert workloads.replay(log, 2, 8, 1000, 1).arrivals


@given(
    st.sampled_from([SWF, json.dumps([JOB], indent=1, ensure_ascii=False), json.dumps(JOB).lower()])
    | st.just(json.dumps({key: f" {value} " if key != "Owner" else value for key, value in JOB.items()})),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_a_respelt_log_gives_the_clean_result(file, text, line_end, encoding, pack):
    file.write_bytes(pack(f"\n {text}\n".replace("\n", line_end).encode(encoding)))
    assert traces.read(str(file)) == [Task(5, 100, 2, 2, "zoë", 200, True)]


def test_a_mix_of_too_many_jobs_is_refused_before_it_is_made():
    for log in ([Task(0, 0.001, 1)], [Task(0, 500, 1), Task(0, 0.001, 2)]):
        with pytest.raises(PaddockError, match="Lower --days"):
            workloads.saturated(log, workloads.MIXES["steady"], 24, 32, 6, 1)
