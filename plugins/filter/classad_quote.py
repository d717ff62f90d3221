from __future__ import annotations

DOCUMENTATION = r"""
name: classad_quote
short_description: Write a value as a ClassAd literal
description:
  - Text stays text in a knob, a clause, a submit file or a constraint, whatever quotes or macros it holds.
    Text with a line break is refused.
  - Numbers, booleans, lists and mappings keep their type, and null is C(undefined).
author: The Paddock maintainers (!UNKNOWN)
options:
  _input:
    description: The value.
    type: raw
    required: true
"""

EXAMPLES = r"""
htcondor_start:
  owners: "member(TARGET.Owner, {{ ['alice', 'bob'] | paddock.batch.classad_quote }})"
"""

RETURN = r"""
_value:
  description: The ClassAd expression.
  type: str
"""

from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..module_utils.errors import PaddockError
from ..module_utils.htcondor import classads


def classad_quote(value: object) -> str:
    # An undefined variable raises its own error when it is made text.
    str(value)
    try:
        return classads.literal(value, "classad_quote", expressions=False)
    except PaddockError as error:
        raise AnsibleFilterError(str(error)) from error


class FilterModule:
    def filters(self) -> dict[str, Callable[[object], str]]:
        return {"classad_quote": classad_quote}
