"""htcondor_config and htcondor_token, in a pool that was configured by hand."""

import json

import pytest
import yaml

from tests import docs
from tests.lab import pool
from tests.lab.host import Spec

FOLDER = "/etc/condor/config.d"
BY_HAND = """
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = $(FULL_HOSTNAME)
NUM_CPUS = 4
ENABLE_RUNTIME_CONFIG = true
ENABLE_PERSISTENT_CONFIG = true
PERSISTENT_CONFIG_DIR = /etc/condor/persistent
SETTABLE_ATTRS_ADMINISTRATOR = *
"""
# JobStartDate is set also when the schedd tries a claim that the startd then refuses.
BEGUN = "JobCurrentStartExecutingDate"
SNAPSHOT = "find /etc/condor -name 'tokens.d' -prune -o -name '*.conf*' -type f -print | sort | xargs md5sum"


@pytest.fixture(scope="module")
def host(lab):
    host = lab.up(cm=Spec(image="condor"))["cm"]
    host.write(f"{FOLDER}/10-site", BY_HAND)
    host.sh("mkdir /etc/condor/persistent")
    # One in five of the keys that a collector makes has a NUL in it, as this one has once unscrambled.
    host.sh(
        r"umask 077; mkdir -p /etc/condor/passwords.d; printf '\336a key of its own' > /etc/condor/passwords.d/POOL"
    )
    return host


def each(host, cases, module="htcondor_config", **options):
    """The results of many calls, made in one play."""
    tasks = [{f"paddock.batch.{module}": args, "ignore_errors": True} for args in cases]
    return [entry["result"] for entry in host.lab.play(tasks, host.name, **options).results]


def assert_schedd_is_open(host):
    assert pool.output(host, pool.submit(host, universe="local", executable="/bin/echo", arguments="open")) == "open"


def test_it_needs_no_daemon_and_mends_a_broken_file(host):
    file = {"name": "60-a", "knobs": {"CLAIM_WORKLIFE": 600}}
    first, second = each(host, [file, file])
    assert (first["changed"], first["activation"], second["changed"]) == (True, "none", False)
    host.sh(f"echo 'not a knob' >> {FOLDER}/60-a.conf")
    assert host.module("htcondor_config", file)["changed"]
    assert host.sh("condor_config_val CLAIM_WORKLIFE") == "600"
    host.sh(f"rm {FOLDER}/60-a.conf; systemctl start condor")
    pool.wait_for_workers(host, ["cm"])


def test_bad_input_is_refused_by_name_and_changes_nothing(host):
    host.write(f"{FOLDER}/90-late", "MATCH_TIMEOUT = 5\nPOLLING_INTERVAL = 5\nSTARTD.KILLING_TIMEOUT = 9\n")
    host.write(f"{FOLDER}/70-theirs.conf", "A = 1\n")
    host.sh("condor_config_val -startd -set 'MAX_CLAIM_ALIVES_MISSED = 3'")
    host.sh("condor_config_val -startd -rset 'UNUSED_CLAIM_TIMEOUT = 77'")
    before = host.sh(SNAPSHOT)
    cases = {
        "60-a.conf": {"content": "this is no statement"},
        r"The line is 'B\xa0= 5'": {"content": "A = 1\nB\xa0= 5"},
        "line break": {"knobs": {"A": "1\nALLOW_WRITE = *"}},
        "backslash": {"knobs": {"A": "1\\"}},
        "START: '(Cpus > 1' is not a ClassAd": {"knobs": {"START": "(Cpus > 1"}},
        "clause odd": {"start": {"odd": "a) || (b"}},
        "'2G' has a unit": {"knobs": {"MEMORY": "2G"}},
        "RANK": {"content": "RANK = 1 # a note"},
        "'soft' is ignored": {"knobs": {"CGROUP_MEMORY_LIMIT_POLICY": "soft"}},
        "UPDATE_INTERVAL: '5m' is not a number": {"knobs": {"UPDATE_INTERVAL": "5m"}},
        "neither true nor false": {"knobs": {"ENABLE_BACKFILL": "maybe"}},
        "out of range": {"knobs": {"PRIORITY_HALFLIFE": -1}},
        "is also a knob": {"attributes": {"Memory": 5}},
        "90-late, line 1": {"knobs": {"MATCH_TIMEOUT": 60}},
        "sets POLLING_INTERVAL = 5": {"knobs": {"POLLING_INTERVAL": 2}},
        "MATCH_TIMEOUT = 61 in": {"content": "MATCH_TIMEOUT = 61"},
        "90-late, line 3": {"knobs": {"KILLING_TIMEOUT": 60}},
        ".config.STARTD.max_claim_alives_missed": {"knobs": {"MAX_CLAIM_ALIVES_MISSED": 9}},
        "-runset UNUSED_CLAIM_TIMEOUT": {"knobs": {"UNUSED_CLAIM_TIMEOUT": 99}},
        "is not Paddock's": {"name": "70-theirs", "state": "absent"},
    }
    for expected, result in zip(cases, each(host, [{"name": "60-a", **args} for args in cases.values()])):
        assert expected in result.get("msg", ""), result
    assert host.sh(SNAPSHOT) == before
    host.sh(f"rm {FOLDER}/90-late {FOLDER}/70-theirs.conf; sed -i /RUNTIME/d {FOLDER}/10-site")
    host.sh("systemctl restart condor")
    host.wait("condor_config_val -startd START && condor_q")


