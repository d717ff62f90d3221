"""A roll with a real reboot, in the virtual machine."""

import json

from tests.lab import pool

BOOT = "cat /proc/sys/kernel/random/boot_id"
# It runs after the reboot and before the node returns.
STILL_CLOSED = (
    'condor_status -direct "$(head -1 $(condor_config_val STARTD_ADDRESS_FILE))" -af PaddockMaintenance Start'
    " | grep -x 'working false' && touch /run/was-closed"
)


def test_a_node_stays_closed_over_its_reboot_and_then_runs_jobs(vm, tmp_path):
    groups = tmp_path / "groups.json"
    groups.write_text(json.dumps({"htcondor_execute": {"hosts": {vm.name: None}}}))
    roll = {"maintain_name": "kernel", "maintain_reboot": True, "maintain_checks": {"closed": STILL_CLOSED}}
    roll["maintain_coordinator"] = vm.name
    vm.role("htcondor", pool.ALONE)
    try:
        boot = vm.sh(BOOT)
        play = vm.lab.playbook("paddock.batch.maintain", roll, extra=["-i", groups])
        assert play.values("complete")[-1]
        assert len(play.values("rebooted")) == 1
        assert vm.sh(f"test -e /run/was-closed; {BOOT}") != boot
        assert pool.output(vm, pool.submit(vm, "echo ran")) == "ran"
    finally:
        pool.clear(vm)
        vm.role("htcondor", {**pool.ALONE, "htcondor_state": "absent", "htcondor_install": "none"})
        vm.sh("rm -f /var/lib/paddock/maintenance.json; rmdir /var/lib/paddock || true")
