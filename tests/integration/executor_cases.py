"""The executor's one suite. Each case runs on a lab host as alice: python3 executor_cases.py ENGINE CASE."""

import concurrent.futures
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import paddock

ENGINE = None
AWKWARD = ["a b", "", "it's", '"q"', "$HOME `id` $(id) $$(Name)", "1,2;3=4#5", "two\nlines", "é \\n %j", "-x", " "]
AWKWARD += ["$drmaa_hd_ph$", "y" * 12000]
# Runs until the file `go` exists.
PAUSED = ["sh", "-c", "touch started; until [ -e go ]; do sleep 0.2; done; exit $0"]


def executor(**options):
    return paddock.Executor(ENGINE, **options)


def sh(script):
    return ["sh", "-c", script]


def until(probe):
    deadline = time.monotonic() + 240
    while not probe():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.3)


def in_queue(job_id):
    if ENGINE == "htcondor":
        done = subprocess.run(["condor_q", job_id, "-af", "ClusterId"], capture_output=True, check=False)
        return bool(done.returncode or done.stdout)
    done = subprocess.run(["qstat", "-j", job_id], capture_output=True, text=True, check=False)
    return "do not exist" not in done.stdout + done.stderr


def remove(job_id):
    subprocess.run(["condor_rm" if ENGINE == "htcondor" else "qdel", job_id], check=True)


def command(*argv):
    return subprocess.run(["paddock", "submit", "--engine", ENGINE, *argv], capture_output=True, text=True, check=False)


def ending(future):
    return future.outcome.exit_code, future.outcome.signal, future.outcome.cause


@contextlib.contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def case_exit_codes_and_signals():
    with executor() as jobs:
        codes = {code: jobs.submit(sh(f"echo run >> {code}.runs; exit {code}")) for code in (0, 3, 99, 100, 137)}
        signals = {name: jobs.submit(sh(f"kill -{name} $$")) for name in ("KILL", "TERM", "SYS")}
        missing = jobs.submit(["/no/such/program"])
    for code, future in codes.items():
        assert ending(future) == (code, None, None), future.outcome
        assert Path(f"{code}.runs").read_text() == "run\n"
    for name, future in signals.items():
        assert ending(future) == (None, f"SIG{name}", None), future.outcome
    assert ending(missing) == (127, None, None)
    assert codes[0].result().ok and codes[0].result().wall_seconds is not None
    with raises(paddock.JobFailed, "exited 3"):
        codes[3].result()


def case_text_stays_text():
    folder = Path("my dir é $(x) 'q'").absolute()
    folder.mkdir()
    dump = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()]))"
    variables = {f"V{number}": text for number, text in enumerate(AWKWARD)}
    with executor() as jobs:
        future = jobs.submit(
            ["python3", "-c", dump, *AWKWARD],
            environment=variables,
            directory=folder,
            name="1 café/$(id)@x",
            stdout="out $HOME %j {id}",
        )
    arguments, environment, directory = json.loads((folder / f"out $HOME %j {future.result().id}").read_text())
    assert arguments == AWKWARD
    assert {name: environment.get(name) for name in variables} == variables
    assert directory == str(folder)
    assert (folder / f"job_1_cafe_id_x.e{future.job_id()}").exists()


def case_environment_is_passed_on_request():
    os.environ.update({"MINE": "a=b,c", "BASH_FUNC_module%%": "() { :; }", "old": "() { :; }"})
    with executor() as jobs:
        jobs.submit(["env"], stdout="plain")
        jobs.submit(["env"], stdout="full", inherit_environment=True)
    plain, full = Path("plain").read_text(), Path("full").read_text()
    assert "MINE" not in plain and "HOME=/home/alice\n" in plain
    assert "MINE=a=b,c\n" in full and "() {" not in full and "PADDOCK_ENV" not in full


def case_logs():
    both = sh("echo one; echo two >&2; echo three")
    with executor() as jobs:
        jobs.submit(both, stdout="o", stderr="e")
        jobs.submit(both, stdout="joined", join_logs=True)
        nowhere = jobs.submit(both, directory="/no/such/folder")
    assert [Path(name).read_text() for name in ("o", "e", "joined")] == ["one\nthree\n", "two\n", "one\ntwo\nthree\n"]
    assert nowhere.outcome.cause in ("not_started", "rejected"), nowhere.outcome


