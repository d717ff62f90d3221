"""What the runner must do for root and for an owner, on v1 and on v2. This program runs on a lab host.

`task_checks.py KIND...` runs the checks of those kinds in one process, as a Python start is slow in the virtual
machine, and prints each one's failure or null. The host has batch/tasks (alice's, 200M, max_cores 1) and cpusets.
"""

import concurrent.futures
import contextlib
import datetime
import io
import json
import os
import pty
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

PARENT, MIB = "batch/tasks", 1 << 20
HOG = "dd if=/dev/zero of=/dev/null bs={}M count=1 2>/dev/null"
RUN = ["/usr/local/bin/paddock", "run", "--parent", PARENT]
V2 = os.path.exists("/sys/fs/cgroup/cgroup.controllers")
CHECKS = {"python": [], "command": []}


def check(kind):
    return lambda function: CHECKS[kind].append(function) or function


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def groups():
    return [folder for folder, *_ in os.walk("/sys/fs/cgroup") if os.path.basename(folder).startswith("task-")]


def running(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def start(script, **options):
    return paddock.start(["sh", "-c", script], stdout=subprocess.PIPE, text=True, **{"parent": PARENT, **options})


def run(script, **options):
    """The report, the task's output, and what the runner printed."""
    with contextlib.redirect_stderr(io.StringIO()) as said:
        task = start(script, **options)
        return task.wait(), task.stdout.read(), said.getvalue()


def refusal(command=("true",), **options):
    try:
        paddock.run(command, **{"parent": PARENT, **options})
    except paddock.PaddockError as error:
        return str(error)
    raise AssertionError(f"{options} was not refused")


def control(task, v1, v2):
    folder = "" if V2 else v1.partition(".")[0]
    return Path("/sys/fs/cgroup", folder, task.group, v2 if V2 else v1).read_text().strip()


@check("python")
def limits_hold_from_the_first_instruction():
    options = {"memory": "64 mb", "cpu_weight": "50", "cpu_max": 0.5, "pids": 20}
    with paddock.start(["sleep", "900"], parent=PARENT, **options) as task:
        assert f":/{task.group}\n" in Path(f"/proc/{task.pid}/cgroup").read_text()
        assert control(task, "memory.limit_in_bytes", "memory.max") == str(64 * MIB)
        assert control(task, "cpu.shares", "cpu.weight") == ("50" if V2 else "512")
        assert control(task, "cpu.cfs_quota_us", "cpu.max").split()[0] == "50000"
        assert control(task, "pids.max", "pids.max") == "20"
        assert task.poll() is None
        with contextlib.suppress(TimeoutError):
            raise AssertionError(task.wait(-1e-9))
    assert task.poll().signal == signal.SIGTERM


@check("python")
def the_report_counts():
    report, output, said = run(f"{HOG.format(20)}; echo hello; exit 3")
    assert (report.exit_code, report.oom_killed, output, said) == (3, False, "hello\n", "")
    assert 20 * MIB <= report.peak_memory_bytes < 60 * MIB
    assert 0 < report.cpu_seconds < 60


@check("python")
def an_oom_is_one_line():
    report, _, said = run(f"exec {HOG.format(64)}", memory="16M")
    assert (report.exit_code, report.oom_killed) == (137, True)
    assert said.count("\n") == 1 and "limit 16M, peak 16" in said, said


@check("python")
def an_oom_of_a_child_counts_though_the_parent_succeeds():
    report, *_ = run(f"{HOG.format(64)}; exit 0", memory=16 * MIB)
    assert (report.exit_code, report.oom_killed) == (0, True)


@check("python")
def sigkill_and_clean_up_are_no_oom():
    report, _, said = run("sleep 900 & kill -9 $$", memory="16M")
    assert (report.exit_code, report.signal, report.oom_killed, said) == (137, 9, False, "")


@check("python")
def no_descendant_stays():
    script = "setsid sleep 900 & echo $!; (while :; do sleep 900 & done) 2>/dev/null & sleep 0.1"
    report, output, _ = run(script, pids=50)
    assert not running(output) and not report.oom_killed


@check("python")
def a_time_out_needs_no_poll_and_overcomes_a_trap():
    task = start("trap '' TERM; echo; sleep 900", timeout=datetime.timedelta(seconds=2), grace=0.1)
    until(lambda: not groups())
    assert task.wait().timed_out


@check("python")
def terminate_gives_children_their_grace():
    task = start("sh -c \"trap 'sleep 0.3; echo saved; exit' TERM; echo; while :; do sleep 0.05; done\" 2>&-; true")
    task.stdout.readline()
    assert (task.terminate(grace="2m").timed_out, task.stdout.read()) == (False, "saved\n")


@check("python")
def cores_are_exclusive_and_under_the_parents_limits():
    with start("echo; sleep 900") as bystander:
        before = os.sched_getaffinity(bystander.pid)
        with start("echo; sleep 900", cores=1) as task, start("echo; sleep 900") as later:
            own = os.sched_getaffinity(task.pid)
            assert own and os.sched_getaffinity(bystander.pid) == os.sched_getaffinity(later.pid) == before - own
            assert own < before
            if os.getuid():
                assert "max_cores is 1" in refusal(cores=1)
        assert os.sched_getaffinity(bystander.pid) == before
    report, _, said = run(f"exec {HOG.format(300)}", cores=1)
    assert report.oom_killed and "limit 200M" in said, said


@check("python")
def a_killed_runner_leaves_nothing():
    reader, writer = os.pipe()
    if not (runner := os.fork()):
        try:
            paddock.run(["sh", "-c", "setsid sleep 900 & echo $!; wait"], parent=PARENT, cores=1, stdout=writer)
        finally:
            os._exit(1)
    os.close(writer)
    descendant = os.read(reader, 99)
    assert running(descendant)
    os.kill(runner, signal.SIGKILL)
    until(lambda: not running(descendant) and not groups() and not os.path.exists("/run/paddock/cpusets.json"))
    until(lambda: not os.listdir("/run/paddock/tasks"))
    os.waitpid(runner, 0)


@check("python")
def threads_run_tasks_at_once():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda n: paddock.run(["sh", "-c", f"exit {n}"], parent=PARENT), range(12)))
    assert [report.exit_code for report in reports] == list(range(12))


