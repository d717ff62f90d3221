"""What the modules' documentation has in common."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Says what a real run would change, and changes nothing.
    support: full
  diff_mode:
    description: Shows each change, before and after. Secrets are left out.
    support: full
  idempotent:
    description: A second run changes nothing.
    support: full
"""

    INFO = r"""
options: {}
attributes:
  check_mode:
    description: Never changes the host.
    support: full
"""

    BUNDLE = r"""
options:
  bundle:
    description: The version of Paddock's host code. The action plugin sets it.
    type: str
"""
