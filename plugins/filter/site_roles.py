from __future__ import annotations

DOCUMENTATION = r"""
name: site_roles
short_description: The roles that the playbook site applies to a host
description:
  - Execute hosts get C(cgroups) and C(oomwatch), hosts of the pool get C(htcondor), and C(drmaa_submit) gets C(drmaa).
  - Setting any variable of C(cgroups), C(cpusets) or C(oomwatch) gives a host that role too.
    For C(defrag), that holds on managers and execute hosts.
options:
  _input:
    description: The names of the host's variables.
    type: list
    required: true
  groups:
    description: The host's inventory groups.
    type: list
    required: true
"""

EXAMPLES = r"""
roles: "{{ query('ansible.builtin.varnames', '_') | paddock.batch.site_roles(group_names) }}"
"""

RETURN = r"""
_value:
  description: The roles' names, in the order in which they are applied.
  type: list
"""

from collections.abc import Collection, Iterable
from typing import Any


def site_roles(variables: Iterable[str], groups: Collection[str]) -> list[str]:
    declared = {name.partition("_")[0] for name in variables if not name.endswith("_result")}
    manages, submits, executes = (f"htcondor_{part}" in groups for part in ("manager", "submit", "execute"))
    wanted = {
        "cgroups": executes or not declared.isdisjoint(("cgroups", "cpusets")),
        "cpusets": "cpusets" in declared,
        "htcondor": manages or submits or executes,
        "oomwatch": executes or "oomwatch" in declared,
        "defrag": (manages or executes) and "defrag" in declared,
        "drmaa": "drmaa_submit" in groups,
    }
    return [role for role, applies in wanted.items() if applies]


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"site_roles": site_roles}
