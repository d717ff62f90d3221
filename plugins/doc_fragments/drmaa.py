"""The options of the modules that try a DRMAA library in a child process."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  user:
    description: Act as this user. By default whoever logged in, or C(nobody) for root.
    type: str
  service:
    description: Act with this systemd service's user, variables and sandbox.
    type: str
  python:
    description: The Python that imports C(drmaa). By default Ansible's.
    type: path
  timeout:
    description: How long the library may take to answer.
    type: str
    default: 30s
"""