def test_check_mode_warns_of_a_misspelling_and_runs_no_command(host):
    cases = [
        {"knobs": {"CLAIM_WORKLIVE": 5, "MY_OWN_MACRO": 1}},
        {"content": "include command : /usr/bin/touch /tmp/ran"},
        {"knobs": {"LOCAL_CONFIG_FILE": "/usr/bin/touch /tmp/ran |"}},
        {"knobs": {"MACHINE_RESOURCE_GPUs": 2}},
    ]
    tasks = [{"paddock.batch.htcondor_config": {"name": "60-a", **args}} for args in cases]
    play = host.lab.play(tasks, "cm", check=True)
    output = " ".join(play.output.split())
    assert "Did you mean CLAIM_WORKLIFE?" in output and "knob MY_OWN_MACRO" not in output
    assert "was not validated" in output
    assert play.values("activation") == ["reconfig", "none", "none", "restart"]
    host.sh(f"test ! -e /tmp/ran; test ! -e {FOLDER}/60-a.conf")


def test_clauses_join_the_sites_policy_in_any_order_and_leave_no_trace(host):
    host.write("/etc/condor/condor_config.local", "START = TARGET.Site =!= false\nSTARTD_ATTRS = $(STARTD_ATTRS) X\n")
    before = host.sh(SNAPSHOT)
    texts = {"Path": "C:\\new\\", "Quoted": 'a\\"b" $(LOG) $$(X) $ENV(HOME) é #', "Digits": "007"}
    other = {"name": "05-b", "start": {"owners": "TARGET.Other =!= false"}, "attributes": texts}
    other["content"] = "\ufeffAAA @=end\r\n  one\r\n  two\r\n@end\r\n"
    tasks = [*yaml.safe_load(docs.example("htcondor.md", "config")), {"paddock.batch.htcondor_config": other}]
    assert host.lab.play(tasks * 2, "cm").values("activation") == ["reconfig", "reconfig", "none", "none"]
    for name, text in {**texts, "Note": 'say "$(hi)"', "Row + 1": "8"}.items():
        assert host.wait(f"condor_status -af '{name}' | grep -v undefined") == text
    refused = [pool.submit(host, **{f"+{name}": "false"}) for name in ("Site", "Other")]
    assert pool.output(host, pool.submit(host, "echo ran")) == "ran"
    assert not any(BEGUN in pool.ad(host, job) for job in refused)
    dropped = host.module("htcondor_config", {"name": "60-a", "knobs": {"DAEMON_LIST": "MASTER"}}, fails=True)
    assert "SCHEDD cannot leave DAEMON_LIST" in dropped["msg"]
    renamed = host.module("htcondor_config", {"name": "60-a", "knobs": {"UID_DOMAIN": "new"}}, fails=True)
    assert "UID_DOMAIN cannot change from cm to new" in renamed["msg"]
    pool.clear(host)
    host.wait("! pgrep condor_starter")
    each(host, [{"name": name, "state": "absent"} for name in ("60-rack", "05-b")])
    assert host.sh(SNAPSHOT) == before
    assert host.sh("condor_config_val -startd START") == "TARGET.Site =!= false"


def test_a_file_that_kills_the_startd_is_taken_back(host):
    knobs = {"SLOT_TYPE_1": "cpus=999", "NUM_SLOTS_TYPE_1": 1}
    result = host.module("htcondor_config", {"name": "60-a", "knobs": knobs}, fails=True)
    assert "startd exited" in result["msg"] or "broken slot" in result["msg"]
    info = host.module("htcondor_info")
    assert (info["slots"][0]["TotalSlotCpus"], info["restart_pending"]) == (4, False)
    host.sh(f"test ! -e {FOLDER}/60-a.conf")


def test_a_restart_does_not_cancel_somebodys_drain(host):
    host.wait("! pgrep condor_starter")
    address = '"$(head -1 "$(condor_config_val STARTD_ADDRESS_FILE)")"'
    host.sh(f"condor_drain -reason repairs {address}")
    file = {"name": "60-a", "knobs": {"NUM_CPUS": 6}}
    result = host.module("htcondor_config", file)
    assert (result["activation"], result["restart_knobs"]) == ("restart", ["NUM_CPUS"])
    host.sh(f"condor_drain -cancel {address}")
    result = host.module("htcondor_config", file)
    assert (result["changed"], result["restarted"], result["restart_pending"]) == (True, True, False)
    host.wait("condor_status -af TotalCpus | grep -x 6.0")


