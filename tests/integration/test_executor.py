"""The executor on a real Grid Engine and a real HTCondor. Each host runs the jobs that it submits."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests import docs
from tests.integration import executor_cases
from tests.lab import grid, pool, snakemake

CASES = [name for name in vars(executor_cases) if name.startswith("case_")]
ENGINES = ("gridengine", "htcondor")
MASTERS = {
    "gridengine": (
        "qconf -km; while pidof sge_qmaster; do sleep 0.2; done",
        # An execd that has seen its master restart holds back the ends of DRMAA jobs for ten minutes.
        # It goes first, or it could be killed while it takes a new job.
        "pkill -KILL -x sge_execd; while pidof sge_execd; do sleep 0.2; done; systemctl restart gridengine-master; "
        "until qconf -sh; do sleep 0.2; done; sge_execd </dev/null >/dev/null 2>&1",
    ),
    "htcondor": (
        "pkill -STOP -x condor_master; pkill -KILL -x condor_schedd",
        "pkill -CONT -x condor_master",
    ),
}


@pytest.fixture(scope="module")
def hosts(lab):
    knobs = {"NUM_CPUS": 24, "MEMORY": 32000, "PERIODIC_EXPR_INTERVAL": 2, "MASTER_BACKOFF_CONSTANT": 1}
    lab.up(ge=grid.HOSTS["ge"])
    found = {"gridengine": grid.start_master(lab), "htcondor": pool.start(lab, (), {"htcondor_knobs": knobs})}
    lab["ge"].role("drmaa", {"drmaa_master": "ge", "drmaa_prove": "never"})
    for host in found.values():
        host.write("/srv/cases.py", Path(executor_cases.__file__).read_text())
    return found


def run_case(hosts, engine, name):
    script = f"rm -rf {name}; mkdir {name}; cd {name}; timeout 600 python3 /srv/cases.py {engine} {name}"
    return hosts[engine].run(script, user="alice", timeout=650)


@pytest.fixture(scope="module")
def runs(hosts):
    """The cases mostly wait for a scheduler, so they run side by side. sshd allows ten sessions."""
    with ThreadPoolExecutor(8) as threads:
        return {(engine, name): threads.submit(run_case, hosts, engine, name) for name in CASES for engine in ENGINES}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_case(runs, name, engine):
    done = runs[engine, name].result()
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def restarts(hosts):
    def restart(engine):
        host, (stop, start), folder = hosts[engine], MASTERS[engine], "/home/alice/across_a_restart"
        host.wait(f"test -e {folder}/started", timeout=300)
        try:
            host.sh(f"{stop}; touch {folder}/down")
            host.wait(f"test -e {folder}/finished")
        finally:
            host.sh(start)

    with ThreadPoolExecutor(4) as threads:
        return {
            engine: (threads.submit(run_case, hosts, engine, "across_a_restart"), threads.submit(restart, engine))
            for engine in ENGINES
        }


@pytest.mark.parametrize("engine", ENGINES)
def test_every_job_ends_once_across_a_restart_of_the_master(restarts, engine):
    case, restart = restarts[engine]
    assert case.result().returncode == 0, case.result().stdout + case.result().stderr
    restart.result()


@pytest.mark.parametrize("code", [0, 1])
def test_a_dependency_on_htcondor_outlasts_the_history_and_a_restart(hosts, code):
    host = hosts["htcondor"]

    def submit(*words):
        return host.sh(f"paddock submit {' '.join(words)}", user="alice").split()[0].partition(".")[0]

    def end(*ids):
        host.sh(f"condor_release {' '.join(ids)}")
        host.wait(f'test -z "$(condor_q -allusers {" ".join(ids)} -af ProcId)"')

    single = submit("--hold true")
    array = submit(f"--hold --array 3 sh -c 'exit $((PADDOCK_INDEX == 2 ? {code} : 0))'")
    after = submit(f"--after {single}.0,{array} true")
    gate = f"""-constraint 'JobBatchName == "dependencies_of_{after}"'"""
    host.wait(f"condor_q -allusers {after} -af PaddockSeen | grep true")
    host.sh(f"condor_hold {gate}")
    host.wait("! pgrep -u alice -f 'paddock [j]ob='")
    end(single, f"{array}.0")
    host.sh(f': > "$(condor_config_val HISTORY)"; condor_release {gate}')
    end(f"{array}.1")
    if not code:
        end(f"{array}.2")
    pool.wait(host, f"{after}.0", "removed" if code else "completed")
    pool.clear(host)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_manuals_examples(hosts, engine):
    host = hosts[engine]
    assert host.python(docs.example("submit.md", "python"), user="alice").splitlines()[-1] == "1 2 3"
    assert host.sh(docs.example("submit.md", "command"), user="alice").splitlines()[-1] == "HELLO"


def test_snakemake_runs_a_workflow_through_the_roles_wiring(hosts):
    host = hosts["gridengine"]
    snakemake.install(host)
    rules = """
rule all:
    input: "a.txt", "b.txt"
rule part:
    output: "{name}.txt"
    shell: "echo {wildcards.name} $JOB_ID $QUEUE $NSLOTS > {output}"
"""
    host.write("flow/Snakefile", rules, user="alice")
    host.lab.play([{"ansible.builtin.import_tasks": str(_tasks(host.lab))}], "ge")
    host.sh("cd flow; python3 -m snakemake --profile /etc/xdg/snakemake/cluster --scheduler greedy", user="alice")
    first, second = (host.sh(f"cat flow/{name}.txt", user="alice").split() for name in "ab")
    assert first[2:] == second[2:] == ["short.q", "2"]
    assert first[1] != second[1]


def _tasks(lab):
    lab["ge"].sh("mkdir -p /etc/xdg/snakemake/cluster")
    path = lab.folder / "profile.yml"
    path.write_text(docs.example("submit.md", "snakemake"))
    return path
