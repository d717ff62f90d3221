"""The lab's images, built from Debian's packages alone."""

import hashlib
import os
import shlex
import shutil
from pathlib import Path

from .confinement import confinement
from .shell import CACHE, lock, podman, root, say

SUITE = os.environ.get("PADDOCK_LAB_SUITE", "trixie")
LABEL = "paddock-lab"
OVERLAY = Path(__file__).parent / "rootfs"
BARE = "systemd systemd-sysv dbus python3 python3-apt openssh-server sudo procps iproute2 cron netbase"

# Lab hosts have no route out. These packages are their whole repository.
REPOSITORY = (
    "condor cgroup-tools firewalld ufw nftables",
    "gridengine-client gridengine-master gridengine-exec gridengine-drmaa1.0",
    "slurm-client",
    "ansible-core git",
    "linux-image-cloud-amd64 initramfs-tools udev libpam-systemd",
)

# Under sid, the hosts are trixie with sid's HTCondor, because sid's systemd no longer boots on cgroup v1.
# A mirror's copy of sid may be older than its week of validity. Its signature is still checked.
FROM_SID = (
    'grep -m1 -o "http[^ ]*" "$1"/etc/apt/sources.list'
    ' | sed "s/.*/deb [check-valid-until=no] & sid main/" > "$1"/etc/apt/sources.list.d/sid.list',
    r'printf "Package: src:systemd src:linux src:linux-signed-amd64\nPin: release n=sid\nPin-Priority: -1\n"'
    ' > "$1"/etc/apt/preferences.d/sid',
    'chroot "$1" apt-get update',
    'DEBIAN_FRONTEND=noninteractive chroot "$1" apt-get dist-upgrade --yes',
)
if SUITE == "bullseye":
    # It is here for its Python 3.9, and has no HTCondor.
    REPOSITORY = ("cgroup-tools",)

# Images with packages already unpacked, for tests that are not about installing them.
STOCKED = {
    "condor": "condor cgroup-tools",
    "vm": "condor linux-image-cloud-amd64 initramfs-tools udev libpam-systemd",
}


def _digest(*parts):
    files = [path.read_text() for path in sorted(OVERLAY.rglob("*")) if path.is_file()]
    return hashlib.sha256(repr((SUITE, BARE, REPOSITORY, files, parts)).encode()).hexdigest()[:12]


def repository():
    return CACHE / f"debs-{_digest()}"


def mount_repository():
    return f"--volume={repository()}:/srv/debs:ro"


def image(kind):
    """Return the image's name, after building it if need be."""
    name = f"localhost/paddock-lab-{kind}:{_digest(STOCKED.get(kind))}"
    with lock(f"image-{kind}"):
        if podman("image", "exists", name, check=False).returncode or not repository().exists():
            if kind == "bare":
                _bootstrap(name)
            else:
                _stock(name, STOCKED[kind])
    return name


def _bootstrap(name):
    say(f"Building a bare Debian {SUITE} image and its package repository (about 2 minutes, once)")
    tarball, debs = CACHE / "bare.tar", CACHE / "debs-partial"
    root("rm", "-rf", debs, repository())
    debs.mkdir()
    download = 'chroot "$1" apt-get install --download-only --yes --no-install-recommends'
    hooks = [
        *(FROM_SID if SUITE == "sid" else ()),
        *(f"{download} {packages}" for packages in REPOSITORY),
        f'mv "$1"/var/cache/apt/archives/*.deb {shlex.quote(str(debs))}',
        f'cp -r {shlex.quote(str(OVERLAY))}/. "$1"',
        'sed -i "s/^hosts:.*/hosts: files/" "$1"/etc/nsswitch.conf',
        'chroot "$1" useradd --create-home --shell /bin/bash alice',
        'chroot "$1" useradd --create-home --shell /bin/bash bob',
        'chroot "$1" systemctl mask getty.target apt-daily.timer apt-daily-upgrade.timer',
    ]
    root(
        "mmdebstrap",
        "--variant=apt",
        f"--include={BARE.replace(' ', ',')}",
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/doc/*",
        *(f"--customize-hook={hook}" for hook in hooks),
        '--customize-hook=echo "deb [trusted=yes] file:/srv/debs ./" > "$1"/etc/apt/sources.list',
        '--customize-hook=rm -f "$1"/etc/apt/sources.list.d/*',
        "trixie" if SUITE == "sid" else SUITE,
        tarball,
    )
    (debs / "Packages").write_text(root("apt-ftparchive", "packages", ".", cwd=debs).stdout)
    podman("import", f"--change=LABEL={LABEL}=image", tarball, name)
    root("rm", tarball)
    debs.rename(repository())


def _stock(name, packages):
    base = image("bare")
    say(f"Building an image with {packages}")
    builder = f"paddock-lab-build-{_digest(packages)}"
    script = f"apt-get update && apt-get install --yes --no-install-recommends {packages}"
    try:
        podman(
            *("run", "--replace", f"--name={builder}", f"--label={LABEL}=build", "--network=none"),
            *(*confinement(), mount_repository(), "--env=DEBIAN_FRONTEND=noninteractive"),
            *(base, "sh", "-c", f"{script} && rm -f /etc/systemd/system/*.wants/condor.service"),
        )
        podman("commit", builder, name)
    finally:
        podman("rm", "--force", "--ignore", builder)


def machine_files():
    """Return a folder with the virtual machine's disk, kernel and initrd."""
    name = image("vm")
    folder = CACHE / f"vm-{name.rpartition(':')[2]}"
    with lock("disk"):
        if not folder.exists():
            say("Packing the virtual machine's disk")
            partial = CACHE / "vm-partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            tree = podman("image", "mount", name).stdout.strip()
            try:
                root("mke2fs", "-q", "-t", "ext4", "-d", tree, partial / "disk", "4G")
                for part in ("vmlinuz", "initrd.img"):
                    root("install", "-m", "644", f"{tree}/{part}", partial / part)
            finally:
                podman("image", "unmount", name)
            partial.rename(folder)
    return folder


def remove_all():
    names = podman("images", "--quiet", f"--filter=label={LABEL}").stdout.split()
    if names:
        podman("rmi", "--force", *set(names))
    root("rm", "-rf", CACHE)
