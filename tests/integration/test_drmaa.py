"""The role drmaa and its modules, between a bare host and a real Grid Engine. The tests run in order."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests import docs
from tests.lab import grid

VARIABLES = {**yaml.safe_load(docs.example("drmaa.md", "variables")), "drmaa_deadline": "5m"}
LIBRARY = "/usr/lib/gridengine-drmaa/lib/libdrmaa.so.1.0"
SESSION = "import drmaa\nwith drmaa.Session() as session:\n    print(session.drmsInfo)\n"
SERVICE = """[Service]
User=alice
Environment="SECRET=hunter 2"
PrivateTmp=yes
ExecStart=/bin/sh -c 'python3 /srv/session.py > /home/alice/service.out; exec sleep infinity'
"""
OUTSIDERS = "cat /etc/environment .bashrc .profile; ls .qtask .sge_request || true; crontab -l"


@pytest.fixture(scope="module")
def ge(lab):
    return grid.up(lab)


@pytest.fixture(scope="module")
def submit(lab, ge):
    host = lab["submit"]
    host.write("/srv/session.py", SESSION)
    host.write("/etc/systemd/system/galaxy.service", SERVICE)
    host.sh("echo LANG=C.UTF-8 > /etc/environment; systemctl daemon-reload; systemctl start galaxy")
    return host


def outcome(play):
    """The result of the role's last call."""
    return [entry["result"] for entry in play.results if "restart_pending" in entry["result"]][-1]


@contextlib.contextmanager
def meanwhile(host, change, undo):
    host.sh(change)
    try:
        yield
    finally:
        host.sh(undo)


def test_check_mode_on_a_bare_host_tells_and_changes_nothing(submit, ge):
    play = submit.role("drmaa", VARIABLES, check=True)
    assert play.changed and "+gridengine-drmaa1.0" in play.output and "cannot be checked" in play.output
    assert submit.run("which qconf || ls /etc/paddock /opt/paddock").returncode
    assert "submit" not in ge.run("qconf -ss").stdout.split("\n")


def test_a_bare_host_is_installed_registered_and_proved_as_the_service(submit, ge):
    before = submit.sh("systemctl show -P MainPID galaxy")
    play = submit.role("drmaa", VARIABLES, extra=["-vvv"])
    result = outcome(play)
    assert [(proof["as"], proof["status"]) for proof in result["proofs"]] == [("galaxy.service", "ran")]
    assert result["restart_pending"] == ["galaxy.service"]
    assert submit.sh("systemctl show -P MainPID galaxy") == before
    assert "submit" in ge.sh("qconf -ss").split()
    assert "hunter" not in play.output
    submit.sh("echo '* * * * * python3 /srv/session.py > cron.out' | crontab -", user="bob")


def test_a_second_run_makes_one_call_and_runs_no_job(submit):
    play = submit.role("drmaa", VARIABLES)
    assert not play.changed and "proofs" not in outcome(play) and "Cannot ask" not in play.output
    assert len(play.values("restart_pending")) == 1
    assert outcome(play)["restart_pending"] == ["galaxy.service"]


def test_a_plain_import_works_over_ssh_in_login_shells_and_in_the_service(submit):
    assert submit.sh("python3 /srv/session.py", user="alice") == "SGE 8.1.9"
    assert submit.sh("env -i bash -lc 'python3 /srv/session.py'", user="alice") == "SGE 8.1.9"
    assert "LD_PRELOAD" not in submit.sh("env; systemctl show -P Environment galaxy")
    submit.sh("systemctl restart galaxy")
    submit.wait("grep -q SGE /home/alice/service.out")


def test_the_manuals_tasks(submit):
    play = submit.lab.play(yaml.safe_load(docs.example("drmaa.md", "modules")), "submit")
    assert (play.values("restart_pending"), play.values("registered"), play.values("status")) == ([[]], [True], ["ran"])
    assert submit.json("paddock status --json")["submit"]["healthy"] is True


def test_the_default_queue_yields_to_a_named_one(submit, ge):
    script = "paddock submit --wait --array 4 --stdout '{0}.{{index}}' {1} printenv QUEUE"
    submit.sh(f"{script.format('plain', '')} & {script.format('named', '--queue all.q')}; wait $!", user="alice")
    assert ge.sh("cat plain.?; cat named.?", user="alice").split() == ["short.q"] * 4 + ["all.q"] * 4


def test_a_failed_dependency_stops_a_job_with_no_shared_home(submit):
    script = "paddock submit --wait --json --after $(paddock submit false) true || true"
    assert submit.json(script, user="alice")["jobs"][0]["cause"] == "dependency"


def test_the_proof_sees_the_services_own_environment(submit):
    drop_in = "/etc/systemd/system/galaxy.service.d/own.conf"
    submit.write("/srv/own.env", "DRMAA_LIBRARY_PATH=\n")
    change = f"printf '[Service]\\nEnvironmentFile=/srv/own.env\\n' > {drop_in}; systemctl daemon-reload"
    with meanwhile(submit, change, f"rm {drop_in}; systemctl daemon-reload"):
        play = submit.role("drmaa", {**VARIABLES, "drmaa_prove": "always"}, fails=True)
    assert "galaxy.service cannot run a job. The DRMAA library is missing" in play.output


