"""HTCondor on cgroup v2: the service's move into its slice, a job under that, and a reboot."""

from tests.lab import pool

BOTH = [{"role": "paddock.batch.cgroups"}, {"role": "paddock.batch.htcondor"}]
SETTINGS = {**pool.ALONE, "htcondor_knobs": {}, "cgroups_groups": {"batch": {"memory_max": "768M", "cpus": "2-5"}}}
HOME = "/batch.slice/batch-condor.slice/condor.service"
REPORT = "g=$(cut -d: -f3 /proc/$$/cgroup); echo $g $(grep Cpus_allowed_list /proc/$$/status | cut -f2)"


def test_the_service_moves_once_it_is_idle_and_stays_after_a_reboot(vm):
    try:
        vm.role("htcondor", SETTINGS)
        job = pool.submit(vm)
        running = pool.wait(vm, job, "running", timeout=600)["GlobalJobId"]
        play = vm.lab.play(BOTH, vm.name, SETTINGS)
        assert play.values("jobs_at_stake") == [[running]]
        assert play.values("restart_reasons") == [["the move into the group batch/condor"]]
        assert pool.wait(vm, job, "running")["NumShadowStarts"] == 1

        pool.clear(vm)
        vm.wait("! pgrep condor_starter")
        assert vm.role("htcondor", SETTINGS).values("restarted") == [True]
        assert vm.sh("systemctl show --value --property=ControlGroup condor") == HOME

        vm.reboot()
        vm.wait("condor_q", timeout=600)
        script = f"{pool.SETTLE}; {REPORT}; cat /sys/fs/cgroup$g/memory.max"
        group, cpus, limit = pool.output(vm, pool.submit(vm, script)).split()
        assert group.startswith(f"{HOME}/htcondor/")
        assert (cpus, int(limit)) == ("2-5", 128 * 2**20)
        assert vm.sh("condor_status -af TotalCpus TotalMemory").split()[:2] == ["4.0", "640"]
    finally:
        vm.run("condor_rm -all")
        vm.wait('test -z "$(condor_q -allusers -af ClusterId)" && ! pgrep condor_starter')
        vm.lab.play(BOTH[::-1], vm.name, {"htcondor_state": "absent", "cgroups_state": "absent"})
