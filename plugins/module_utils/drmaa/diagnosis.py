"""The usual failures of a submit host, told apart by what the library or the client said."""

from __future__ import annotations

import re

# In order: the first pattern that matches names the failure.
PATTERNS = {
    "binding_missing": r"No module named 'drmaa'",
    "library_tls": r"static TLS",
    "library_version": (
        r"(?<![\w/])lib(?!drmaa)[\w+-]+\.so[\d.]*: cannot open|undefined symbol: (?!drmaa_init)|version `.*not found"
        r"|wrong ELF class|incompatible version|version of the client|Protocol version|Incompatible .*version"
    ),
    "library_missing": r"Could not find drmaa library|cannot open shared object|undefined symbol: drmaa_init",
    "library_broken": r"invalid ELF header|file too short",
    "not_configured": r"SGE_ROOT|cell directory|act_qmaster|bootstrap|configuration source|slurm\.conf",
    "names_disagree": r"not (equal|identical) to|not unique|name resolving|resolve host|not resolvable",
    "not_submit_host": r"(no|not a) submit host|neither submit nor admin|Bad UID for job|Access from host not",
    "credentials": r"munge|authentication error|Invalid credential",
    "uid_too_low": r"lower than minimum (user|group) id|min_[ug]id",
    "no_such_queue": r"unknown queue|invalid partition",
    "unschedulable": r"no suitable queues|node configuration is not available|exceeds queue resource",
    "master_down": (
        r"unable to (contact|send message to) (qmaster|slurm controller)|Connection refused|cannot connect"
        r"|can't connect|got select error|failed receiving gdi|No server to connect"
    ),
}
MENDS = {
    "binding_missing": "This Python has no drmaa module. Apply the role drmaa, or run `pip install drmaa` in it.",
    "library_tls": "The DRMAA library needs jemalloc, which cannot be loaded late. The role drmaa mends that.",
    "library_version": (
        "The DRMAA library was built for another version of the engine or the system. "
        "Rebuild it against the installed one."
    ),
    "library_missing": "The DRMAA library is missing. Install it, and give its path in drmaa_library.",
    "library_broken": "The DRMAA library's file is not a shared library. Install it again, or correct drmaa_library.",
    "library_crashed": "The DRMAA library crashed. Install a build that matches the engine; for Torque use pbs-drmaa.",
    "library_hung": "The DRMAA library did not answer in time. Check that the master runs and no firewall hides it.",
    "not_configured": "The client does not know its cluster. Set drmaa_master and, on Grid Engine, drmaa_sge_root.",
    "names_disagree": (
        "This host and the master disagree about a host's name. Make the name and its address resolve to each "
        "other on both (look for a 127.0.1.1 line in /etc/hosts), or join the names in host_aliases."
    ),
    "not_submit_host": (
        "The master does not take jobs from this host. Put the master in the inventory so that the role registers "
        "the host, or ask its administrator to do so (qconf -as, or submit_hosts in qmgr)."
    ),
    "credentials": "The master does not trust this host. Give it the cluster's MUNGE key, and start munge.",
    "uid_too_low": (
        "The cluster refuses this user's uid or gid as too low. Use an account above min_uid and min_gid, "
        "or lower them with qconf -mconf."
    ),
    "no_such_queue": "The cluster has no such queue. List the queues with qconf -sql, qstat -Q or sinfo.",
    "unschedulable": "No queue can ever run this job. Ask for less, or check the user's access to the queues.",
    "master_down": "The master cannot be reached. Start it, or correct drmaa_master.",
    "unknown": "The engine refused.",
}


def classify(said: str) -> str:
    return next((name for name, pattern in PATTERNS.items() if re.search(pattern, said, re.IGNORECASE)), "unknown")


def explain(said: str, problem: str | None = None) -> str:
    """The failure with its mend, then the engine's own words."""
    said = " ".join(said.split())[-600:]
    return MENDS[problem or classify(said)] + (f" It said: {said}" if said else "")
