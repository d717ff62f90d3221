"""Deriving each host's keys and token from the pool's one secret. This runs on the controller.

    secret -> pool key    on managers and submit hosts; signs every host's token
           -> startd seed on managers; gives each execute host's key
           -> host key    on one execute host; lets its startd check the tokens of agents

A stolen execute host so holds a token in its own name, and a key that no other host trusts.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterable, Sequence

from .. import files, storage
from ..errors import PaddockError
from ..files import File
from . import tokens
from .tokens import Key

ISSUER = "paddock"
SEED = f"{storage.CONFIG}/htcondor-seed"
PREFIX = "paddock-"
# The machine attribute that names a startd's key, and the one that names a host's generation of the secret.
KEY_ATTRIBUTE = "PaddockKey"
GENERATION_ATTRIBUTE = "PaddockGeneration"
AGENT = f"defrag@agent.{ISSUER}"
WORKER_LEVELS = ("READ", "ADVERTISE_MASTER", "ADVERTISE_STARTD")


def _host_key(seed: Key, name: str) -> Key:
    return Key(name, seed.derive(name))


def derive(secret: str, roles: Collection[str], host: str) -> dict[str, str]:
    """All that one host may know."""
    # The generation is public, so guessing the secret from it must be slow.
    root = Key("", hashlib.pbkdf2_hmac("sha256", secret.encode(), b"paddock htcondor 1", 50_000))
    generation = root.derive("generation")[:12].decode()
    pool, seed = Key(f"{PREFIX}{generation}", root.derive("pool")), Key("", root.derive("startds"))
    rank = next(role for role in ("manager", "submit", "execute") if role in roles)
    levels = WORKER_LEVELS if rank == "execute" else ()
    result = {"token": tokens.mint(pool, ISSUER, f"{host}@{rank}.{ISSUER}", levels)}
    if rank != "execute":
        result["pool_key"] = pool.secret.decode()
    if rank == "manager":
        result["seed"] = seed.secret.decode()
    if "execute" in roles:
        result["host_key"] = _host_key(seed, host_key_name(generation, host)).secret.decode()
    return result


def host_key_name(generation: str, host: str) -> str:
    return f"{PREFIX}{generation}-{hashlib.sha256(host.encode()).hexdigest()[:16]}"


def agent_token(key_name: str, levels: Sequence[str] = ("READ", "WRITE")) -> str:
    """On a manager: the defrag agent's token for the one startd that advertises this KEY_ATTRIBUTE."""
    generation = key_name.removeprefix(PREFIX).partition("-")[0]
    if not generation.isalnum() or not os.path.exists(f"{SEED}-{generation}"):
        raise PaddockError(f"This host cannot sign for the key {key_name!r}. Apply the role htcondor to both hosts.")
    return tokens.mint(_host_key(tokens.load_key(f"{SEED}-{generation}"), key_name), ISSUER, AGENT, levels)


def write_agent_tokens(folder: str, key_names: Iterable[str]) -> None:
    """Fill a folder for SEC_TOKEN_DIRECTORY. A client picks the token whose key the server has."""
    text = "".join(f"{agent_token(name)}\n" for name in sorted(set(key_names)))
    files.put(File(f"{folder}/agent", text.encode(), mode=0o600))
