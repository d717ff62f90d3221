#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: htcondor_token
short_description: Keep an HTCondor token in a file
description:
  - Signs a token with a key of this host, or installs one that was made elsewhere. Only its owner can read the file.
  - A token is replaced when what it grants or its key has changed, and when two thirds of its life are over.
  - The token is never in the result. Removing its file does not revoke copies of it.
author: The Paddock maintainers (!UNKNOWN)
extends_documentation_fragment:
  - paddock.batch.common
options:
  name:
    description: The file's name.
    type: str
    required: true
  identity:
    description: Whom the token stands for. Without an C(@), the host's C(UID_DOMAIN) is added.
    type: str
  authorizations:
    description: The levels to which it is limited, such as V(READ). By default, all that its identity has.
    type: raw
  lifetime:
    description: How long it is valid, such as V(30d). By default, as long as its key.
    type: raw
  key:
    description: The signing key's name. By default, the host's C(SEC_TOKEN_ISSUER_KEY).
    type: str
  token:
    description: A token to install, in place of O(identity).
    type: str
  owner:
    description: The account that uses the token.
    type: str
    default: root
  directory:
    description: By default, the folder in which HTCondor looks for the owner's tokens.
    type: path
  state:
    description: V(absent) removes the file.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Let a portal submit jobs for 30 days
  paddock.batch.htcondor_token:
    name: pool
    owner: galaxy
    identity: galaxy
    authorizations: [READ, WRITE]
    lifetime: 30d
"""

RETURN = r"""
path:
  description: The file.
  type: str
  returned: success
identity:
  description: Whom the token stands for.
  type: str
  returned: when present
issuer:
  description: The trust domain in which it is valid.
  type: str
  returned: when present
key:
  description: The name of the key that signed it.
  type: str
  returned: when present
authorizations:
  description: The levels to which it is limited. Empty if it is not.
  type: list
  elements: str
  returned: when present
lifetime:
  description: Its whole life in seconds, or null.
  type: int
  returned: when present
expires:
  description: Its end in seconds since 1970, or null.
  type: int
  returned: when present
"""


from ansible_collections.paddock.batch.plugins.module_utils import entry
from ansible_collections.paddock.batch.plugins.module_utils.htcondor import tokenfile

SPEC = {
    "argument_spec": {
        "name": {"type": "str", "required": True},
        "identity": {"type": "str"},
        "authorizations": {"type": "raw"},
        "lifetime": {"type": "raw"},
        "key": {"type": "str", "no_log": False},
        "token": {"type": "str", "no_log": True},
        "owner": {"type": "str", "default": "root"},
        "directory": {"type": "path"},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    },
    "mutually_exclusive": [("token", other) for other in ("identity", "authorizations", "lifetime", "key")],
    "required_if": [("state", "present", ("identity", "token"), True)],
    "supports_check_mode": True,
}
work = tokenfile.converge

if __name__ == "__main__":
    entry.main(SPEC, work)
