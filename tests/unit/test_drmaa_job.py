"""Descriptions, their translation, and the launcher under this machine's shells."""

import itertools
import os
import subprocess
from datetime import timedelta

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.paddock.batch.plugins.filter.native_specification import native_specification
from ansible_collections.paddock.batch.plugins.module_utils.drmaa import condor, launcher, proof, template
from ansible_collections.paddock.batch.plugins.module_utils.drmaa.job import Job, JobResult, legal_name, parse
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from hypothesis import given, settings
from hypothesis import strategies as st

FULL = {"cores": "4", "Memory": " 10 GB", "walltime": "2d", "gpus": 2, "queue": "long", "name": "a job"}
TEXT = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))


@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        ("Grid Engine", "-q long -l q=long -pe smp 4 -l h_vmem=2560M -l h_rt=48:00:00 -l gpu=2 -N a_job"),
        ("torque", "-q long -l nodes=1:ppn=4:gpus=2 -l mem=10240mb -l walltime=48:00:00 -N a_job"),
        ("openpbs", "-q long -l select=1:ncpus=4:ngpus=2:mem=10240mb -l walltime=48:00:00 -N a_job"),
        (
            "slurm",
            "--partition=long --nodes=1 --ntasks=1 --cpus-per-task=4 --mem=10240 --time=48:00:00"
            " --gres=gres:gpu:2 -J a_job",
        ),
    ],
)
def test_one_description_on_each_engine(engine, expected):
    assert native_specification(FULL, engine, gpu_resource="gpu") == expected


@pytest.mark.parametrize(
    ("description", "engine", "option"),
    [
        ({"walltime": "30s"}, "slurm", "--time=0:01:00"),
        ({"walltime": "01:00:01"}, "slurm", "--time=1:01:00"),
        ({"walltime": timedelta(seconds=90)}, "sge", "h_rt=0:01:30"),
        ({"memory": "1k"}, "slurm", "--mem=1"),
        ({"memory": "1G", "cores": 3}, "sge", "h_vmem=342M"),
        ({"after": "7, 8"}, "slurm", "--dependency=afterok:7:8"),
        ({"after": ["7.head", 8]}, "torque", "depend=afterok:7.head:8"),
        ({"hold": "yes"}, "pbs", "-h"),
    ],
)
def test_options(description, engine, option):
    assert option in native_specification(description, engine).split()


def test_gpus_that_are_counted_per_slot():
    assert "gpu=2" in native_specification({"cores": 2, "gpus": 4}, "sge", gpu_resource="gpu/slot")
    with pytest.raises(AnsibleFilterError, match="multiple of 2"):
        native_specification({"cores": 2, "gpus": 1}, "sge", gpu_resource="gpu/slot")


@pytest.mark.parametrize(
    ("description", "engine", "words"),
    [
        ({"gpus": 1}, "sge", "gpu_resource"),
        ({"after": 7}, "sge", "after a failure"),
        ({"hold": True}, "slurm", "no option for a hold"),
        ({"parallel_environment": "mpi"}, "slurm", "no meaning on slurm"),
        ({"queue": "a -l h_rt=1"}, "sge", "is not a name"),
        ({"after": "7:afterany"}, "slurm", "not a job's id"),
        ({"memory": 4096}, "sge", "has no unit"),
        ({"walltime": 720}, "sge", "has no unit"),
        ({"walltime": "12:00"}, "sge", "not a duration"),
        ({"walltime": 0}, "slurm", "out of range"),
        ({"core": 1}, "sge", "Did you mean cores"),
        ({}, "htcondor", "is not one of"),
    ],
)
def test_what_cannot_be_expressed_is_refused(description, engine, words):
    with pytest.raises(AnsibleFilterError, match=words):
        native_specification(description, engine)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"command": "ls -l"}, "list of words"),
        ({"command": []}, "program"),
        ({"command": ["echo", "a\0"]}, "NUL"),
        ({"command": ["echo", "x" * 100_000]}, "longer than"),
        ({"environment": {"A B": 1}}, "variable's name"),
        ({"environment": {"A": True}}, "quotes"),
        ({"after": itertools.count(1)}, "more than 75000"),
        ({"join_logs": True, "stderr": "e"}, "Drop one"),
    ],
)
def test_bad_jobs(fields, words):
    with pytest.raises(PaddockError, match=words):
        parse(fields, "job", command="true")