def case_resources():
    if ENGINE == "htcondor":
        script = "echo $(grep -E '^Request(Cpus|Memory) ' $_CONDOR_JOB_AD | sort | cut -d= -f2)"
    else:
        script = "echo $NSLOTS $(($(ulimit -v) / 1024))"
    with executor() as jobs:
        jobs.submit(sh(script), cores=4, memory="1G", stdout="got").result()
        with raises(paddock.PaddockError, "queue" if ENGINE == "htcondor" else "gpu_resource"):
            jobs.submit(["true"], queue="short.q", gpus=1)
    assert Path("got").read_text() == "4 1024\n"


def case_walltime():
    with executor() as jobs:
        # Several, because HTCondor's own limit works or not by the second in which a job starts.
        futures = [jobs.submit(["sleep", "200"], walltime="2s") for _ in range(4)]
        futures.append(jobs.submit(sh("trap '' PWR; exec sleep 200"), walltime="2s"))
        in_time = jobs.submit(["sleep", "5"], walltime="1h")
    for future in futures:
        assert ending(future) == (None, None, "walltime"), future.outcome
    assert in_time.result().ok
    until(lambda: not any(in_queue(future.job_id()) for future in futures))


def case_hold_release_and_cancel():
    with executor() as jobs:
        held = jobs.submit(["touch", "held"], hold=True)
        running = jobs.submit([*PAUSED, 0])
        later = jobs.submit(["touch", "later"], after=held)
        later.job_id()
        assert later.hold() and later.state() == held.state() == "held"
        until(lambda: Path("started").exists() and running.running())
        assert not running.hold()
        assert running.cancel() and running.cancelled() and running.outcome.cause == "cancelled"
        assert not Path("held").exists()
        assert held.release() and held.result().ok and not held.cancel()
        assert not Path("later").exists()
        assert later.release() and later.result().ok
        assert not concurrent.futures.wait([held, running, later], timeout=0).not_done
    until(lambda: not in_queue(running.job_id()))


def case_dependencies():
    with executor() as jobs:
        good, bad = jobs.submit(sh("sleep 1; touch first")), jobs.submit(sh("sleep 1; false"))
        follows = jobs.submit(["test", "-e", "first"], after=good)
        skipped = jobs.submit(["touch", "wrong"], after=[good, bad])
        chained = jobs.submit(["touch", "wrong"], after=skipped)
        concurrent.futures.wait([good, bad])
        late, too_late = jobs.submit(["true"], after=good), jobs.submit(["touch", "wrong"], after=bad)
        by_id = jobs.submit(["touch", "wrong"], after=bad.job_id())
    assert follows.result().ok and late.result().ok
    assert [each.outcome.cause for each in (skipped, chained, too_late, by_id)] == ["dependency"] * 4
    assert not Path("wrong").exists()


def case_dependencies_outlive_the_submitter():
    def submit(*argv):
        done = command(*argv)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()[0]

    before = {
        "good": submit(*PAUSED, "0"),
        "bad": submit(*PAUSED, "1"),
        "removed": submit("--hold", "true"),
        "good_array": submit("--array", "2", *PAUSED, "0").partition(".")[0],
        "good_task": submit("--array", "2", "sh", "-c", "exit $((PADDOCK_INDEX - 1))"),
        "bad_array": submit("--array", "2", "sh", "-c", "exit $((PADDOCK_INDEX - 1))").partition(".")[0],
    }
    after = [submit("--after", job_id, "touch", f"after_{name}") for name, job_id in before.items()]
    remove(before["removed"])
    Path("go").touch()
    until(lambda: not any(map(in_queue, after)))
    assert sorted(path.name for path in Path().glob("after_*")) == ["after_good", "after_good_array", "after_good_task"]


def case_arrays_under_a_cap():
    script = "mkdir run.$PADDOCK_INDEX; sleep 1; ls -d run.* | wc -l; rmdir run.$PADDOCK_INDEX; exit $PADDOCK_INDEX"
    with executor(max_jobs=2) as jobs:
        tasks = jobs.submit_array(sh(script), 6, stdout="seen.{index}")
        assert tasks[4].state() == "waiting" and tasks[4].cancel()
    assert [task.outcome.exit_code for task in tasks] == [1, 2, 3, 4, None, 6]
    assert all(1 <= int(Path(f"seen.{index}").read_text()) <= 2 for index in (1, 2, 3, 4, 6))


def case_a_large_array_is_cancelled_whole_or_in_part():
    with executor() as jobs:
        first = jobs.submit(["true"], hold=True)
        doomed = jobs.submit_array(["touch", "wrong"], 300, after=first)
        spared = jobs.submit_array(["true"], 3, hold=True)
        spared[-1].job_id()
        assert first.cancel() and spared[0].cancel()
        assert {task.exception().result.cause for task in doomed} == {"dependency"}
        until(lambda: not in_queue(doomed[0].job_id().partition(".")[0]))
        assert [task.state() for task in spared] == ["done", "held", "held"]
        jobs.shutdown(cancel_futures=True)
    until(lambda: not in_queue(spared[0].job_id().partition(".")[0]))
    assert not Path("wrong").exists()


