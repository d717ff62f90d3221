"""The inventory plugin against a real collector."""

import json
import socket

import pytest

from tests.lab import collector
from tests.lab.host import Spec
from tests.lab.shell import BIN, run


@pytest.fixture(scope="module")
def cm(lab):
    host = lab.up(cm=Spec(image="condor"))["cm"]
    host.role("htcondor", {"htcondor_roles": ["manager"]})
    ads = [
        collector.slot("a.example.org", 2, Rack="second"),
        collector.slot("a.example.org", RACK="r1"),
        collector.slot("b.example.org", Rack="r2", PaddockOffline=True, CondorVersion="{{ 6 * 7 }} é"),
        collector.slot("small.example.org", TotalCpus=4.0),
        collector.slot("dynamic.example.org", DynamicSlot=True),
        collector.slot("two words"),
    ]
    collector.advertise(host, ads)
    return host


def listing(path, *flags):
    done = run(BIN / "ansible-inventory", "-i", path, "--list", *flags)
    return {name: group["hosts"] for name, group in json.loads(done.stdout).items() if "hosts" in group}


def refusal(path):
    done = run(BIN / "ansible", "-i", path, "all", "--list-hosts", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def test_hosts_groups_and_variables(cm, tmp_path):
    path = collector.source(cm, tmp_path, collector=[f"{cm.address}:1", cm.address])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    a, b = "a.example.org", "b.example.org"
    groups = {"htcondor_execute": [a, b], "os_almalinux9": [a, b], "rack_r1": [a], "rack_r2": [b], "offline": [b]}
    assert listing(path) == groups
    message = "msg='{{ htcondor_ad.CondorVersion }} {{ memory_per_core | int }}'"
    assert "{{ 6 * 7 }} é 4000" in run(BIN / "ansible", "-i", path, b, "-m", "debug", "-a", message).stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"constraint": "TotalCpus >"}, "is not a ClassAd expression"),
        ({"constraint": "TotalCpus > 1000"}, "allow_empty"),
        ({"constraints": "true"}, "Did you mean constraint?"),
        ({"Strict": True}, "Did you mean strict?"),
        ({"keyed_groups": [{"key": "{{ Rack }}"}]}, "is not a Jinja expression"),
        ({"groups": {"odd": "Missing > 1"}, "strict": True}, "odd cannot be decided"),
    ],
)
def test_bad_input_ends_the_command(cm, tmp_path, changes, message):
    assert message in refusal(collector.source(cm, tmp_path, **changes))


def test_a_collector_that_hangs(cm, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        assert f"Cannot query {address}" in refusal(collector.source(cm, tmp_path, collector=address, timeout="1s"))


def test_the_cache_serves_only_its_own_query_and_a_collector_that_is_down_is_an_error(cm, tmp_path):
    first = listing(collector.source(cm, tmp_path))
    cm.sh("systemctl stop condor")
    assert listing(collector.source(cm, tmp_path)) == first
    assert f"Cannot query {cm.address}" in refusal(collector.source(cm, tmp_path, constraint="true"))
