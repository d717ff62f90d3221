"""Running a command as a user, or as a systemd service would run."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping

from .. import command, systemd, values
from ..errors import PaddockError

# What decides who a service is and what it can see. Each is copied to a transient unit.
COPIED = (
    *("User", "Group", "SupplementaryGroups", "DynamicUser", "PAMName", "RootDirectory", "UnsetEnvironment"),
    *("PrivateNetwork", "PrivateTmp", "PrivateUsers", "ProtectHome", "ProtectSystem", "InaccessiblePaths"),
    *("NoNewPrivileges", "MemoryDenyWriteExecute", "IPAddressAllow", "IPAddressDeny"),
)


def account(name: str | None, key: str = "user") -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name) if name else pwd.getpwuid(os.geteuid())
    except KeyError:
        raise values.invalid(key, name, "is not a user on this host.") from None


def ordinary_user() -> str:
    """Who submits when nobody is named. Clusters refuse root's jobs."""
    if os.geteuid():
        return account(None).pw_name
    return "nobody" if os.environ.get("SUDO_USER", "root") == "root" else os.environ["SUDO_USER"]


def as_user(name: str, variables: Mapping[str, str]) -> list[str]:
    """The start of a command line. For another user, nothing of this process's environment is passed on."""
    user = account(name)
    settings = [f"{key}={value}" for key, value in variables.items()]
    if user.pw_uid == os.geteuid():
        return ["env", *settings]
    if os.geteuid():
        raise values.invalid("user", name, "is another user, which needs root. Set become.")
    basics = [f"HOME={user.pw_dir}", f"USER={name}", f"LOGNAME={name}", f"PATH={command.SYSTEM_PATH}"]
    return ["runuser", "-u", name, "--", "env", "-i", "-C", "/", *basics, *settings]


@contextlib.contextmanager
def as_service(unit: str) -> Iterator[list[str]]:
    """The start of a command line that has the user, variables and sandbox of the service's next start."""
    if os.geteuid() or not systemd.running():
        raise values.invalid("service", unit, "can be stood in for only by root, under systemd. Set become.")
    shown = systemd.show([unit], "LoadState", "Environment", *COPIED)[unit]
    if shown["LoadState"] != "loaded":
        raise PaddockError(f"service: {unit} is {shown['LoadState']}. Install it first.")
    listed = systemd.systemctl("show", "--property=EnvironmentFiles", "--value", "--", unit)
    files = [("-" if lax == "yes" else "") + path for path, lax in re.findall(r"(.+) \(ignore_errors=(\w+)\)", listed)]
    # A service's variables may be secrets, so they stay off the command line.
    with tempfile.NamedTemporaryFile("w", dir="/run", prefix="paddock-drmaa-") as own:
        for name, _, value in (word.partition("=") for word in shlex.split(shown.get("Environment", ""))):
            escaped = re.sub(r'["\\$`]', r"\\\g<0>", value)
            own.write(f'{name}="{escaped}"\n')
        own.flush()
        properties = [f"{key}={shown[key]}" for key in COPIED if shown.get(key, "no") not in ("", "no")]
        properties += [f"EnvironmentFile={path}" for path in (own.name, *files)]
        yield [
            "systemd-run",
            "--quiet",
            "--wait",
            "--pipe",
            "--collect",
            *(f"--property={p}" for p in properties),
            "--",
        ]
