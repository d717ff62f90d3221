"""One token in one file, for htcondor_token."""

from __future__ import annotations

import os
import pwd
import re
import time
from collections.abc import Mapping
from typing import Any

from .. import command, values
from ..errors import PaddockError
from ..outcome import Outcome
from . import knobs, parser, tokens
from .parser import View
from .tokens import Key

# Run as the owner, so that links in their folders lead root nowhere that they could not go themselves.
READ = 'test ! -e "$1" || { stat -Lc %a "$1" && head -c 65536 "$1"; }'
WRITE = """umask 077; mkdir -p "${1%/*}" && t=$(mktemp "${1%/*}/.token.XXXXXX") || exit
cat >"$t" && mv -T "$t" "$1" || { rm -f "$t"; exit 1; }"""
REMOVE = 'rm -f "$1"'


def _as(account: pwd.struct_passwd, script: str, path: str, stdin: str = "") -> str:
    switch = ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--init-groups"]
    argv = [*(switch if account.pw_uid != os.geteuid() else []), "sh", "-c", script, "sh", path]
    done = command.run(argv, stdin=stdin, check=False, timeout=30)
    if done.returncode:
        raise PaddockError(f"Cannot keep {path} as {account.pw_name}: {done.stderr.strip()}")
    return done.stdout


def _file_name(given: object, name: str) -> str:
    text = str(given).strip()
    if not re.fullmatch(r"\w[\w.@-]{0,99}", text, re.ASCII):
        raise values.invalid(name, given, "is not a file's name. Use ASCII letters, digits, _, ., @ and -.")
    return text


def _key(view: View, given: str | None) -> Key:
    name = _file_name(given or view.value("SEC_TOKEN_ISSUER_KEY"), "key")
    path = (
        view.value("SEC_TOKEN_POOL_SIGNING_KEY_FILE")
        if name == "POOL"
        else f"{view.value('SEC_PASSWORD_DIRECTORY')}/{name}"
    )
    try:
        secret = tokens.load_key(path).secret
    except FileNotFoundError:
        raise PaddockError(
            f"This host has no signing key {path}. Make the token on a manager, and pass it here as token."
        ) from None
    is_password = name == "POOL" and view.enabled("SEC_TOKEN_POOL_SIGNING_KEY_IS_PASSWORD")
    return Key(name, secret.partition(b"\0")[0] if is_password else secret)


def _minted(params: Mapping[str, Any], view: View, old: str) -> str:
    """The old token while it grants the same and has a third of its life left."""
    identity = (params["identity"] or "").strip()
    if not re.fullmatch(r"[^\s@,*]{1,200}(@[^\s@,*]{1,200})?", identity):
        raise values.invalid("identity", identity, "is not an identity. Write it like alice or alice@example.org.")
    identity += "" if "@" in identity else f"@{view.value('UID_DOMAIN')}"
    known = [level.lower() for level in knobs.LEVELS]
    levels = [
        values.choice(each, "authorizations", known).upper()
        for each in values.names(params["authorizations"], "authorizations")
    ]
    lifetime = None
    if not (values.is_empty(params["lifetime"]) or values.is_unlimited(params["lifetime"])):
        lifetime = int(values.duration(params["lifetime"], "lifetime"))
        if not lifetime:
            raise values.invalid("lifetime", params["lifetime"], "is under a second. Leave it out for no end.")
    key = _key(view, params["key"])
    issuer = re.split(r"[\s,]", view.value("TRUST_DOMAIN"))[0]
    new = tokens.mint(key, issuer, identity, sorted(set(levels)), lifetime)
    same = tokens.signed_by(old, key) and tokens.grant(old) == tokens.grant(new)
    return old if same and not (lifetime and tokens.claims(old)["exp"] - time.time() < lifetime / 3) else new


def converge(params: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    try:
        account = pwd.getpwnam(params["owner"].strip())
    except KeyError:
        raise values.invalid("owner", params["owner"], "is no account on this host.") from None
    name = _file_name(params["name"], "name")
    if name.startswith("paddock-"):
        raise values.invalid("name", name, "is kept for the role's tokens. Choose another.")
    view = parser.read("TOOL") if parser.installed() else None
    system = view.value("SEC_TOKEN_SYSTEM_DIRECTORY") if view else tokens.TOKENS
    folder = params["directory"] or (f"{account.pw_dir}/.condor/tokens.d" if account.pw_uid else system)
    path = f"{os.path.abspath(folder)}/{name}"
    mode, _, text = _as(account, READ, path).partition("\n")
    old, new = text.strip(), ""
    if old and not re.search(r"(?m)^eyJ", old):
        raise PaddockError(f"{path} holds something other than a token. Choose another name, or remove it.")
    if params["state"] == "present":
        if params["token"]:
            new = params["token"].removeprefix("\ufeff").strip()
            if "sub" not in tokens.claims(new) or len(new.split()) > 1:
                raise PaddockError("token: this is not one HTCondor token. It has three parts, with dots between them.")
        elif view:
            new = _minted(params, view, old)
        elif outcome.check:
            outcome.change(path, "", "(a new token)")
            outcome.warnings.append("The token was not validated, because HTCondor is not installed.")
        else:
            raise PaddockError("HTCondor is not installed on this host. Apply the role htcondor first.")
    if (old, mode) != ((new, "600") if new else ("", "")):
        outcome.change(
            path,
            *(
                {**tokens.grant(t), "id": tokens.claims(t).get("jti"), "mode": m} if t else {}
                for t, m in ((old, mode), (new, "600"))
            ),
        )
        if not outcome.check:
            _as(account, WRITE if new else REMOVE, path, f"{new}\n")
    return {"path": path, **({**tokens.grant(new), "expires": tokens.claims(new).get("exp")} if new else {})}
