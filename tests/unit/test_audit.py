"""The audit's verdicts and page, and the wording that it shares with paddock status."""

import base64
import hashlib
import json
import os
import time
from html.parser import HTMLParser

import pytest
import yaml
from ansible_collections.paddock.batch.agents import status as command
from ansible_collections.paddock.batch.plugins.module_utils.defrag import startd as marks
from ansible_collections.paddock.batch.plugins.module_utils.defrag.model import Mark, Shape
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from ansible_collections.paddock.batch.plugins.module_utils.status import condor, host, wording
from ansible_collections.paddock.batch.plugins.plugin_utils.audit import overview, report, writing

from tests import fleet
from tests.lab.shell import CHECKOUT

DRIFT = fleet.changed("/etc/a", "x = 1\nsame\n", "x = 2\nsame\n")
LOST = {"unreachable": True, "msg": "ssh: connect to host a port 22: Connection refused"}
AWKWARD = "</pre></script><img src=x onerror=alert(1)> \"' {{ 7*7 }} \x1b[2J \u202e \udcff é"


class Page(HTMLParser):
    """`open_text` is what the overview shows before anything is unfolded."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.open_text, self.script, self._depth = [], "", "", "", 0
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._depth += tag == "details"

    def handle_endtag(self, tag):
        self._depth -= tag == "details"

    def handle_data(self, data):
        if self.cdata_elem == "script":
            self.script += data
        elif not self.cdata_elem:
            self.text += data
            self.open_text += "" if self._depth else data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


def entry(results=None, failed=None, **parts):
    return report.host({"status": fleet.status(**parts)}, results or {}, failed)


def oom(cause, age):
    return {"time": fleet.NOW - age, "cause": cause, "text": "An OOM."}


@pytest.mark.parametrize(
    ("found", "verdict", "fails"),
    [
        (entry({"cgroups": {"changed": False}}), "ok", False),
        (entry(ooms=[oom("own", 60), oom("host", 90000)]), "ok", False),
        (entry(ooms=[oom("host", 60)]), "attention", False),
        (entry(restarts=[{"service": "a.service", "reason": "its move"}]), "attention", False),
        (entry(groups=[fleet.group("batch", fleet.G, 0.95)]), "attention", False),
        (entry(groups=[fleet.group("batch", fleet.G, 0.5)]), "ok", False),
        (entry({"cgroups": DRIFT}), "drifted", True),
        (entry({"cgroups": {"changed": True}}), "drifted", True),
        (entry({"cgroups": DRIFT}, {"msg": "refused"}), "error", True),
        (report.host({}, {}, None), "error", True),
        (report.host(LOST, {}, None), "unreachable", True),
        (entry({"htcondor": LOST}, {"msg": "a result is missing"}), "unreachable", True),
    ],
)
def test_verdicts(found, verdict, fails):
    assert (found["verdict"], bool(report.failure(found))) == (verdict, fails)
    assert report.fleet({"a": found, "b": entry()}, 0)["passed"] is not fails


def test_the_headline_counts_hosts_that_need_attention():
    def headline(*hosts):
        return report.headline(report.fleet(dict(enumerate(hosts)), 0)["summary"])

    needy = entry(ooms=[oom("host", 60)])
    assert headline(entry()) == "No drift on 1 host."
    assert headline(entry(), needy, needy) == "No drift on 3 hosts. 2 need attention."
    assert headline(entry({"cgroups": DRIFT}), needy) == "Of 2 hosts, 1 drifted. 1 more needs attention."


def test_a_difference_has_only_the_lines_that_differ_and_a_bound():
    assert entry({"htcondor": DRIFT})["drift"] == [
        {"role": "htcondor", "subject": "/etc/a", "diff": ["-x = 1", "+x = 2"]}
    ]
    assert report.difference("a\r\n", "a\n") == ("-a\r", "+a")
    assert report.difference("-- a\n@b\n", "") == ("--- a", "-@b")
    long = report.difference("".join(f"{n}{'x' * 1000}\n" for n in range(20000)), "")
    assert (len(long), max(map(len, long))) == (report.MAX_LINES + 1, report.MAX_WIDTH)


def test_text_from_jobs_and_hosts_stays_text():
    def everywhere(text):
        parts = {
            "groups": [fleet.group(f"batch/{text}", fleet.G, 0.99)],
            "ooms": [{**oom("own", 1), "text": text}],
            "cpus": {"nodes": {"0": [{"owner": text, "cpus": "0"}]}, "problems": [text]},
            "startd": fleet.startd(drains=[{"kind": "offline", "reason": text}], failing_checks=[text]),
            "restarts": [{"service": text, "reason": text}],
            "submit": {"healthy": False, "text": text, "restart_pending": [text]},
            "errors": {"schedd": text},
            "name": text,
        }
        results = {"htcondor": {**fleet.changed(text, text, "other"), "warnings": [text]}}
        hosts = {text[:30]: entry(results, {"msg": text}, **parts), "z": report.host({**LOST, "msg": text}, {}, None)}
        return report.fleet(hosts, 0)

    plain, awkward = (Page(writing.page(everywhere(text))) for text in ("/plain/", AWKWARD))
    assert [(tag, list(names)) for tag, names in awkward.tags] == [(tag, list(names)) for tag, names in plain.tags]
    shown = AWKWARD.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e").replace("\udcff", r"\udcff")
    assert f"Offline: {shown}" in awkward.text
    terminal = "\n".join(command.sections(everywhere(AWKWARD)["hosts"][AWKWARD[:30]]["status"]))
    assert shown in terminal
    assert terminal.replace("\n", "").isprintable()


def test_the_page_loads_nothing_and_runs_only_its_own_script():
    page = Page(writing.page(fleet.build(5)))
    assert page.values("src") == []
    assert {href.removeprefix("#") for href in page.values("href")} <= set(page.values("id"))
    digest = base64.b64encode(hashlib.sha256(page.script.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'" in page.values("content")


def test_a_thousand_hosts_make_a_short_overview():
    whole = fleet.build(1000)
    html = writing.page(whole)
    page = Page(html)
    assert len(html) < 3_000_000
    assert len(page.open_text.split()) < 700
    assert page.open_text.count("/etc/condor/config.d/50-paddock.conf") == 1
    assert {f"host-{name}" for name in whole["hosts"]} <= set(page.values("id"))


def test_hosts_with_the_same_trouble_are_grouped_in_natural_order():
    other = fleet.changed("/etc/a", "x = 3", "x = 2")
    hosts = {"ep10": entry({"r": DRIFT}), "ep9": entry({"r": other}), "ep11": entry({"r": DRIFT}), "ep1": entry()}
    assert overview.overview(hosts)["drift"] == [
        ("r", "/etc/a", ["ep9", "ep10", "ep11"], ("-x = 1", "+x = 2"), ["ep10", "ep11"])
    ]


def test_the_files_follow_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        paths = writing.write(fleet.build(3), str(tmp_path / "new/folder"))
    finally:
        os.umask(before)
    assert {os.stat(path).st_mode & 0o777 for path in paths.values()} == {0o640}
    assert json.loads((tmp_path / "new/folder/audit.json").read_text())["format"] == 1


def test_a_startd_is_summed_over_its_slots():
    common = {"Draining": True, "DrainReason": "kernel", "PaddockHealthy_disk": True}
    slots = [{"Cpus": 5, **common}, {"Cpus": 3, "GlobalJobId": "cm#1.0#1", **common}]
    assert condor.summarize(slots, {"disk": "PaddockHealthy_disk", "silent": "PaddockHealthy_silent"}) == {
        "cpus": 8,
        "busy_cpus": 3,
        "jobs": 1,
        "drains": [{"kind": "draining", "reason": "kernel"}],
        "failing_checks": ["silent"],
    }


@pytest.mark.parametrize(("lease", "drains"), [(60, ["making room for a job of 8 CPUs"]), (-60, [])])
def test_a_defrag_mark_is_a_drain_while_its_lease_lasts(lease, drains):
    mark = Mark("cm", Shape(8, 1024, 0), "schedd", 0, time.time() + lease, 0)
    assert [drain["reason"] for drain in condor.summarize([marks.attributes(mark, 1)], {})["drains"]] == drains


def test_a_part_that_cannot_be_read_does_not_hide_the_others(monkeypatch):
    def damaged():
        raise PaddockError("damaged")

    monkeypatch.setattr(host, "_groups", damaged)
    status = host.describe()
    assert status.keys() == fleet.status().keys()
    assert (status["groups"], status["errors"]["groups"]) == (None, "damaged")
    assert ("health", "Cannot read groups: damaged") in wording.concerns(status)
    unread = {**status, **dict.fromkeys(status.keys() - {"errors", "time", "name", "memory_bytes"})}
    assert "Cannot read groups" in writing.page(report.fleet({"a": report.host({"status": unread}, {}, None)}, 0))
    assert "Cannot read groups" in "".join(command.sections(unread))


def test_the_audit_covers_the_hosts_of_site():
    site, audit = (yaml.safe_load((CHECKOUT / f"playbooks/{name}.yml").read_text())[0] for name in ("site", "audit"))
    assert (audit["hosts"], audit["become"]) == (site["hosts"], site["become"])


@pytest.mark.parametrize("role", sorted((CHECKOUT / "roles").iterdir()), ids=lambda role: role.name)
def test_a_role_can_be_audited(role):
    """Under a play's check_mode, ansible_check_mode is false."""
    tasks = "".join(path.read_text() for path in role.glob("tasks/*.yml"))
    assert f"register: {role.name}_result\n" in tasks
    assert "check_mode" not in tasks
