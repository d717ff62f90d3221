"""Lab hosts as containers on a network with no route out."""

import ipaddress
import json

from . import images
from .confinement import confinement
from .shell import lock, podman, root, unified


def _name(lab, host=None):
    return "-".join(filter(None, ("paddock", lab.name, host)))


def _label(lab):
    return f"{images.LABEL}-name={lab.name}"


def _network(lab):
    with lock("network"):
        if podman("network", "exists", _name(lab), check=False).returncode:
            podman("network", "create", "--internal", "--disable-dns", f"--label={_label(lab)}", _name(lab))
    (network,) = json.loads(podman("network", "inspect", _name(lab)).stdout)
    return network["network_interface"], ipaddress.ip_network(network["subnets"][0]["subnet"])


def subnet(lab):
    return _network(lab)[1]


def connect(lab):
    """Give this machine the first address on the lab's bridge. The hosts still have no gateway."""
    bridge, addresses = _network(lab)
    root("ip", "address", "replace", f"{addresses[1]}/{addresses.prefixlen}", "dev", bridge)


def running(lab, host):
    return podman("inspect", "--format={{.State.Running}}", _name(lab, host), check=False).stdout == "true\n"


def start(lab, host, address, spec):
    first = ["/sbin/init"] if spec.systemd else ["/usr/sbin/sshd", "-D"]
    podman(
        *("run", "--detach", "--replace", f"--name={_name(lab, host)}", f"--label={_label(lab)}"),
        *(f"--hostname={host}", f"--network={_name(lab)}", f"--ip={address}", "--no-hosts", "--dns=none"),
        # With a new one at each reboot, its neighbours would go on sending to the old.
        f"--mac-address=02:00:{ipaddress.ip_address(address).packed.hex(':')}",
        # Never --privileged: only a read-only /proc/sys keeps HTCondor's tuning off the machine.
        *(
            "--cgroupns=private",
            "--cap-add=SYS_ADMIN,SYS_PTRACE,SYS_NICE,NET_ADMIN,NET_RAW,IPC_LOCK,AUDIT_WRITE",
        ),
        *("--security-opt=apparmor=unconfined", "--pids-limit=-1", *confinement()),
        # On v1, Podman's systemd mode would mount the machine's own name=systemd hierarchy.
        f"--systemd={'always' if unified() else 'false'}",
        *("--env=container=podman", f"--stop-signal={'SIGRTMIN+3' if spec.systemd else 'SIGTERM'}"),
        *("--tmpfs=/run:notmpcopyup", "--tmpfs=/run/lock", "--tmpfs=/tmp", images.mount_repository()),
        f"--volume={lab.folder / 'hosts'}:/etc/hosts:ro",
        f"--volume={lab.folder / 'key.pub'}:/etc/ssh/lab_key.pub:ro",
        *(images.image(spec.image), "/usr/local/sbin/lab-init", *first),
    )
    connect(lab)


def reboot(lab, host):
    podman("stop", "--time=30", _name(lab, host))
    podman("start", _name(lab, host))
    connect(lab)


def remove(lab):
    names = podman("ps", "--all", "--quiet", f"--filter=label={_label(lab)}").stdout.split()
    if names:
        podman("rm", "--force", "--time=0", *names)
    with lock("network"):
        podman("network", "rm", "--force", _name(lab), check=False)


def lab_names():
    """Every lab on this machine, also those of a checkout that is gone."""
    networks = json.loads(podman("network", "ls", "--format=json").stdout)
    return {name for network in networks if (name := network.get("labels", {}).get(f"{images.LABEL}-name"))}
