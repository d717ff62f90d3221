"""HTCondor's signing keys and IDTOKENS, which are JSON Web Tokens."""

from __future__ import annotations

import base64
import hashlib
import hmac
import itertools
import json
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

KEYS = "/etc/condor/passwords.d"
TOKENS = "/etc/condor/tokens.d"


class Key(NamedTuple):
    """`name` is the key's file, and the id by which a token names it."""

    name: str
    secret: bytes

    def derive(self, purpose: str) -> bytes:
        return hmac.new(self.secret, purpose.encode(), "sha256").hexdigest().encode()


def scramble(data: bytes) -> bytes:
    """How HTCondor keeps a key on disk. It is its own inverse, and hides nothing."""
    return bytes(byte ^ mask for byte, mask in zip(data, itertools.cycle(b"\xde\xad\xbe\xef")))


def load_key(path: str) -> Key:
    with open(path, "rb") as file:
        return Key(os.path.basename(path), scramble(file.read()))


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _signature(key: Key, signed: str) -> str:
    # The key named POOL doubles as the old pool password, which is used twice over.
    secret = key.secret * 2 if key.name == "POOL" else key.secret
    # HKDF-SHA256, of which one block is enough.
    expanded = hmac.digest(hmac.digest(b"htcondor", secret, "sha256"), b"master jwt\x01", "sha256")
    return _encode(hmac.digest(expanded, signed.encode(), "sha256"))


def mint(key: Key, issuer: str, subject: str, levels: Sequence[str] = (), lifetime: int | None = None) -> str:
    """With no levels, a token has all the rights of its subject."""
    now = int(time.time())
    # A verifier refuses a token from its future, so allow for clocks that differ.
    claims: dict[str, Any] = {"iss": issuer, "sub": subject, "iat": now - 86400, "jti": os.urandom(16).hex()}
    if levels:
        claims["scope"] = " ".join(f"condor:/{level}" for level in levels)
    if lifetime:
        claims.update(iat=now, exp=now + lifetime)
    signed = ".".join(_encode(json.dumps(part).encode()) for part in ({"alg": "HS256", "kid": key.name}, claims))
    return f"{signed}.{_signature(key, signed)}"


def claims(token: str) -> dict[str, Any]:
    """The header and the claims together. Empty if it is no token."""
    try:
        header, body, _ = (base64.urlsafe_b64decode(part + "==") for part in token.strip().split("."))
        found = {**json.loads(header), **json.loads(body)}
    except (ValueError, TypeError, RecursionError):
        return {}
    return found if all(isinstance(found.get(moment, 0), (int, float)) for moment in ("iat", "exp")) else {}


def signed_by(token: str, key: Key) -> bool:
    signed, _, signature = token.strip().rpartition(".")
    return hmac.compare_digest(signature.encode(), _signature(key, signed).encode())


def grant(token: str) -> dict[str, Any]:
    """What a token allows. Two tokens for the same grant differ in their bytes."""
    found = claims(token)
    return {
        "key": found.get("kid"),
        "issuer": found.get("iss"),
        "identity": found.get("sub"),
        "authorizations": sorted(scope.removeprefix("condor:/") for scope in str(found.get("scope", "")).split()),
        "lifetime": found["exp"] - found.get("iat", 0) if "exp" in found else None,
    }


def mark(token: str) -> str:
    """A comment line for a token file."""
    return f"# Paddock token, format 1, SHA-256 {hashlib.sha256(token.encode()).hexdigest()}"