def case_callbacks():
    calls, gate = [], threading.Event()
    with executor() as jobs:
        first = jobs.submit([*PAUSED, 0])
        first.add_done_callback(lambda future: 1 / 0)
        first.add_done_callback(lambda future: gate.wait())
        first.add_done_callback(calls.append)
        Path("go").touch()
        first.result()
        assert [result.exit_code for result in jobs.map([["true"], ["true"]])] == [0, 0]
        gate.set()
    assert calls == [first]


def case_an_error_cancels_what_is_left():
    with raises(ZeroDivisionError), executor(max_jobs=2) as jobs:
        futures = [jobs.submit([*PAUSED, 0]), jobs.submit(["true"], hold=True), jobs.submit(["touch", "wrong"])]
        job_ids = [future.job_id() for future in futures[:2]]
        raise ZeroDivisionError
    assert all(future.cancelled() for future in futures)
    until(lambda: not any(map(in_queue, job_ids)))
    assert not Path("wrong").exists()
    with raises(RuntimeError, "shutdown"):
        jobs.submit(["true"])


def case_removed_by_somebody():
    with executor() as jobs:
        future = jobs.submit(["true"], hold=True)
        remove(future.job_id())
    assert ending(future) == (None, None, "aborted"), future.outcome


def case_vanished():
    with executor(check_interval="1s") as jobs:
        # The engine's reports get lost.
        jobs._tracker.backend.wait = lambda: time.sleep(0.5)
        stays, goes = jobs.submit(["true"], hold=True), jobs.submit(["true"], hold=True)
        remove(goes.job_id())
        assert goes.exception().result.cause == "vanished"
        assert not stays.done() and stays.cancel()


def case_command():
    done = command("--wait", "--json", "--env", "CODE=7", "--", "sh", "-c", "exit $CODE")
    assert (done.returncode, json.loads(done.stdout)["jobs"][0]["exit_code"]) == (7, 7), done
    refused = command("--memory", "4", "true")
    assert refused.returncode == 1 and "has no unit" in refused.stderr


def signalled(*numbers, options=()):
    """The id of a job, and the status of the `paddock submit --wait` that got these signals."""
    argv = ["paddock", "submit", "--engine", ENGINE, "--wait", *options, *sh(f"({PAUSED[2]}); echo ended"), "0"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as waiting:
        job_id = waiting.stdout.readline().strip()
        for number in numbers:
            waiting.send_signal(number)
    return job_id, waiting.returncode


def case_a_lost_login_costs_no_job():
    assert signalled(signal.SIGHUP, options=["--stdout", "{id}.kept"])[1] == 129
    assert signalled(signal.SIGTERM, signal.SIGHUP, options=["--stdout", "{id}.kept"])[1] in (129, 143)
    cancelled = [signalled(signal.SIGINT), signalled(signal.SIGTERM, options=["--cancel-on-exit"])]
    assert [status for _, status in cancelled] == [130, 143]
    until(lambda: not any(in_queue(job_id) for job_id, _ in cancelled))
    Path("go").touch()
    until(lambda: [path.read_text() for path in Path().glob("*.kept")] == ["ended\n"] * 2)


def across_a_restart():
    """The test stops the master once `started` exists, creates `down`, and starts it once `finished` does."""
    calls = []
    with executor(check_interval="5s") as jobs:
        held = jobs.submit(["true"], hold=True)
        survives = jobs.submit(sh("touch also; until [ -e end ]; do sleep 0.2; done; exit 5"))
        until(Path("also").exists)
        meanwhile = jobs.submit(sh("touch started; until [ -e down ]; do sleep 0.2; done; touch finished; exit 4"))
        until(Path("down").exists)
        during = jobs.submit(sh("echo run >> runs"))
        futures = [held, survives, meanwhile, during]
        for future in futures:
            future.add_done_callback(calls.append)
        assert held.release()
        held.result()
        Path("end").touch()
    assert [future.outcome.exit_code for future in futures] == [0, 5, 4, 0], [each.outcome for each in futures]
    assert len(calls) == len(set(calls)) == 4
    assert Path("runs").read_text() == "run\n"


if __name__ == "__main__":
    ENGINE, name = sys.argv[1:]
    globals()[name]()
