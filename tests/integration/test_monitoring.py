"""The alert rules and the dashboard, under promtool and against what real agents write."""

import json
import re

import pytest
import yaml

from tests import docs
from tests.lab import pool, prerequisites
from tests.lab.shell import CHECKOUT, run

ALERTS = CHECKOUT / "monitoring/alerts.yml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]}
DASHBOARD = json.loads((CHECKOUT / "monitoring/dashboard.json").read_text())
HOURS = 26
# One sample a minute. `a+bxN` starts at a and adds b, N times.
STEADY, ONE, CLOCK, RISING = (f"{each}x{HOURS * 60}" for each in ("0+0", "1+0", "0+60", "0+1"))
ONCE = "0 0 0 1+0x100"
# Each alert, the minute at which it must fire alone, and the series that differ from a healthy host's.
TROUBLES = [
    ("PaddockOomwatchSilent", 6, {"oomwatch_last_update_timestamp_seconds": STEADY}),
    ("PaddockOomwatchBadConfig", 5, {"oomwatch_config_ok": STEADY}),
    ("PaddockOomwatchFailing", 3, {"oomwatch_errors_total": ONCE}),
    ("PaddockOomwatchFailing", 3, {"oomwatch_write_failures_total": ONCE}),
    ("PaddockOomwatchFailing", 3, {"oomwatch_scheduler_failures_total": ONCE}),
    ("PaddockOomwatchFailing", 3, {"oomwatch_hook_failures_total": ONCE}),
    ("PaddockOomwatchBlind", 15, {"oomwatch_unknown_groups": ONE}),
    ("PaddockKillsCapped", 3, {"oomwatch_kills_capped_total": ONCE}),
    ("PaddockSharedMemoryExhausted", 3, {'oomwatch_ooms_total{cause="host"}': ONCE}),
    ("PaddockSharedMemoryExhausted", 3, {'oomwatch_ooms_total{cause="parent"}': ONCE}),
    ("PaddockManyOoms", 21, {'oomwatch_ooms_total{cause="own"}': RISING}),
    ("PaddockDefragSilent", 18, {"defrag_last_cycle_timestamp_seconds": STEADY}),
    ("PaddockDefragHalted", 120, {"defrag_halted": ONE, "defrag_waiting_jobs": ONE}),
    ("PaddockDefragCannotMark", 15, {"defrag_failed_marks": ONE}),
    ("PaddockScheddSilent", 15, {"defrag_silent_schedds": ONE}),
    ("PaddockLargeJobsStarve", 1441, {"defrag_waiting_jobs": ONE}),
]
HARMLESS = [
    {},
    {'oomwatch_ooms_total{cause="own"}': ONCE},
    # A restart sets the counters back.
    {"oomwatch_errors_total": "5 5 5 0+0x100"},
    {"defrag_halted": ONE},
    {"defrag_halted": ONE, "defrag_waiting_jobs": ONE, "defrag_observe_only": ONE},
    {"defrag_waiting_jobs": ONE, "defrag_large_jobs_started_total": RISING},
    {"defrag_waiting_jobs": ONE, "defrag_observe_only": ONE},
]


@pytest.fixture(scope="module")
def promtool(tmp_path_factory):
    """Unpacked and not installed: up to Debian 12 it is part of a package that would start a server."""
    folder = tmp_path_factory.mktemp("promtool")
    prerequisites.refresh()
    apart = run("apt-cache", "show", "promtool", check=False).stdout
    run("apt-get", "download", "promtool" if apart else "prometheus", cwd=folder)
    run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)
    return lambda *argv, **options: run(folder / "usr/bin/promtool", *argv, **options)


@pytest.fixture(scope="module")
def written(lab):
    """The files of a real watcher and a real defrag agent, from the folder that the manual names."""
    host = pool.start(lab, workers=(), roles=("cgroups", "htcondor", "oomwatch", "defrag"))
    folder = docs.example("monitoring.md", "exporter").strip().partition("=")[2]
    host.wait(f"grep -q ^paddock_oomwatch {folder}/*.prom && grep -q ^paddock_defrag {folder}/*.prom")
    return host.sh(f"cat {folder}/*.prom", user="alice") + "\n"