def test_a_schedd_starts_no_job_while_its_node_is_maintained(host, tmp_path):
    submit = "echo queue | su alice -c 'cd; condor_submit -terse executable=/bin/true universe={} -' >> /root/jobs"
    # The schedd looks at its queue before each update.
    updates = "condor_status -schedd -af UpdateSequenceNumber"
    script = f"set -e; {submit.format('local')}; {submit.format('scheduler')}; n=$({updates})"
    script += f'; until test "$({updates})" -gt $((n + 1)); do condor_reschedule; sleep .5; done'
    script += "; condor_status -schedd -af StartLocalUniverse > /root/seen; condor_q -all -af JobStatus >> /root/seen"
    (tmp_path / "tasks.yml").write_text(json.dumps([{"ansible.builtin.shell": script, "timeout": 240}]))
    (tmp_path / "groups.json").write_text(json.dumps({"htcondor_execute": {"hosts": {"cm": None}}}))
    roll = {"maintain_name": "a", "maintain_tasks": str(tmp_path / "tasks.yml"), "maintain_coordinator": "cm"}
    roll["maintain_checks"] = {"closed": "condor_config_val -schedd START_VANILLA_UNIVERSE | grep -x false"}

    def complete():
        play = host.lab.playbook("paddock.batch.maintain", roll, extra=["-i", tmp_path / "groups.json"])
        return play.values("complete")[-1]

    job = pool.submit(host, universe="scheduler", executable="/bin/sleep", arguments=3600)
    host.wait(f"condor_q {job} -af JobStatus | grep -x 2")
    assert not complete()
    assert_schedd_is_open(host)
    pool.clear(host)
    assert complete()
    assert host.sh("cat /root/seen").split() == ["false", "1", "1"]
    for job in host.sh("cut -d' ' -f1 /root/jobs").split():
        assert pool.wait(host, job, "completed")["ExitCode"] == 0


def test_a_schedd_that_a_killed_restart_left_closed_is_opened(host):
    host.write(f"{FOLDER}/92-paddock-restart.conf", "SCHEDD.START_LOCAL_UNIVERSE = false\n")
    host.sh("systemctl reload condor")
    host.wait("condor_config_val -schedd START_LOCAL_UNIVERSE | grep -x false")
    own = {"name": "60-b", "knobs": {"START_LOCAL_UNIVERSE": "TotalLocalJobsRunning < 7"}}
    host.module("htcondor_config", own)
    host.wait("condor_config_val -schedd START_LOCAL_UNIVERSE | grep '< 7'")
    host.module("htcondor_config", {"name": "60-b", "state": "absent"})
    assert_schedd_is_open(host)


def test_a_token_works_and_is_replaced_only_when_its_grant_changes(host):
    (task,) = yaml.safe_load(docs.example("htcondor.md", "token"))
    args = task["paddock.batch.htcondor_token"]
    ping = "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS condor_ping -type schedd WRITE"
    play = host.lab.play([task, task], "cm", extra=["-vvv"])
    assert play.values("changed") == [True, False]
    assert host.sh("cat .condor/tokens.d/pool", user="alice").rpartition(".")[2] not in play.output
    assert "succeeded as alice@" in host.sh(ping, user="alice")
    assert host.sh("stat -c '%U %a' ~alice/.condor/tokens.d/pool") == "alice 600"
    given = host.sh("condor_token_create -identity bob@cm")
    cases = [
        {**args, "authorizations": "read"},
        {"name": "pool", "owner": "bob", "token": f"{given}\r\n"},
        {**args, "key": "nope"},
        {"name": "pool", "owner": "bob", "directory": "/etc/condor", "token": given},
    ]
    cases += [{**cases[1], "token": f"{given} more"}, {**cases[1], "identity": "bob"}, {**cases[1], "owner": "nemo"}]
    first = host.sh("cat ~alice/.condor/tokens.d/pool")
    tasks = [{"paddock.batch.htcondor_token": case, "ignore_errors": True} for case in cases]
    play = host.lab.play(tasks, "cm", extra=["-vvv"])
    narrowed, installed, keyless, outside, *wrong = (entry["result"] for entry in play.results)
    assert all(result.get("msg") for result in wrong)
    for token in (given, first, host.sh("cat ~alice/.condor/tokens.d/pool")):
        assert token.rpartition(".")[2] not in play.output
    assert narrowed["changed"] and "succeeded" not in host.run(ping, user="alice").stdout
    assert installed["identity"] == "bob@cm" and "succeeded as bob@" in host.sh(ping, user="bob")
    assert "no signing key" in keyless["msg"] and "Permission denied" in outside["msg"]
    assert [result["changed"] for result in each(host, [{**args, "state": "absent"}] * 2, "htcondor_token")] == [
        True,
        False,
    ]
