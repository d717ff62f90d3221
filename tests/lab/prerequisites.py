"""Installs what the lab needs on Debian or Ubuntu. It runs before the virtual environment exists."""

import os
import subprocess
import sys

from .shell import SUDO, run, say

APT = (*SUDO, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes")
PACKAGES = (
    *("apt-utils", "debian-archive-keyring", "e2fsprogs", "git", "iproute2", "iptables", "mmdebstrap"),
    *("netavark", "openssh-client", "openssl", "podman", "python3-venv", "qemu-system-x86", "runc"),
)


def refresh():
    # One unreachable third-party source must not stop the install.
    run(*APT, "update", check=False)


def install(*packages):
    listing = run("dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages, check=False)
    missing = [name for name in packages if f"{name} installed" not in listing.stdout.splitlines()]
    if missing:
        say(f"Installing with apt: {' '.join(missing)}")
        refresh()
        subprocess.run([*APT, "install", "--no-install-recommends", *missing], check=True)


if __name__ == "__main__":
    if not os.path.exists("/usr/bin/dpkg-query"):
        raise SystemExit("The lab is built on Debian or Ubuntu.")
    install(*sys.argv[1:] or PACKAGES)
