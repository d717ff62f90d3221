"""The inventory plugin's one query, and the machines in its answer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
from jinja2 import nodes

from ..module_utils import values
from ..module_utils.errors import PaddockError
from ..module_utils.htcondor import bindings, classads
from ..module_utils.htcondor.bindings import Ad

FORMAT = 1
ALWAYS = ("Machine", "OpSysAndVer", "Arch", "TotalCpus", "TotalMemory")
# Nothing that Ansible or ssh would take for a pattern, a port or an option.
HOST = re.compile(r"\w[\w.-]{0,252}", re.ASCII)
RESERVED_HOSTS = ("all", "ungrouped", "localhost", "htcondor_execute")


class Names(NamedTuple):
    """The variables that an expression reads. It is `pure` if its result depends on nothing else."""

    read: list[str]
    pure: bool


def check_keys(given: object, name: str, known: Sequence[str]) -> dict[str, object]:
    """Ansible ignores a key that it does not know, also one that differs only in letter case."""
    found = values.options(given, name, known)
    for key in values.mapping(given, name):
        if key not in known:
            raise values.invalid(name, key, f"is not a known key. Did you mean {str(key).strip().lower()}?")
    return found


def _names(expression: str, label: str) -> Names:
    try:
        tree = jinja2.Environment().parse(f"{{{{ {expression} }}}}")
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        raise values.invalid(
            label, expression, f"is not a Jinja expression ({error}). Write it without braces."
        ) from None
    read = sorted({each.name for each in tree.find_all(nodes.Name)})
    called = any(isinstance(call.node, nodes.Name) for call in tree.find_all(nodes.Call))
    chance = re.search("random|shuffle|password_hash", expression)
    return Names(read, not (called or chance or "vars" in read))


def names_in_expressions(
    compose: Mapping[str, Any], groups: Mapping[str, Any], keyed: Sequence[Any]
) -> dict[str, Names]:
    """Without `strict`, Ansible would skip an expression that does not even parse."""
    labelled = [(f"compose: {key}", text) for key, text in compose.items()]
    labelled += [(f"groups: {key}", text) for key, text in groups.items()]
    known = ("key", "prefix", "separator", "parent_group", "default_value", "trailing_separator")
    for entry in keyed:
        if "key" not in check_keys(entry, "keyed_groups", known):
            raise values.invalid("keyed_groups", entry, "has no key. Write it like {key: Rack, prefix: rack}.")
        labelled.append(("keyed_groups", entry.get("key")))
    return {text: _names(text, label) for label, text in labelled if isinstance(text, str)}


class Query(NamedTuple):
    collectors: list[str]
    constraint: str
    projection: list[str]
    timeout: int

    @classmethod
    def parse(cls, option: Callable[[str], Any], expressions: Mapping[str, Names]) -> Query:
        collectors = values.names(option("collector"), "collector")
        for address in collectors:
            if not re.fullmatch(r"<\S+>|(\w[\w.-]*|\[[\w:.]+\])(:\d{1,5})?(\?sock=[\w-]+)?", address, re.ASCII):
                raise values.invalid("collector", address, "is not an address. Write it like cm.example.org:9618.")
        given = option("constraint")
        constraint = "true" if values.is_empty(given) else classads.expression(given, "constraint")
        wanted = [
            classads.attribute_name(name, "attributes") for name in values.names(option("attributes"), "attributes")
        ]
        read = [name for names in expressions.values() for name in names.read if name.isascii()]
        timeout = max(1, round(values.duration(option("timeout"), "timeout")))
        return cls(collectors, constraint, list(dict.fromkeys([*ALWAYS, *wanted, *read])), timeout)

    @property
    def fingerprint(self) -> str:
        return repr((FORMAT, self.collectors, self.constraint, self.projection))

    def run(self) -> list[Ad]:
        try:
            import htcondor2  # noqa: F401
        except ImportError as error:
            raise PaddockError(
                f"The controller lacks HTCondor's bindings ({error}). Run pip install htcondor."
            ) from None
        if not bindings.is_expression(self.constraint):
            raise values.invalid("constraint", self.constraint, "is not a ClassAd expression. Check its quotes.")
        with bindings.calling("read HTCondor's configuration") as (htcondor, _):
            htcondor.param["QUERY_TIMEOUT"] = str(self.timeout)
            collectors = self.collectors or values.names(htcondor.param.get("COLLECTOR_HOST"), "COLLECTOR_HOST")
        failures = []
        for address in collectors:
            try:
                constraint = f"DynamicSlot =!= true && ({self.constraint})"
                return bindings.query("Startd", [*self.projection, "SlotID"], constraint, address)
            except PaddockError as error:
                failures.append(str(error))
        raise PaddockError(" ".join(failures) or "collector is not set, and neither is HTCondor's COLLECTOR_HOST.")


def machines(ads: Iterable[Ad], projection: Sequence[str], warn: Callable[[str], None]) -> dict[str, Ad]:
    """Each machine's first slot, with the attributes spelled as the user spelled them."""
    first: dict[str, tuple[int, Ad]] = {}
    spellings = [(name, name.lower()) for name in projection]
    for ad in ads:
        lower = {key.lower(): value for key, value in ad.items()}
        host, slot = lower.get("machine"), lower.get("slotid")
        if not isinstance(host, str) or not HOST.fullmatch(host) or host in RESERVED_HOSTS:
            warn(f"The collector's machine {str(host)[:80]!r} has no usable host name, and is left out.")
            continue
        rank = slot if isinstance(slot, int) else 0
        if host not in first or rank < first[host][0]:
            first[host] = rank, {name: lower[key] for name, key in spellings if lower.get(key) is not None}
    return {host: first[host][1] for host in sorted(first)}
