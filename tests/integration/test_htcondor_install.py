"""The role htcondor in an image build from a mirror, and behind firewalls."""

import pytest

from tests.lab import pool
from tests.lab.host import Spec

INSTALL = "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends"


@pytest.fixture(scope="module")
def hosts(lab):
    return lab.up(image=Spec(systemd=False, variables=pool.ALONE), walled=Spec(image="condor", variables=pool.ALONE))


def test_an_image_is_built_from_a_mirror_and_runs_without_systemd(hosts):
    host = hosts["image"]
    version = host.sh("sed -n '/^Package: condor$/,/^$/s/^Version: \\([0-9.]*\\).*/\\1/p' /srv/debs/Packages")
    major, minor, _ = version.split(".")
    channel, suite = f"{major}.{'0' if minor == '0' else 'x'}", host.sh(". /etc/os-release; echo $VERSION_CODENAME")
    # The lab's packages stand in for upstream's, and are reachable only through the mirror's list.
    host.sh(f"mkdir -p /m/debian /m/keys; mv /etc/apt/sources.list /m/debian/htcondor-{channel}-{suite}.list")
    host.write(f"/m/keys/HTCondor-{channel}-Key", "")
    settings = {"htcondor_install": "upstream", "htcondor_mirror": "file:///m", "htcondor_version": version}
    host.role("htcondor", settings)
    host.sh("! pgrep condor_; test -L /etc/systemd/system/multi-user.target.wants/condor.service")
    host.sh("apt-cache policy condor | grep -w 990")

    settings["htcondor_started"] = True
    host.role("htcondor", settings)
    settings["htcondor_knobs"] = {"NUM_CPUS": 3, "DISCARD_SESSION_KEYRING_ON_STARTUP": False}
    assert host.role("htcondor", settings).values("restarted") == [True]
    assert "paddock-restart" not in host.sh("ls /etc/condor/config.d")
    assert pool.output(host, pool.submit(host, "echo ran", request_cpus=3)) == "ran"

    pool.clear(host)
    host.wait("! pgrep condor_starter")
    host.role("htcondor", {"htcondor_state": "absent"})
    host.sh("! pgrep -x condor_startd; test ! -e /usr/sbin/condor_master; test -s /var/spool/condor/job_queue.log")
    assert host.sh("find /etc /var/lib -iname '*paddock*' -o -name htcondor.asc") == ""


@pytest.mark.parametrize(
    ("package", "on", "off"),
    [
        ("firewalld", "systemctl start firewalld", "systemctl stop firewalld"),
        ("ufw", "ufw allow 22; ufw logging off; ufw --force enable", "ufw disable"),
    ],
    ids=["firewalld", "ufw"],
)
def test_the_port_is_opened_and_closed(hosts, package, on, off):
    host = hosts["walled"]
    connect = f"timeout 3 bash -c '</dev/tcp/{host.address}/9618'"
    host.sh(f"{INSTALL} {package}; {on}")
    try:
        host.role("htcondor")
        hosts["image"].wait(connect)
        assert not host.role("htcondor").changed
        host.role("htcondor", {"htcondor_firewall": False})
        assert hosts["image"].run(connect).returncode
        assert host.run(f"grep -rl paddock /etc/{package}").stdout == ""
    finally:
        host.sh(off)