def test_a_full_cluster_is_accepted_but_not_run(submit, ge):
    with meanwhile(ge, "qmod -d '*'", "qmod -e '*'"):
        play = submit.role("drmaa", {**VARIABLES, "drmaa_prove": "always", "drmaa_deadline": "1s"})
        assert outcome(play)["proofs"][0]["status"] == "accepted" and "had not run" in play.output
        assert ge.sh("qstat -u '*'") == ""


def test_a_job_without_usage_is_not_a_failure_to_submit(submit):
    with ThreadPoolExecutor() as threads:
        threads.submit(submit.wait, "qstat | grep removed && qdel -u alice", user="alice")
        result = submit.module(
            "drmaa_job", {"user": "alice", "job": {"hold": True, "name": "removed"}, "deadline": "5m"}
        )
    assert result["status"] == "unavailable" and "code 24" in result["msg"]


def refusal(submit, **arguments):
    return submit.module("drmaa_job", {"user": "alice", **arguments}, fails=True)["problem"]


def test_root_has_too_low_a_uid(submit):
    assert refusal(submit, user="root") == "uid_too_low"


def test_no_such_queue(submit):
    assert refusal(submit, job={"queue": "week"}) == "no_such_queue"


def test_names_that_disagree(submit):
    with meanwhile(submit, "hostname ge", "hostname submit"):
        assert refusal(submit) == "names_disagree"


def test_a_host_that_was_unregistered_is_named_and_registered_again(submit, ge):
    assert ge.module("drmaa_submit_host", {"name": "submit", "state": "absent"})["changed"]
    assert submit.module("drmaa_info")["problem"] == "not_submit_host"
    assert outcome(submit.role("drmaa", VARIABLES))["proofs"][0]["status"] == "ran"


def test_a_master_that_is_down_or_silent(submit, ge):
    with meanwhile(ge, "pkill -STOP -x sge_qmaster", "pkill -CONT -x sge_qmaster"):
        assert refusal(submit, timeout="3s") == "library_hung"
    # No master runs on the submit host itself.
    play = submit.role("drmaa", {**VARIABLES, "drmaa_master": "submit", "drmaa_register": False}, fails=True)
    assert "The master cannot be reached" in play.output
    assert "The master cannot be reached" in submit.run("paddock status").stdout


@pytest.mark.parametrize(
    ("make", "words"),
    [
        ("true", "library is missing"),
        (f"sed s/libmunge.so.2/libmunge.so.9/ {LIBRARY} > /srv/other.so", "built for another version"),
        (f"head -c 300000 {LIBRARY} > /srv/other.so", "library crashed"),
    ],
)
def test_a_bad_library(submit, make, words):
    submit.sh(make)
    assert words in submit.role("drmaa", {**VARIABLES, "drmaa_library": "/srv/other.so"}, fails=True).output


def test_a_damaged_record_is_rebuilt_and_cron_has_the_variables(submit):
    submit.sh("truncate -s 20 /etc/paddock/drmaa.json")
    assert outcome(submit.role("drmaa", VARIABLES))["proofs"][0]["status"] == "ran"
    submit.wait("grep -q SGE /home/bob/cron.out", timeout=180)


def test_absent_unregisters_and_leaves_nothing(submit, ge):
    submit.role("drmaa", {**VARIABLES, "drmaa_state": "absent"})
    assert "submit" not in ge.run("qconf -ss").stdout.split("\n")
    assert submit.sh("cat /etc/environment") == "LANG=C.UTF-8"
    assert submit.sh("find /etc /opt /usr/local -ipath '*paddock*' -o -path '*drmaa*'") == ""
    assert not submit.sh("cat /var/lib/gridengine/default/common/qtask 2>/dev/null || true")


def test_one_account_without_root(submit, ge):
    ge.module("drmaa_submit_host", {"name": "submit"})
    submit.sh("echo '@yearly true' | crontab -", user="alice")
    before = submit.sh(OUTSIDERS, user="alice")
    as_alice = {"extra": ["-e", "ansible_user=alice"]}
    result = outcome(submit.role("drmaa", VARIABLES, **as_alice))
    assert [(proof["as"], proof["status"]) for proof in result["proofs"]] == [("alice", "ran")]
    assert result["not_wired"] == ["galaxy.service: it is no service of this account"]
    assert not submit.role("drmaa", VARIABLES, **as_alice).changed
    # A fresh login: the lab's shared connection still has the variables of the host-wide wiring.
    submit.lab._hang_up("alice@*")
    assert submit.sh("python3 /srv/session.py", user="alice") == "SGE 8.1.9"
    assert submit.sh("env -i HOME=$HOME sh -lc 'python3 /srv/session.py'", user="alice") == "SGE 8.1.9"
    assert submit.sh("crontab -l", user="alice").split("\n")[1].startswith("DRMAA_LIBRARY_PATH=")
    submit.sh(".local/bin/paddock submit --wait --category wide -- sh -c 'test $QUEUE$NSLOTS = short.q4'", user="alice")
    submit.role("drmaa", {**VARIABLES, "drmaa_state": "absent"}, **as_alice)
    assert submit.sh(OUTSIDERS, user="alice") == before
    assert submit.sh("find . -ipath '*paddock*' -o -path '*drmaa*'", user="alice") == ""
    assert "submit" in ge.sh("qconf -ss").split()
