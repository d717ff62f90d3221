"""What Paddock knows about knobs: their syntax, which are expressions, and which need a restart."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .. import values
from ..errors import PaddockError
from . import classads, clauses
from .parser import View

LEVELS = (
    *("READ", "WRITE", "ADMINISTRATOR", "CONFIG", "DAEMON", "NEGOTIATOR"),
    *("ADVERTISE_MASTER", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD"),
)
MAX_ENTRIES = 5000
KEYWORDS = ("use", "include", "if", "elif", "else", "endif", "error", "warning")
DAEMONS = ("MASTER", "STARTD", "SCHEDD", "COLLECTOR", "NEGOTIATOR")
EXPRESSION = re.compile(
    rf"(?:SLOT(?:_TYPE_)?\d+_)?(?:{'|'.join(clauses.COMPOSED)}|RANK|SUSPEND|CONTINUE|IS_OWNER"
    r"|MACHINEMAXVACATETIME|SLOT_WEIGHT|PERIODIC_CHECKPOINT|HIBERNATE)"
    r"|NUM_CPUS|MEMORY|RESERVED_MEMORY|CLAIM_WORKLIFE|NUM_SLOTS(?:_TYPE_\d+)?|START_(?:LOCAL|SCHEDULER)_UNIVERSE"
    r"|(?:PREEMPTION|COLLECTOR|DEFRAG|DEFRAG_CANCEL|APPEND)_(?:REQUIREMENTS|RANK)|NEGOTIATOR_(?:PRE|POST)_JOB_RANK"
    r"|NEGOTIATOR_\w+_CONSTRAINT|SYSTEM_(?:PERIODIC|ON_EXIT)_(?:HOLD|RELEASE|REMOVE|VACATE)(?!_NAMES)\w*"
    r"|SUBMIT_REQUIREMENT_(?!NAMES)\w+|JOB_DEFAULT_REQUEST\w+|MODIFY_REQUEST_EXPR_\w+|\w+_EXPR|DAEMON_SHUTDOWN(?:_FAST)?"
    rf"|CGROUP_LOW_MEMORY_LIMIT|{clauses.CLAUSE}\w+"
)
# The table calls these numbers, but they take units or expressions.
LOOSELY_TYPED = re.compile(r"MAX_\w*LOG|\w*_LOG_MAX_SIZE|MAX_TRANSFER_\w+_MB|MACHINEMAXVACATETIME|MAXJOBRETIREMENTTIME")
# A reconfig never rebuilds slots. HTCondor's own table of knobs marks almost none of these.
RESTART = {
    "startd": re.compile(
        r"(?:MAX_)?NUM_CPUS|COUNT_HYPERTHREAD_CPUS|(?:RESERVED_)?MEMORY|NUM_SLOTS(?:_TYPE_\d+)?|MAX_SLOT_TYPES"
        r"|SLOT_TYPE_\d+(?:_PARTITIONABLE|_BACKFILL|_NAME_PREFIX)?|MACHINE_RESOURCE_\w+|(?:SLOT\d+_)?EXECUTE"
        r"|SLOTS_CONNECTED_TO_\w+|STARTD_NAME|STARTD_RESOURCE_PREFIX|STARTD_ENFORCE_DISK_LIMITS|LVM_\w+"
    ),
    "master": re.compile(
        r"NETWORK_(?:INTERFACE|HOSTNAME)|BIND_ALL_INTERFACES|ENABLE_IPV[46]|USE_SHARED_PORT|SHARED_PORT_PORT"
        r"|ENABLE_(?:PERSISTENT|RUNTIME)_CONFIG|PERSISTENT_CONFIG_DIR|CGROUP_ALL_DAEMONS|CONDOR_IDS|USE_PROCD"
        r"|SPOOL|LOCK|JOB_QUEUE_LOG|(?:MASTER|SCHEDD|COLLECTOR)_NAME|DAEMON_SOCKET_DIR|DISCARD_SESSION_KEYRING_ON_STARTUP"
    ),
}
# Real knobs that have no default, so that HTCondor does not list them.
UNLISTED = (
    *("NUM_CPUS", "MEMORY", "NUM_SLOTS", "MAXJOBRETIREMENTTIME", "WANT_HOLD", "WANT_HOLD_REASON", "WANT_HOLD_SUBCODE"),
    *("STARTD_ATTRS", "MASTER_ATTRS", "SCHEDD_ATTRS", "CGROUP_LOW_MEMORY_LIMIT", "CGROUP_HARD_MEMORY_LIMIT_EXPR"),
    *("CONDOR_HOST", "COLLECTOR_REQUIREMENTS", "STARTD_CRON_JOBLIST", "STARTD_CRON_AUTOPUBLISH", "RANK"),
    *(f"{rule}_{level}" for rule in ("ALLOW", "DENY") for level in (*LEVELS, "CLIENT")),
    *(
        f"SEC_{level}_{feature}"
        for level in (*LEVELS, "CLIENT", "DEFAULT")
        for feature in ("AUTHENTICATION", "AUTHENTICATION_METHODS", "ENCRYPTION", "INTEGRITY", "NEGOTIATION")
    ),
)
FAMILY = re.compile(
    r"(?:PADDOCK|SETTABLE_ATTRS|MACHINE_RESOURCE|GROUP|JOB_TRANSFORM|SUBMIT_REQUIREMENT)_\w+"
    r"|\w+_CRON_\w+|(?:NUM_SLOTS_TYPE_|SLOT_TYPE_|SLOT)\d+\w*|\w+_(?:DEBUG|LOG|ARGS|ENVIRONMENT|ADDRESS_FILE|LIMIT)"
)


def bare(knob: str) -> str:
    """Without its subsystem, in upper case."""
    return knob.upper().rpartition(".")[2]


def entries(given: object, name: str) -> Iterator[tuple[object, object]]:
    """Those of a mapping whose keys become names in a configuration file."""
    found, seen = values.mapping(given, name), set()
    if len(found) > MAX_ENTRIES:
        raise PaddockError(f"{name}: {len(found)} entries are more than the {MAX_ENTRIES} that one file takes.")
    for key, value in found.items():
        if str(key).strip().upper() in seen:
            raise values.invalid(name, key, "is given twice, as HTCondor ignores letter case. Keep one.")
        seen.add(str(key).strip().upper())
        yield key, value


def parse(given: object, name: str = "knobs") -> dict[str, str]:
    """A list is joined with commas, and nothing sets the knob to empty."""
    result = {}
    for key, value in entries(given, name):
        knob = str(key).strip()
        if not re.fullmatch(r"[A-Za-z_]\w{0,127}(\.\w{1,127}){0,2}", knob, re.ASCII) or knob.lower() in KEYWORDS:
            raise values.invalid(
                name, key, "is not a knob's name. Write it like CLAIM_WORKLIFE; `use` and `include` go in content."
            )
        label = f"{name}: {knob}"
        if values.is_empty(value):
            result[knob] = ""
        elif isinstance(value, (list, tuple)):
            result[knob] = ", ".join(classads.line(item, label) for item in value)
        else:
            result[knob] = classads.line(value, label)
    return result


def attributes(given: object, name: str = "attributes") -> dict[str, str]:
    return {
        classads.attribute_name(key, name): classads.literal(value, f"{name}: {key}")
        for key, value in entries(given, name)
    }


def expressions(given: object, name: str) -> dict[str, str]:
    """Named clauses. An empty one is left out, so that a host can drop its group's."""
    if isinstance(given, str) and given.strip() and not given.lstrip().startswith("{"):
        raise values.invalid(name, given, "has no name. Give each clause one, like {no_guests: EXPRESSION}.")
    return {
        classads.attribute_name(key, name): classads.expression(value, f"{name}: {key}")
        for key, value in entries(given, name)
        if not values.is_empty(value)
    }


def needing_restart(view: View, scope: str) -> dict[str, str]:
    names = {bare(key) for key in view.settings if RESTART[scope].fullmatch(bare(key))}
    own = View(view.settings, scope.upper())
    return {name: own.value(name) for name in sorted(names) if own.value(name)}
