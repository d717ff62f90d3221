"""Sends a host only its own credentials: the pool's secret never leaves the controller."""

from __future__ import annotations

import ipaddress
import re
from typing import Any

from ..module_utils import values
from ..module_utils.errors import PaddockError
from ..module_utils.htcondor import credentials, declaration, security
from ..plugin_utils.bundle import BundleAction

SHORT_SECRET = 16


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


def _secret(given: object) -> str:
    if values.is_empty(given):
        raise PaddockError(
            "htcondor_secret is not set. Give every host the same long random text, best from Ansible Vault, "
            "or set htcondor_security to false."
        )
    if isinstance(given, (bool, float, dict, list)):
        raise PaddockError("htcondor_secret is not text. Put it in quotes.")
    return str(given).removeprefix("\ufeff").strip()


class ActionModule(BundleAction):
    def perform(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        def call(**more: Any) -> dict[str, Any]:
            return self.execute("paddock.batch.htcondor", {**args, **more}, task_vars)

        given, secured, name = args.pop("secret", None), args.pop("security", True), args.pop("host_name", None)
        if args.get("state") == "absent":
            return call()
        host, groups = task_vars["inventory_hostname"], task_vars["groups"]
        if values.is_empty(args.get("roles")) or args["roles"] == []:
            args["roles"] = [role for role in declaration.ROLES if f"htcondor_{role}" in task_vars["group_names"]]
        roles = declaration.parse_roles(args["roles"])
        if self._task.check_mode:
            earlier = {role: task_vars.get(f"{role}_result", {}) for role in ("cgroups", "cpusets")}
            args["planned"] = {role: result["planned"] for role, result in earlier.items() if "planned" in result}
        if not values.names(args.get("managers"), "htcondor_managers"):
            managers = groups.get("htcondor_manager") or [host] * ("manager" in roles)
            args["managers"] = [self._address(each, task_vars) for each in managers]
        # Two negotiators would hand out the same slots.
        args["negotiator"] = host not in groups.get("htcondor_manager", [])[1:]
        if str(secured).strip().lower() == "keep":
            return call(security="keep")
        if not values.boolean(secured, "htcondor_security"):
            return call()
        secret = _secret(given)
        if len(secret) < SHORT_SECRET:
            self._display.warning(f"htcondor_secret can be guessed. Use at least {SHORT_SECRET} random characters.")
        own = declaration.host_names(name, "htcondor_host_name")[:1] or [re.sub(r"[^\w.-]", "-", host, flags=re.ASCII)]
        result = call(credentials=credentials.derive(secret, roles, own[0].lower()), confirm_name=not name)
        if "host_name" not in result:
            return result
        # The inventory knows the host by an alias or an address.
        (claimed,) = declaration.host_names(result["host_name"], "the host's name")
        taken = [other for other in groups["all"] if other != host and security.same_host(other, claimed)]
        if taken:
            raise PaddockError(f"{host} calls itself {claimed}, which is the name of {taken[0]}. Mend its host name.")
        return call(credentials=credentials.derive(secret, roles, claimed.lower()))

    @staticmethod
    def _address(host: str, task_vars: dict[str, Any]) -> str:
        address = str(task_vars["hostvars"][host].get("ansible_host") or host)
        address = host if _is_loopback(address) else address
        return f"[{address}]" if ":" in address else address
