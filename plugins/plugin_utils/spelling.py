"""Misspelt names in an inventory. Ansible ignores them, and the setting or the host is then silently left out."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ansible.module_utils.common.yaml import yaml_load

from ..module_utils.errors import PaddockError

ROLES = Path(__file__).parents[2] / "roles"
GROUPS = ("htcondor_manager", "htcondor_submit", "htcondor_execute", "drmaa_submit")
# Near enough for `intervall`, and too far for `cpus` beside `gpus`.
LIKENESS = 0.85


def _stem(name: str) -> str:
    """The name without case, underscores or plurals."""
    return re.sub(r"s?(_|$)", "", re.sub(r"ies(?=_|$)", "y", name.casefold()))


def _options(role: str) -> list[str]:
    specification = yaml_load((ROLES / role / "meta/argument_specs.yml").read_bytes())
    return list(specification["argument_specs"]["main"]["options"])


def check_variables(names: Iterable[str], roles: Iterable[str]) -> None:
    """Refuse a variable that is nearly one of these roles'. A site's own, such as htcondor_knobs_gpu, pass."""
    stems = {name: _stem(name) for name in names}
    for role in roles:
        prefix = _stem(role)
        given = [name for name, stem in stems.items() if stem.startswith(prefix)]
        known = {_stem(option).removeprefix(prefix): option for option in (_options(role) if given else ())}
        for name in given:
            if any(re.fullmatch(rf"{option}([_\d].*)?", name) for option in known.values()):
                continue
            for stem in difflib.get_close_matches(stems[name].removeprefix(prefix), known, 1, LIKENESS):
                raise PaddockError(
                    f"{name} is not a variable of the role {role}. Did you mean {known[stem]}? "
                    "If it is your own, give it a name that is less alike."
                )


def stray_groups(groups: Mapping[str, Collection[str]]) -> list[str]:
    """A warning for each group that seems meant as one of Paddock's, and whose hosts are not in that."""
    members, warnings = {group: set(groups.get(group, ())) for group in GROUPS}, []
    for name, hosts in groups.items():
        if hosts and re.match(r"(?i)(ht)?condor|drmaa", name):
            meant = difflib.get_close_matches(name.casefold(), GROUPS, 1, LIKENESS) or GROUPS
            if all(members[group].isdisjoint(hosts) for group in meant):
                warnings.append(f"Paddock does not know the group {name}. Did you mean {' or '.join(meant)}?")
    return warnings
