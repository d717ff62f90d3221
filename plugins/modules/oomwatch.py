#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: oomwatch
short_description: Install the OOM watch with its policies
description:
  - Installs one daemon that records every kernel OOM, and stops groups only where O(policies) says so.
  - With a policy for HTCondor's jobs, it also owns one HTCondor file. It never restarts HTCondor.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
  - paddock.batch.common.bundle
options:
  state:
    description: V(absent) removes the watcher, its history and its HTCondor file.
    type: str
    choices: [present, absent]
    default: present
  policies:
    description:
      - Each group's path with C(soft) and C(hard), which are ratios, C(grace), which is 30s unless given, and a
        C(command) that asks in place of SIGTERM. Nothing is stopped without a policy.
      - V(batch/condor) or V(htcondor) stands for HTCondor's jobs. Their ratios are of the slot's memory and at
        least 1, and C(short) (0.95) is the share of its limit at which a parent runs short.
    type: raw
  watch:
    description:
      - The parents under which OOMs are explained, besides those of the policies and HTCondor's jobs.
      - The default is V(batch).
    type: raw
  protected:
    description:
      - Groups that are never stopped, with all below them. C(*) and C(?) are wildcards.
    type: raw
  dry_run:
    description:
      - Record what would be stopped, and stop nothing.
    type: raw
  max_kills_per_minute:
    description:
      - The most groups that are stopped in any minute.
      - The default is V(120).
    type: raw
  hook:
    description:
      - A shell command, or a program and its arguments as a list, that gets each record on standard input.
    type: raw
  timeout:
    description:
      - How long the hook or a policy's command may run.
      - The default is V(30s).
    type: raw
  history:
    description:
      - The most records that are kept.
      - The default is V(1000).
    type: raw
  release:
    description:
      - On an access point, release jobs that were held for memory, with C(factor) (2) times their request, up
        to C(max_memory) and at most C(count) (3) times.
        The watcher's own holds first wait for C(delay) (45s), which should exceed the grace.
    type: raw
"""

EXAMPLES = r"""
- name: Stop tasks before the kernel does, and let HTCondor's jobs burst
  paddock.batch.oomwatch:
    policies:
      batch/tasks: {soft: 0.9, hard: 0.98, grace: 30s}
      batch/condor: {soft: 1.25, hard: 1.5}
"""

RETURN = r"""
jobs_watched:
  description: Whether the host has a startd, whose jobs are watched.
  type: bool
  returned: when O(state=present)
releases:
  description: Whether held jobs are released here, which needs O(release) and a schedd.
  type: bool
  returned: when O(state=present)
"""

from typing import Any

from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.oom import converge, policy
from ansible_collections.paddock.batch.plugins.module_utils.outcome import Outcome

SPEC = {
    "argument_spec": {
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        **{key: {"type": "raw"} for key in policy.SETTINGS},
        **entry.BUNDLE_OPTION,
    },
    "supports_check_mode": True,
}
NEEDS = "htcondor2"


def work(params: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    if params["state"] == "absent":
        converge.absent(outcome)
        return {}
    return converge.present(params, params["bundle"], outcome)


if __name__ == "__main__":
    entry.main(SPEC, work, NEEDS)
