"""The role's variables, checked, and the configuration that they stand for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .. import values
from ..errors import PaddockError
from . import checks, classads, configfile, health, knobs, security, slots
from .clauses import Clauses
from .configfile import ConfigFile

ROLES = {"manager": "COLLECTOR", "submit": "SCHEDD", "execute": "STARTD"}
# It sorts before any file that a site would write, so that the site's settings win.
DEFAULTS = "00-0paddock-defaults"
MAIN = "50-paddock"
PORT = 9618
# A master that sees a new binary would otherwise restart, and evict every job.
UPGRADE_SAFELY = {"MASTER_NEW_BINARY_RESTART": "NEVER"}


def parse_roles(given: object, name: str = "htcondor_roles") -> list[str]:
    roles = [values.choice(role, name, ROLES) for role in values.names(given, name)]
    if not roles:
        raise PaddockError(
            f"{name} is empty. Put the host in the group htcondor_manager, htcondor_submit or htcondor_execute."
        )
    return [role for role in ROLES if role in roles]


def host_names(given: object, name: str) -> list[str]:
    hosts = values.names(given, name)
    for host in hosts:
        if not re.fullmatch(r"[\w.:\[\]-]{1,255}", host, re.ASCII):
            raise values.invalid(name, host, "is not a host's name or address.")
    return hosts


@dataclass(frozen=True)
class Declaration:
    roles: list[str]
    main: ConfigFile
    checks: list[health.Check]
    layout: Mapping[str, object]
    resources: Mapping[str, str]

    def files(self, sizes: Mapping[str, object]) -> list[ConfigFile]:
        defaults: dict[str, object] = dict(UPGRADE_SAFELY)
        if "execute" in self.roles:
            defaults.update(sizes, MAXJOBRETIREMENTTIME=slots.UNLIMITED_RETIREMENT)
        return [ConfigFile(DEFAULTS, defaults), self.main]


def parse(params: Mapping[str, Any], given: Mapping[str, str] | None) -> Declaration:
    """`given` are the host's credentials, if security is Paddock's."""
    roles = parse_roles(params["roles"])
    overrides = knobs.parse(params["knobs"], "htcondor_knobs")
    listed = [ROLES[role] for role in roles] + ["NEGOTIATOR"] * ("manager" in roles and params["negotiator"])
    own: dict[str, object] = {"DAEMON_LIST": " ".join(["$(DAEMON_LIST)", *listed])}
    managers = host_names(params["managers"], "htcondor_managers")
    if managers:
        own["CONDOR_HOST"] = managers
    elif given and "CONDOR_HOST" not in map(str.upper, overrides):
        raise PaddockError(
            "The pool has no manager. Put a host in the group htcondor_manager, or set htcondor_managers."
        )
    if domains := host_names(params["uid_domain"], "htcondor_uid_domain"):
        own.update(UID_DOMAIN=domains[0], TRUST_UID_DOMAIN=True)
    if given:
        own.update(security.knobs(given, roles, values.names(params["allow_read"], "htcondor_allow_read")))
    content = configfile.parse_content(params["content"], "htcondor_content")
    if "execute" not in roles:
        return Declaration(roles, ConfigFile(MAIN, knobs=own, overrides=overrides, content=content), [], {}, {})
    resources = slots.resources(params["resources"])
    layout, tests = slots.layout(params["slots"], resources), health.parse(params["health_checks"])
    own.update({f"MACHINE_RESOURCE_{name}": amount for name, amount in resources.items()})
    own.update({**layout, **health.knobs(tests), **_policy(params)})
    if params["gpus"]:
        content = f"use feature:GPUs\n{content}".rstrip()
    attributes = {
        **knobs.attributes(params["attributes"], "htcondor_attributes"),
        **(security.attributes(given) if given else {}),
    }
    start = {
        "within_memory": slots.WITHIN_MEMORY,
        **health.start_clauses(tests),
        **knobs.expressions(params["start"], "htcondor_start"),
    }
    main = ConfigFile(MAIN, {}, own, attributes, Clauses(start=start), overrides, content)
    return Declaration(roles, main, tests, layout, resources)


def _policy(params: Mapping[str, Any]) -> dict[str, object]:
    result: dict[str, object] = {}
    if not values.is_empty(params["retirement"]):
        result["MAXJOBRETIREMENTTIME"] = slots.retirement(params["retirement"])
    policy, limit = params["memory_policy"], params["memory_limit"]
    if not values.is_empty(limit):
        result["CGROUP_HARD_MEMORY_LIMIT_EXPR"] = classads.expression(limit, "htcondor_memory_limit")
        policy = policy or "custom"
    if not values.is_empty(policy):
        policy = values.choice(policy, "htcondor_memory_policy", checks.MEMORY_POLICIES)
        if (policy == "custom") == values.is_empty(limit):
            raise PaddockError(
                "htcondor_memory_policy: custom and htcondor_memory_limit go together. Set both or neither."
            )
        result["CGROUP_MEMORY_LIMIT_POLICY"] = policy
    return result
