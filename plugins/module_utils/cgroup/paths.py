"""Logical group paths, and the names that they get in the kernel and in systemd."""

from __future__ import annotations

import functools
import re

from .. import values

MAX_DEPTH = 16
MAX_UNIT_NAME = 240
# systemd and other managers own these top-level groups.
TAKEN = ("init", "machine", "system", "user")
CONTROL_FILES = ("tasks", "notify_on_release", "release_agent")
FILE_PREFIXES = tuple(
    f"{prefix}."
    for prefix in ["cgroup", "blkio", "cpu", "cpuacct", "cpuset", "devices", "freezer", "io", "memory", "pids"]
)


def parse(value: object, name: str = "path") -> str:
    """A checked logical path such as batch/tasks. Slashes around it are dropped."""
    values.word(value, name)
    parts = [part.strip() for part in str(value).strip().strip("/").split("/")]
    path = "/".join(parts)
    if f"{path}/".startswith("sys/fs/cgroup/") or path.endswith((".slice", ".service", ".scope")):
        raise values.invalid(name, value, "is a real path. Give the logical one, such as batch/tasks.")
    if not all(re.fullmatch(r"\w[\w.-]*", part, re.ASCII) for part in parts):
        raise values.invalid(
            name,
            value,
            "is not a group's path. Join names with single slashes. A name starts with an ASCII letter, "
            "a digit or _, and goes on with those, . and -.",
        )
    if len(parts) > MAX_DEPTH or len(slice_name(path)) > MAX_UNIT_NAME:
        raise values.invalid(name, value, f"is deeper than {MAX_DEPTH} levels or too long for a unit's name.")
    if parts[0] in TAKEN:
        raise values.invalid(name, value, f"lies in {parts[0]}, which belongs to systemd. Choose another name.")
    return path


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> list[str]:
    """From the top-level ancestor down to the path itself."""
    parts = path.split("/") if path else []
    return ["/".join(parts[: depth + 1]) for depth in range(len(parts))]


def within(path: str, ancestor: str) -> bool:
    return not ancestor or path == ancestor or path.startswith(f"{ancestor}/")


def slice_name(path: str) -> str:
    return path.replace("-", r"\x2d").replace("/", "-") + ".slice"


def _escape(name: str) -> str:
    """systemd's rule, used on every host: a folder must not collide with a control file such as v1's `tasks`."""
    return f"_{name}" if name in CONTROL_FILES or name.startswith(("_", *FILE_PREFIXES)) else name


@functools.lru_cache(maxsize=32768)
def real(path: str, slices: bool) -> str:
    """The group's path below a hierarchy's root."""
    names = map(slice_name, lineage(path)) if slices else path.split("/")
    return "/".join(map(_escape, names))


def logical(real_path: str, slices: bool) -> str:
    """The inverse of real(). Among slices, it stops at the first group that is not one."""
    names = [name.removeprefix("_") for name in real_path.strip("/").split("/")]
    if not slices:
        return "/".join(names)
    path = ""
    for name in names:
        if not name.endswith(".slice"):
            break
        path = name.removesuffix(".slice").replace("-", "/").replace(r"\x2d", "-")
    return path
