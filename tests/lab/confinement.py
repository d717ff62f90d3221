"""The one cgroup subtree that lab containers use on this machine."""

import resource
from pathlib import Path

from .shell import CACHE, lock, root, unified

MADE = CACHE / "cgroups-made"


def confinement():
    """Podman options that keep a container under the caller's own limits."""
    options = []
    for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
        # Podman's defaults can lie above the hard limit, and it lowers its own nproc to pid_max.
        hard = min(resource.getrlimit(kind)[1] % 2**64, 32768)
        options.append(f"--ulimit={name}={hard}:{hard}")
    if unified():
        return options
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent = Path(own["memory"], "paddock-lab")
    with lock("cgroups"), MADE.open("a") as made:
        for hierarchy in Path("/sys/fs/cgroup").iterdir():
            for group in (parent, *parent.parents):
                if not (folder := hierarchy / group.relative_to("/")).exists():
                    print(folder, file=made)
    return [*options, f"--cgroup-parent={parent}", "--cgroups=no-conmon"]


def remove_subtree():
    """Remove the groups that Podman made for us. The kernel refuses those still in use."""
    made = set(MADE.read_text().splitlines()) if MADE.exists() else ()
    for folder in sorted(made, reverse=True):
        below = [] if folder.endswith("/paddock-lab") else ["-maxdepth", "0"]
        root("find", folder, *below, "-depth", "-type", "d", "-delete", check=False)
