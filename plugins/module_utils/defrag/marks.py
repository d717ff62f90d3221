"""Writing marks to startds, with the agent's own tokens."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from .. import storage
from ..errors import PaddockError
from ..htcondor import credentials, daemons
from . import startd
from .install import SITE_TOKENS
from .model import Mark
from .pool import Contact

THREADS = 16
# The unit's RuntimeDirectory, which systemd removes however the agent ends.
SCRATCH = f"{storage.RUNTIME}/defrag"


def _write(contact: Contact, mark: Mark | None) -> str:
    try:
        if not contact.address.startswith("<"):
            raise PaddockError(f"{contact.address!r} is not an address.")
        with tempfile.TemporaryDirectory(prefix="defrag-", dir=SCRATCH) as own:
            if contact.key:
                credentials.write_agent_tokens(own, [contact.key])
            folder = own if contact.key else SITE_TOKENS if os.path.isdir(SITE_TOKENS) else None
            env = {"_CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY": folder} if folder else None
            daemons.update_machine_ad(startd.attributes(mark, contact.slot_id), contact.address, env)
    except (PaddockError, OSError) as error:
        return str(error)
    return ""


def write(orders: Mapping[str, Mark | None], contacts: Mapping[str, Contact]) -> dict[str, str]:
    """Each mark is one message, so a node has all of it or none. Return why for each node that did not take it."""
    storage.make_folders(SCRATCH)
    with ThreadPoolExecutor(THREADS) as threads:
        errors = threads.map(_write, [contacts[name] for name in orders], orders.values())
        return {name: error for name, error in zip(orders, errors) if error}
