"""Writing marks and stops to startds, with the agent's own tokens."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from .. import storage
from ..errors import PaddockError
from ..htcondor import credentials, daemons
from .install import SITE_TOKENS
from .pool import Contact

THREADS = 16
# The unit's RuntimeDirectory, which systemd removes however the agent ends.
SCRATCH = f"{storage.RUNTIME}/defrag"
# The tools and the bindings both obey this one. Even as root, the bindings ignore SEC_TOKEN_SYSTEM_DIRECTORY.
TOKEN_FOLDER = "_CONDOR_SEC_TOKEN_DIRECTORY"


def use_site_token() -> None:
    """Have this process and its tools show `defrag_token`, if there is one, in place of the host's tokens."""
    if not os.geteuid() and os.path.isdir(SITE_TOKENS):
        os.environ[TOKEN_FOLDER] = SITE_TOKENS


def _write(contact: Contact, attributes: Mapping[str, object]) -> str:
    try:
        if not contact.address.startswith("<"):
            raise PaddockError(f"{contact.address!r} is not an address.")
        with tempfile.TemporaryDirectory(prefix="defrag-", dir=SCRATCH) as own:
            if contact.key:
                credentials.write_agent_tokens(own, [contact.key])
            daemons.update_machine_ad(attributes, contact.address, {TOKEN_FOLDER: own} if contact.key else None)
    except (PaddockError, OSError) as error:
        return str(error)
    return ""


def write(messages: Mapping[str, Mapping[str, object]], contacts: Mapping[str, Contact]) -> dict[str, str]:
    """A node takes all the attributes of its message or none. Return why for each node that did not take them."""
    storage.make_folders(SCRATCH)
    with ThreadPoolExecutor(THREADS) as threads:
        errors = threads.map(_write, [contacts[name] for name in messages], messages.values())
        return {name: error for name, error in zip(messages, errors) if error}
