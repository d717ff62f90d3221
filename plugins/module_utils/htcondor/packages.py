"""HTCondor's package: what is installed, what the role must install, and keeping upgrades from ending jobs."""

from __future__ import annotations

import os
import re
import shlex
from typing import Any

from .. import command, files, kernel, values
from ..errors import PaddockError
from ..files import File
from ..outcome import Outcome
from . import parser

UPSTREAM = "https://htcss-downloads.chtc.wisc.edu/repo"
POLICY = "/usr/sbin/policy-rc.d"
POLICY_TEXT = f"""#!/bin/sh
{files.HEADER}# The package restarts HTCondor at each upgrade, which kills every job.
case " $* " in
*" condor restart "* | *" condor.service restart "*) exit 101 ;;
esac
"""
NEEDRESTART = "/etc/needrestart/conf.d/paddock-htcondor.conf"
APT_SOURCE = "/etc/apt/sources.list.d/paddock-htcondor.list"
APT_KEY = "/etc/apt/keyrings/htcondor.asc"
APT_PIN = "/etc/apt/preferences.d/paddock-htcondor"
# These have no package of HTCondor, or one that ignores its service's cgroup. Later ones have 23.9.
WITHOUT_PACKAGE = ("bullseye", "bookworm", "focal", "jammy", "noble")


def os_release(text: str | None = None) -> dict[str, str]:
    text = kernel.read("/etc/os-release") if text is None else text
    return dict(word.split("=", 1) for word in shlex.split(text or "", comments=True) if "=" in word)


def family(release: dict[str, str]) -> str | None:
    names = {release.get("ID"), *release.get("ID_LIKE", "").split()}
    return "apt" if names & {"debian", "ubuntu"} else "dnf" if names & {"rhel", "centos"} else None


def version() -> str | None:
    if not parser.installed():
        return None
    return command.run(["condor_version"], env={"CONDOR_CONFIG": "ONLY_ENV"}).stdout.split()[1]


def satisfies(installed: str | None, wanted: str) -> bool:
    return installed is not None and (not wanted or f"{installed}.".startswith(f"{wanted}."))


def parse_version(given: object, name: str = "htcondor_version") -> str:
    if isinstance(given, float):
        raise values.invalid(name, given, "is a number, and YAML reads 24.10 as 24.1. Put it in quotes.")
    text = "" if values.is_empty(given) else values.word(given, name)
    if not re.fullmatch(r"(\d{1,3}(\.\d{1,3}){0,2})?", text):
        raise values.invalid(name, given, "is not a version. Write it like '25.0' or '25.0.3'.")
    return text


def plan(source: str, wanted: str, release: dict[str, str], mirror: str) -> dict[str, Any]:
    """The arguments of the role's stock tasks."""
    manager = family(release)
    if not manager:
        raise PaddockError(
            f"Paddock cannot install HTCondor on {release.get('PRETTY_NAME', 'this system')}. "
            "Install it by other means and set htcondor_install to none."
        )
    suite = release.get("UBUNTU_CODENAME") or release.get("VERSION_CODENAME", "")
    major, minor = [*(wanted or "25").split("."), "0"][:2]
    lacking = manager == "dnf" or suite in WITHOUT_PACKAGE or bool(wanted and int(major) > 23)
    channel, base, exact = f"{major}.{'0' if minor == '0' else 'x'}", mirror.rstrip("/"), wanted.count(".") == 2
    result: dict[str, Any] = {"manager": manager, "package": "condor"}
    if manager == "apt":
        system = "ubuntu" if "UBUNTU_CODENAME" in release else "debian"
        pinned = f"condor={wanted}{'[-+~]' if exact else '.'}*"
        repository = {
            "repository": f"{base}/{system}/htcondor-{channel}-{suite}.list",
            "repository_file": APT_SOURCE,
            "key": f"{base}/keys/HTCondor-{channel}-Key",
            "key_file": APT_KEY,
        }
    else:
        number = release.get("VERSION_ID", "").partition(".")[0]
        pinned = f"condor-{wanted}{'' if exact else '.*'}"
        repository = {"repository": f"{base}/{channel}/htcondor-release-current.el{number}.noarch.rpm"}
        builder = f"codeready-builder-for-rhel-{number}-{os.uname().machine}-rpms"
        repository["enable"] = builder if release.get("ID") == "rhel" else "crb"
    if source == "upstream" or (source == "auto" and lacking):
        result.update(repository)
    return {**result, "package": pinned} if wanted else result


def repository_removal() -> list[File]:
    return [File(APT_KEY), File(APT_SOURCE)] if os.path.exists(APT_SOURCE) else []


def guards(present: bool, pinned: str, outcome: Outcome) -> list[File]:
    """Files that keep Debian's tools from restarting HTCondor, and from leaving a pinned version."""
    if not os.path.isdir("/etc/apt"):
        return []
    pin = f"{files.HEADER}Package: condor\nPin: version /^{re.escape(pinned)}[-+~.]/\nPin-Priority: 990\n"
    result = [File.text(APT_PIN, pin if present and pinned else None)]
    if os.path.isdir(os.path.dirname(NEEDRESTART)):
        text = f"{files.HEADER}$nrconf{{override_rc}}{{qr(^condor)}} = 0;\n"
        result.append(File.text(NEEDRESTART, text if present else None))
    policy = files.read(POLICY)
    if not policy.present or files.HEADER.encode() in (policy.content or b""):
        result.append(File.text(POLICY, POLICY_TEXT if present else None, 0o755))
    elif present and command.run([POLICY, "condor.service", "restart"], check=False).returncode != 101:
        outcome.warnings.append(
            f"{POLICY} is not Paddock's, and lets an upgrade outside this role restart HTCondor, which kills jobs. "
            "Make it exit 101 for `condor.service restart`."
        )
    return result
