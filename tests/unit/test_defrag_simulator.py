import gzip
import json
import shlex

import pytest
from ansible_collections.paddock.batch.agents.main import main
from ansible_collections.paddock.batch.plugins.module_utils.defrag import planner
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag import compare, traces, workloads
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.agent import Agent
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.rivals import CondorDefrag, Idle, Ral
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.traces import Task
from ansible_collections.paddock.batch.plugins.plugin_utils.defrag.workloads import Workload

from tests import docs

HOUR = 3600


def swf(rows):
    lines = (
        f"{n} {at} 0 {run} {cpus} -1 -1 {cpus} {limit} 1024 1 7 1 -1 1 -1 -1 -1\n"
        for n, (at, run, cpus, limit) in enumerate(rows)
    )
    return "; Computer: Zoë's\n" + "".join(lines)


def staircase(preemptable=False, last=4):
    """One node of four cores whose jobs end an hour apart, more small jobs, and one that wants it all."""
    first = [Task(0, hours * HOUR, 1, preemptable=preemptable) for hours in (1, 2, 3, last)]
    return Workload(1, 4, 1, 6 * HOUR, [*first, *[Task(1, 9 * HOUR, 1)] * 9, Task(30, HOUR, 4)])


def figures(workload, policy):
    run = compare.simulate(workload, policy)
    return run["waste_core_hours"], run["large_wait_mean_s"], run["large_started"]


def test_a_job_that_never_starts_waits_to_the_end():
    assert figures(staircase(), Idle()) == (0, 6 * HOUR - 30, 0)


@pytest.mark.parametrize("policy", [Agent(), Ral(1, 1, 0, 0, cpus=4)], ids=["paddock", "ral"])
def test_a_drain_wastes_what_arithmetic_says(policy):
    assert figures(staircase(), policy) == (3 + 2 + 1, 4 * HOUR - 30, 1)


def test_condor_defrag_drains_with_no_demand():
    assert figures(staircase(), CondorDefrag(60, 1, 4)) == (6, 4 * HOUR - 30, 1)
    quiet = Workload(1, 4, 1, 4 * HOUR, staircase().arrivals[:-1])
    assert [figures(quiet, policy)[0] for policy in (CondorDefrag(60, 1, 4), Agent())] == [6, 0]


def test_idle_cores_that_no_job_wants_are_no_waste():
    assert figures(Workload(1, 4, 1, 6 * HOUR, staircase().arrivals[:4]), CondorDefrag(60, 1, 4))[0] == 0


def test_evicted_work_is_waste():
    assert figures(staircase(preemptable=True), Agent()) == (round(4 * 60 / HOUR, 3), 30, 1)


def test_the_planner_cannot_see_when_a_job_will_end(monkeypatch):
    seen, real = [], planner.plan
    monkeypatch.setattr(planner, "plan", lambda *args: seen[-1].append(args[0]) or real(*args))
    for last in (4, 5):
        seen.append([])
        compare.simulate(staircase(last=last), Agent())
    early, late = ([each for each in run if each.now < 4 * HOUR] for run in seen)
    assert early and early == late


def test_every_core_of_a_saturated_pool_is_work_or_waste():
    workload = workloads.saturated(workloads.invented(1)[:3000], workloads.MIXES["steady-preemptable"], 3, 16, 1, 1)
    for policy in (Idle(), Agent(), Ral(1, 1, 1), CondorDefrag(60, 1, 8, backfill="preemptable")):
        run = compare.simulate(workload, policy)
        assert run["waste_core_hours"] + run["throughput_core_hours"] == pytest.approx(3 * 16 * 24, abs=0.01)


def test_a_rival_is_judged_at_its_best():
    def runs(wait):
        points = [("paddock", 1, wait), ("ral", 9, 10), ("ral", 5, 20), ("ral", 2, 30)]
        return [dict(zip(("policy", "waste_core_hours", "large_wait_mean_s"), point)) for point in points]

    assert [compare.best(runs(wait), "ral")["waste_core_hours"] for wait in (5, 20, 99)] == [9, 5, 2]


PLAIN = swf([(5, 100, 2, 200), (0, 50, 1, -1), (9, -1, 1, 60)])
AD = {"QDate": 5, "JobCurrentStartDate": 10, "CompletionDate": 110, "requestcpus": 2, "Owner": "7"}
AD |= {"RequestMemory": "/Expr(x)/", "MemoryProvisioned": 2, "AllowedExecuteDuration": 200, "RemoteWallClockTime": 999}


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        gzip.compress(PLAIN.encode()),
        PLAIN.replace("\n", " 3.5 extra\r\n").encode("utf-8-sig"),
        PLAIN.replace(" ", "\t").encode("latin-1"),
        json.dumps([AD, {"QDate": 1}], indent=1).encode(),
        gzip.compress(f"{json.dumps(AD)}\n{{}}\n".encode()),
    ],
)
def test_logs_as_they_are_saved(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    assert traces.read(str(tmp_path / "log"))[-1] == Task(5, 100, 2, 2, "7", 200, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no job"),
        (b"1 2 3\n", "line 1"),
        (PLAIN.replace("100", "nan").encode(), "line 2"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        (gzip.compress(PLAIN.encode())[:-9], "gzip"),
        (json.dumps([AD]).encode()[:-9], "whole JSON"),
        (b'{"a":' * 10**5, "whole JSON"),
        (b"[1]", "not a job ad"),
        (json.dumps([{**AD, "CompletionDate": 1700001110000}]).encode(), "not in seconds"),
    ],
    ids=range(9),
)
def test_a_bad_log_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "log").write_bytes(content)
    with pytest.raises(PaddockError, match=cause):
        traces.read(str(tmp_path / "log"))


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    small = [(0, 300 + 7 * (n % 50), 1, -1) for n in range(300)]
    (tmp_path / "jobs.swf").write_text(swf([*small, (10, 100, 8, -1), (10, 100, 64, -1)]))
    assert main([*shlex.split(docs.example("defrag.md", "defrag-simulate"))[1:], "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    waits = {run["policy"]: run["large_wait_mean_s"] for run in result["runs"]}
    assert waits.keys() == {"none", "condor_defrag", "ral", "paddock"} and waits["paddock"] < waits["none"]
    assert result["workload"].startswith("301 of the 302 jobs")
    assert "<svg" in (tmp_path / "defrag.html").read_text()
    assert main(["defrag", "simulate", "--nodes", "0"]) == 1
    assert "--nodes" in capsys.readouterr().err