@check("python")
def bad_input_is_named():
    assert "has no unit" in refusal(memory="512")
    assert "Did you mean memory?" in refusal(memroy="1G")
    assert "is not a list of words" in refusal("make all")
    assert "Cannot run no-such-program" in refusal(["no-such-program"])
    assert "does not exist" in refusal(reservation="none")
    assert ("max_cores" if os.getuid() else "Free CPUs") in refusal(cores=99)
    assert "use start()" in refusal(stdout=subprocess.PIPE)
    assert ("owner may use it" if os.getuid() else "does not exist") in refusal(parent="batch/none")


@check("command")
def streams_environment_and_status_pass():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as extra:
        script = f"cat; echo oops >&2; echo more >/proc/self/fd/{extra.fileno()}; exit 7"
        argv = [*RUN, "--report", f"{folder}/r.json", "--", "sh", "-c", script]
        done = subprocess.run(argv, input=b"\xff in", capture_output=True, pass_fds=[extra.fileno()])
        assert (done.returncode, done.stdout, done.stderr, extra.read()) == (7, b"\xff in", b"oops\n", "more\n")
        report = json.loads(Path(folder, "r.json").read_text())
    assert report.keys() >= {"exit_code", "oom_killed", "peak_memory_bytes", "cpu_seconds"}
    assert report["exit_code"] == 7
    assert subprocess.check_output([*RUN, "/usr/bin/env"], env={"a-b": "é"}) == "a-b=é\n".encode()


@check("command")
def its_own_failures_have_their_own_status():
    for status, argv in (
        (124, ["--timeout", "100ms", "sleep", "900"]),
        (125, ["--memory", "lots", "true"]),
        (125, ["--report", "/no/such/file", "true"]),
        (126, ["/etc/passwd"]),
        (127, ["no-such-program"]),
    ):
        assert subprocess.run([*RUN, *argv], capture_output=True).returncode == status, argv


@check("command")
def signals_pass():
    script = "trap 'echo usr1' USR1; trap 'exit 42' TERM; echo; while :; do sleep 0.05; done"
    with subprocess.Popen([*RUN, "sh", "-c", script], stdout=subprocess.PIPE) as runner:
        runner.stdout.readline()
        runner.send_signal(signal.SIGUSR1)
        assert runner.stdout.readline() == b"usr1\n"
        runner.terminate()
    assert runner.returncode == 42


@check("command")
def it_stops_and_goes_on_with_its_task():
    def stopped():
        return [Path(f"/proc/{pid}/stat").read_text().split()[2] == "T" for pid in (runner.pid, task)]

    argv = [*RUN, "sh", "-c", "echo $$; exec sleep 900"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, preexec_fn=os.setpgrp) as runner:
        task = int(runner.stdout.readline())
        runner.send_signal(signal.SIGTSTP)
        until(lambda: all(stopped()))
        runner.send_signal(signal.SIGCONT)
        until(lambda: not any(stopped()))
        runner.send_signal(signal.SIGINT)
    assert runner.returncode == -signal.SIGINT


@check("command")
def the_terminal_passes_and_ctrl_c_arrives_once():
    code = """import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('tty', sys.stdin.isatty(), input())
signal.sigwait([2]); print('again', signal.sigtimedwait([2], 0.5))"""
    pid, terminal = pty.fork()
    if not pid:
        os.execv(RUN[0], [*RUN, "python3", "-c", code])
    seen = b""
    for typed, expected in ((b"word\n", b"tty True word"), (b"\x03", b"again None")):
        # The runner's third thread forwards signals.
        until(lambda: len(os.listdir(f"/proc/{pid}/task")) == 3)
        os.write(terminal, typed)
        while expected not in seen:
            seen += os.read(terminal, 999)
    assert os.waitpid(pid, 0)[1] == 0


if __name__ == "__main__":
    import paddock

    failures = {}
    for function in (each for kind in sys.argv[1:] for each in CHECKS[kind]):
        try:
            function()
            assert not groups() and not os.listdir("/run/paddock/tasks"), f"left behind: {groups()}"
            failures[function.__name__] = None
        except Exception:
            failures[function.__name__] = traceback.format_exc()
    print(json.dumps(failures))
