"""Opening HTCondor's port in firewalld or ufw, under a name of its own so that it can be closed again."""

from __future__ import annotations

import glob
import os
import re

from .. import command, files, kernel, storage
from ..files import File
from ..outcome import Outcome

NAME = "paddock-htcondor"
FIREWALLD = f"/etc/firewalld/services/{NAME}.xml"
UFW = f"/etc/ufw/applications.d/{NAME}"


def _firewalld(port: str | None, outcome: Outcome) -> None:
    if not os.path.exists(FIREWALLD) and not (port and _firewall_cmd("--state") == "running"):
        return
    zones = [path for path in glob.glob("/etc/firewalld/zones/*.xml") if f'"{NAME}"' in (kernel.read(path) or "")]
    text = f'<?xml version="1.0" encoding="utf-8"?>\n<service><port protocol="tcp" port="{port}"/></service>\n'
    service = File.text(FIREWALLD, text if port else None)
    if bool(zones) == bool(port) and not files.stale([service]):
        return
    outcome.change("firewalld", "", f"port {port}/tcp open" if port else "port closed")
    if outcome.check:
        return
    # The files are edited offline and the live rules one by one: a reload would drop others' runtime rules.
    old = re.search(r'port="(\d+)"', kernel.read(FIREWALLD) or "")
    for path in zones:
        zone = f"--zone={os.path.basename(path).removesuffix('.xml')}"
        command.run(["firewall-offline-cmd", zone, f"--remove-service-from-zone={NAME}"])
        storage.remove(f"{path}.old")
        _firewall_cmd(zone, f"--remove-service={NAME}")
        if old and f'port="{old[1]}"' not in (kernel.read(path) or ""):
            _firewall_cmd(zone, f"--remove-port={old[1]}/tcp")
    files.put(service)
    if port:
        active = _firewall_cmd("--get-active-zones").split("\n")
        # A zone that is bound to sources only, such as a list of blocked hosts, is left as it is.
        named = {zone.split()[0] for zone, detail in zip(active, active[1:]) if detail.startswith("  interfaces")}
        for name in sorted({*named, command.run(["firewall-offline-cmd", "--get-default-zone"]).stdout.strip()}):
            _firewall_cmd(f"--zone={name}", f"--add-port={port}/tcp")
            command.run(["firewall-offline-cmd", f"--zone={name}", f"--add-service={NAME}"])


def _firewall_cmd(*argv: str) -> str:
    """Empty if the daemon does not run."""
    if not os.path.isdir("/run/firewalld"):
        return ""
    return command.run(["firewall-cmd", *argv], check=False).stdout.strip()


def _ufw(port: str | None, outcome: Outcome) -> None:
    if not os.path.exists(UFW) and not (port and "\nENABLED=yes" in f"\n{kernel.read('/etc/ufw/ufw.conf')}"):
        return
    allowed = NAME in (kernel.read("/etc/ufw/user.rules") or "")
    profile = File.text(
        UFW, f"[{NAME}]\ntitle=HTCondor\ndescription=Managed by Paddock\nports={port}/tcp\n" if port else None
    )
    if allowed == bool(port) and not files.stale([profile]):
        return
    outcome.change("ufw", "", f"port {port}/tcp open" if port else "port closed")
    if not outcome.check:
        if allowed:
            command.run(["ufw", "delete", "allow", NAME])
        files.put(profile)
        if port:
            command.run(["ufw", "allow", NAME])


def converge(port: str | None, outcome: Outcome) -> None:
    """None closes the port."""
    _firewalld(port, outcome)
    _ufw(port, outcome)