@pytest.fixture(scope="module")
def healthy(written):
    """Each series that the agents write, as it is on a quiet day."""
    names = (line.rpartition(" ")[0] for line in written.splitlines() if not line.startswith("#"))
    return {name: CLOCK if "timestamp" in name else ONE if name.endswith("_ok") else STEADY for name in names}


def evaluate(promtool, folder, cases):
    """Each case is (series, checks), and each check (minute, query, expected samples)."""

    def labelled(name):
        metric, _, labels = name.rstrip("}").partition("{")
        return f'{metric}{{instance="ep1:9100",job="node",{labels}}}'

    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": labelled(name), "values": values} for name, values in series.items()],
            "promql_expr_test": [
                {"eval_time": f"{minute}m", "expr": query, "exp_samples": samples} for minute, query, samples in checks
            ],
        }
        for series, checks in cases
    ]
    (folder / "tests.yml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    assert "SUCCESS" in promtool("test", "rules", folder / "tests.yml").stdout


def firing(minute, *alerts):
    samples = [{"labels": f'{{alertname="{alert}",instance="ep1:9100"}}', "value": 1} for alert in alerts]
    return minute, 'count by (alertname, instance) (ALERTS{alertstate="firing"})', samples


def changed(healthy, differences):
    series = {f"paddock_{name}": values for name, values in differences.items()}
    assert series.keys() <= healthy.keys()
    return {**healthy, **series}


def test_the_rules_load_as_the_manual_says(promtool, tmp_path):
    (tmp_path / "paddock-alerts.yml").write_text(ALERTS.read_text())
    (tmp_path / "prometheus.yml").write_text(docs.example("monitoring.md", "prometheus"))
    assert f"{len(RULES)} rules found" in promtool("check", "config", tmp_path / "prometheus.yml").stdout
    manual = (CHECKOUT / "docs/monitoring.md").read_text()
    assert re.findall(r"(?m)^\| `(Paddock\w+)` \| (\w+)", manual) == [
        (n, r["labels"]["severity"]) for n, r in RULES.items()
    ]


def test_the_agents_write_what_prometheus_reads(promtool, written):
    remarks = promtool("check", "metrics", input=written, check=False).stderr.splitlines()
    # Batch systems count work in core hours.
    assert [line for line in remarks if not line.endswith('use base unit "seconds" instead of "hours"')] == []


def test_each_alert_fires_at_its_time_and_alone(promtool, healthy, tmp_path):
    assert {alert for alert, _, _ in TROUBLES} == RULES.keys()
    cases = [(changed(healthy, series), [firing(at - 1), firing(at, alert)]) for alert, at, series in TROUBLES]
    evaluate(promtool, tmp_path, cases)


def test_routine_events_raise_nothing(promtool, healthy, tmp_path):
    checks = [firing(minute) for minute in (5, 30, 1500)]
    evaluate(promtool, tmp_path, [(changed(healthy, series), checks) for series in HARMLESS])


def test_every_query_of_the_dashboard_finds_data(promtool, healthy, tmp_path):
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    (variable,) = (each["query"] for each in DASHBOARD["templating"]["list"] if each["name"] == "instance")
    targets.append({"expr": re.fullmatch(r"label_values\((\w+), instance\)", variable)[1]})
    checks = []
    for target in targets:
        query = target["expr"].replace("$instance", ".*").replace("$__range", "24h")
        # A label that the legend shows must be in the answer.
        labels = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
        query = f'label_replace({query}, "shown", "yes", "{labels[0]}", ".+")' if labels else query
        expected = [{"labels": '{shown="yes"}' if labels else "{}", "value": 1}]
        checks.append((90, f"group by (shown) ({query})", expected))
    assert len(checks) > 20
    evaluate(promtool, tmp_path, [(healthy, checks)])
