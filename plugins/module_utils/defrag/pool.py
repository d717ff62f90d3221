"""Reading a live pool: a few queries to the collector, and one to each schedd, whatever the number of nodes."""

from __future__ import annotations

import json
import math
import os
import socket
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import PaddockError
from ..htcondor import bindings, credentials, parser
from . import nodes, startd
from .install import condor_defrag_is_active
from .model import Demand, Node, Shape, Snapshot
from .settings import Settings

SLOTS = "PartitionableSlot =?= true && BackfillSlot =!= true"
REQUESTS = ("RequestCpus", "RequestMemory", "RequestGPUs")
# A single-core job is large if it wants the memory of this many of the pool's cores.
LARGE_MEMORY = 4
_EVALUATED = {name.lower() for name in (*nodes.FLAGS, startd.UPDATES)}
PAGE, MAX_PAGES, MAX_GROUPS, MAX_REFERENCES = 10_000, 5, 5000, 100


class Contact(NamedTuple):
    """`key` names the signing key of a startd whose security is Paddock's."""

    address: str
    key: str
    slot_id: int


@dataclass
class _Group:
    """Idle jobs that no slot can tell apart."""

    ad: Any
    schedd: str
    since: float
    waiting: int = 0


@dataclass
class Reader:
    """`contacts` are those of the last read."""

    settings: Settings
    contacts: dict[str, Contact] = field(default_factory=dict)
    _asked_of_slots: set[str] = field(default_factory=set)
    _last: dict[str, Node] = field(default_factory=dict)

    def read(self) -> Snapshot:
        bindings.reload_config()
        with bindings.calling("read the pool") as (htcondor, classad):
            collector = htcondor.Collector()
            slots = self._slots(htcondor, collector)
            # The schedds come after the slots, so a job that has just started is not also counted as waiting.
            groups, silent = self._idle(htcondor, classad, collector, slots)
            asked = {name for group in groups for name in _references(classad, [group.ad])[:MAX_REFERENCES]}
            known, self._asked_of_slots = self._asked_of_slots, asked
            if not asked <= known:
                del slots
                slots = self._slots(htcondor, collector)
            now = time.time()
            found = list(self._nodes(htcondor, collector, slots, now))
            self._last = {node.name: node for node in found}
            usable = [(node.name, slot) for node, slot in zip(found, slots) if not node.unfit]
            demands = list(_demands(classad, groups, usable, asked))
        inhibit_file = self.settings.inhibit_file if os.path.exists(self.settings.inhibit_file) else ""
        return Snapshot(now, socket.gethostname(), found, demands, silent, halt=self._halt(), inhibit_file=inhibit_file)

    def _slots(self, htcondor: Any, collector: Any) -> list[Any]:
        # The collector adds the attributes that these refer to.
        names = {*nodes.ATTRIBUTES, "Requirements", "MyAddress", "TotalSlotDisk", credentials.KEY_ATTRIBUTE}
        return collector.query(htcondor.AdType.Startd, SLOTS, sorted(names | self._asked_of_slots))

    def _nodes(self, htcondor: Any, collector: Any, slots: list[Any], now: float) -> Iterator[Node]:
        barred = set()
        if self.settings.constraint != "true":
            constraint = f"{SLOTS} && (({self.settings.constraint}) ? true : false) =!= true"
            barred = {ad["Name"] for ad in collector.query(htcondor.AdType.Startd, constraint, ["Name"])}
        self.contacts = {}
        for slot in slots:
            ad = json.loads(slot.printJson())
            for name, value in ad.items():
                if isinstance(value, str) and value.startswith("/Expr(") and name.lower() in _EVALUATED:
                    ad[name] = _value(slot, name)
            node = nodes.node(ad, now, ad.get("Name") in barred)
            if last := self._last.get(node.name):
                # The agent still holds the last cycle's jobs. Using those objects again halves what jobs take.
                same = {job: job for job in last.jobs}
                node = node._replace(jobs=[same.get(job, job) for job in node.jobs])
            key = str(ad.get(credentials.KEY_ATTRIBUTE, ""))
            self.contacts[node.name] = Contact(str(ad.get("MyAddress")), key, _amount(slot, "SlotID"))
            yield node

    def _idle(self, htcondor: Any, classad: Any, collector: Any, slots: list[Any]) -> tuple[list[_Group], list[str]]:
        cpus, memory = (sum(_amount(slot, name) for slot in slots) for name in ("TotalSlotCpus", "TotalSlotMemory"))
        much = LARGE_MEMORY * memory // (cpus or 1)
        large = (
            f"JobStatus == 1 && isPreemptable =!= true && member(JobUniverse, {{5, 10, 13}}) && (RequestCpus >="
            f" {self.settings.min_cpus} || (RequestGPUs ?: 0) > 0 || RequestMemory >= {much})"
        )
        names = sorted({*REQUESTS, "Requirements", "QDate", "ClusterId", *_references(classad, slots)})
        groups: list[_Group] = []
        silent = []
        for location in collector.query(htcondor.AdType.Schedd, "true", ["Name", "MyAddress", "CondorVersion"]):
            try:
                with bindings.calling("query a schedd"):
                    groups += _groups(htcondor.Schedd(location), location["Name"], large, names)
            except PaddockError:
                silent.append(location["Name"])
        return sorted(groups, key=lambda group: group.since)[:MAX_GROUPS], silent

    def _halt(self) -> str:
        if self.settings.observe_only:
            return ""
        view = parser.read("DEFRAG")
        if condor_defrag_is_active(view):
            return "condor_defrag is active on this host"
        # Its ad does not give its rate, so one on another host counts as active.
        here = view.value("FULL_HOSTNAME")
        ads = bindings.query("Defrag", ["Machine"])
        elsewhere = [ad["Machine"] for ad in ads if ad.get("Machine", here) != here]
        return f"condor_defrag runs on {elsewhere[0]}" if elsewhere else ""


