"""The virtual machine: cgroup v2, two NUMA nodes and real reboots."""

import os
import signal
import socket
from pathlib import Path

from . import images
from .shell import root, run, wait_for

# With a thread for each CPU, QEMU 7 can run stale code after the kernel patches itself, as it does for a
# first CPU limit or cpuset. The guest then panics.
EMULATION = ("-accel", "tcg,thread=single,tb-size=512")
TOPOLOGY = (
    # QEMU's default processor is an AMD family that has no hyperthreads.
    *("-cpu", "qemu64,vendor=GenuineIntel"),
    *("-m", "3072", "-smp", "8,sockets=2,cores=2,threads=2"),
    *("-object", "memory-backend-ram,id=m0,size=1536M", "-numa", "node,nodeid=0,cpus=0-3,memdev=m0"),
    *("-object", "memory-backend-ram,id=m1,size=1536M", "-numa", "node,nodeid=1,cpus=4-7,memdev=m1"),
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _pid(lab, host):
    pidfile = lab.folder / f"{host}.pid"
    try:
        pid = int(pidfile.read_text())
        return pid if str(pidfile) in Path(f"/proc/{pid}/cmdline").read_text() else None
    except (FileNotFoundError, ProcessLookupError):
        return None


def console(lab, host):
    return lab.folder / f"{host}.console"


def running(lab, host):
    return _pid(lab, host) is not None


def start(lab, host, port):
    files, disk = images.machine_files(), lab.folder / f"{host}.disk"
    root("install", "-m", "600", "-o", os.getuid(), "/dev/null", disk)
    root("cp", "--sparse=always", files / "disk", disk)
    _personalise(lab, host, disk)
    kernel = f"root=/dev/vda rw console=ttyS0 quiet psi=1 mitigations=off systemd.hostname={host}"
    run(
        *("qemu-system-x86_64", *EMULATION, *TOPOLOGY, "-nodefaults", "-display", "none"),
        *("-kernel", files / "vmlinuz", "-initrd", files / "initrd.img"),
        *("-append", f"{kernel} systemd.wants=systemd-networkd.service"),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
        *("-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
        *("-serial", f"file:{console(lab, host)}", "-daemonize", "-pidfile", lab.folder / f"{host}.pid"),
    )


def _personalise(lab, host, disk):
    files = {
        "/etc/ssh/lab_key.pub": (lab.folder / "key.pub").read_text(),
        "/etc/hostname": f"{host}\n",
        "/etc/hosts": f"127.0.0.1 localhost\n10.0.2.15 {host}\n",
    }
    scratch = lab.folder / f"{host}.file"
    for target, text in files.items():
        scratch.write_text(text)
        root("debugfs", "-w", "-f", "-", disk, input=f'rm {target}\nwrite "{scratch}" {target}\n')
    scratch.unlink()


def reboot(host):
    boot = host.sh("cat /proc/sys/kernel/random/boot_id")
    host.run("systemctl reboot")
    host.wait(f"grep -v {boot} /proc/sys/kernel/random/boot_id", timeout=600)


def remove(lab, host):
    if pid := _pid(lab, host):
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not running(lab, host), f"{host} to end")