@given(TEXT)
def test_names_are_legal_and_stay_so(text):
    name = legal_name(text)
    assert name.isascii() and name[0].isalpha() and len(name) <= 64
    assert all(c.isalnum() or c in "_.-" for c in name)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("engine", ["gridengine", "slurm"])
@settings(max_examples=8)
@given(words=st.lists(TEXT, max_size=4), value=TEXT)
def test_text_survives_a_library_that_pastes_it_between_quotes(tmp_path_factory, shell, engine, words, value):
    folder = tmp_path_factory.mktemp("job")
    command = ["sh", "-c", 'printf "%s\\0" "$V" "$@"', "-", *words]
    job = Job(command, environment={"V": value}, directory=folder, stdout="out")
    launch = launcher.for_drmaa(job, engine, None, False, [], "cell")
    pasted = " ".join(f"'{shell if word == '/bin/sh' else word}'" for word in launch.argv)
    variables = {**os.environ, **launch.environment, "HOME": str(folder), "TMPDIR": str(folder), "JOB_ID": "1"}
    subprocess.run(["sh", "-c", pasted], env=variables, check=True)
    assert (folder / "out").read_bytes().decode().split("\0")[:-1] == [value, *words]


@pytest.mark.parametrize("shell", ["sh", "bash --posix"])
@pytest.mark.parametrize(("script", "status"), [("exit 137", 137), ("kill -KILL $$", -9)])
def test_the_launcher_tells_a_signal_from_an_exit_code(tmp_path, monkeypatch, shell, script, status):
    launch = launcher.for_drmaa(Job(["sh", "-c", script], directory=tmp_path), "gridengine", None, False, [], "cell")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("JOB_ID", "1")
    assert subprocess.run([*shell.split(), *launch.argv[1:]], check=False).returncode == status
    assert template.recorded("1", "cell") in (JobResult("1", 137), JobResult("1", signal="SIGKILL"))
    assert (template.recorded("1", "cell").signal is None) == (status > 0)


def test_htcondor_gets_the_same_description():
    commands = condor.describe(Job(["true"], cores=4, memory="10G", gpus=2, walltime="2d"), False, None)
    asked = [commands[key] for key in ("request_cpus", "request_memory", "request_gpus", "allowed_execute_duration")]
    assert asked == ["4", "10240", "2", "172800"]
    with pytest.raises(PaddockError, match="submit file"):
        condor.describe(Job(["true"], stdout="a\nqueue 100"), False, None)
    with pytest.raises(PaddockError, match="not an HTCondor job's id"):
        condor.describe(Job(["true"], after="7.head"), False, None)


def test_pbs_usage_with_equals_signs_and_clocks():
    result = template.result("7.head", 0, "", {"walltime": "01:00:02", "cput": "00:00:03", "nodes": "1:ppn=4"})
    assert (result.ok, result.wall_seconds, result.cpu_seconds) == (True, 3602, 3)


@pytest.mark.parametrize(
    ("facts", "status", "problem"),
    [
        ({"job_id": "7", "error": "Exception: code 24: no usage", "done": True}, "unavailable", None),
        ({"job_id": "7", "error": "ValueError: too many values to unpack", "done": True}, "unavailable", None),
        ({"job_id": "7"}, "unavailable", None),
        ({"job_id": "7", "ending": [0, "", {}]}, "ran", None),
        ({"job_id": "7", "late": "running", "cancelled": True}, "timed_out", None),
        ({}, "refused", "library_crashed"),
        ({"error": "Invalid partition name specified"}, "refused", "no_such_queue"),
        ({"error": "libslurm.so.39: cannot open shared object file"}, "refused", "library_version"),
        ({"error": "/lib/libdrmaa.so.1: cannot open shared object file"}, "refused", "library_missing"),
    ],
)
def test_submitted_is_told_from_cannot_submit(facts, status, problem):
    report = proof.judge({"started": True, "stderr": "", "overdue": False, **facts}, 60)
    assert (report["status"], report["problem"]) == (status, problem)