def _value(ad: Any, name: str) -> object:
    """None for all but a scalar. The bindings' Undefined and Error are ints, of a type of their own."""
    value = ad.eval(name) if name in ad else None
    return value if type(value) in (bool, int, float, str) else None


def _amount(ad: Any, name: str) -> int:
    value = _value(ad, name)
    return math.ceil(value) if isinstance(value, (int, float)) and 0 < value < 2**53 else 0


def _references(classad: Any, ads: Iterable[Any]) -> list[str]:
    """What these ads' Requirements ask of the other side."""
    requirements = classad.ExprTree("Requirements")
    found = {name for ad in ads for name in ad.externalRefs(requirements)}
    return sorted(name for name in {name.rpartition(".")[2].lower() for name in found} if name.isidentifier())


def _groups(schedd: Any, name: str, constraint: str, projection: list[str]) -> list[_Group]:
    """A page that is full is followed by one without its clusters, so one huge cluster hides no other."""
    groups: dict[str, _Group] = {}
    clusters: set[int] = set()
    for _ in range(MAX_PAGES):
        unseen = f"{constraint} && !member(ClusterId, {{{','.join(map(str, clusters))}}})"
        ads = schedd.query(unseen, projection, limit=PAGE)
        for ad in ads:
            since = _amount(ad, "QDate")
            clusters.add(ad["ClusterId"])
            for own in ("QDate", "ClusterId", "ProcId", "ServerTime"):
                ad.pop(own, None)
            group = groups.setdefault(repr(ad), _Group(ad, name, since))
            group.waiting, group.since = group.waiting + 1, min(group.since, since)
        if len(ads) < PAGE:
            break
    return list(groups.values())


def _demands(classad: Any, groups: list[_Group], slots: list[tuple[str, Any]], asked: set[str]) -> Iterator[Demand]:
    """Match each group, both ways, with each sort of slot as it would be if it were empty and bore no mark."""
    if not groups:
        return
    read = classad.ExprTree(f"{{{', '.join(['Requirements', *asked])}}}")
    sorts: dict[str, tuple[Any, list[str]]] = {}
    for name, slot in slots:
        for free, total in nodes.TOTALS.items():
            slot[free] = _amount(slot, total)
        # Hardly two nodes have the same disk. Its first two digits are near enough.
        disk = str(_amount(slot, "TotalSlotDisk"))
        slot["Disk"] = int(disk[:2].ljust(len(disk), "0"))
        slot[startd.UNTIL] = 0
        matter = [each for each in sorted(slot.internalRefs(read)) if not each.startswith(startd.PREFIX)]
        sort = repr([(each, str(slot.lookup(each))) for each in matter if each in slot])
        sorts.setdefault(sort, (slot, []))[1].append(name)
    shared: dict[tuple[bool, ...], frozenset[str]] = {}
    for group in groups:
        answers = tuple(group.ad.symmetricMatch(slot) for slot, _ in sorts.values())
        if answers not in shared:
            matching = (names for answer, (_, names) in zip(answers, sorts.values()) if answer)
            shared[answers] = frozenset().union(*matching)
        cpus, memory, gpus = (_amount(group.ad, name) for name in REQUESTS)
        yield Demand(Shape(cpus or 1, memory, gpus), group.waiting, group.since, shared[answers], group.schedd)
