"""A host's side of token security: its knobs, its key and token files, and retiring old ones."""

from __future__ import annotations

import glob
import os
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence

from .. import command, files, kernel
from ..errors import PaddockError
from ..files import File
from ..outcome import Outcome
from . import bindings, credentials, tokens
from .credentials import GENERATION_ATTRIBUTE, ISSUER, PREFIX, SEED
from .tokens import KEYS, TOKENS

LOCAL = "root@$(UID_DOMAIN), condor@$(UID_DOMAIN)"
MANAGERS, SUBMITTERS, WORKERS = (f"*@{role}.{ISSUER}" for role in ("manager", "submit", "execute"))
_HOLDER = "splitUserName(TARGET.AuthenticatedIdentity)"
# A worker's token is good for ads of its own machine only. Either name may be the short form of the other.
OWN_ADS_ONLY = (
    f'{_HOLDER}[1] =!= "execute.{ISSUER}" || ('
    f'(strcat({_HOLDER}[0], ".") == substr(strcat(TARGET.Machine, "."), 0, size({_HOLDER}[0]) + 1)'
    f' || strcat(TARGET.Machine, ".") == substr({_HOLDER}[0], 0, size(TARGET.Machine) + 1))'
    ' && split(TARGET.Name, "@")[size(split(TARGET.Name, "@")) - 1] == TARGET.Machine)'
)


def same_host(one: str, other: str) -> bool:
    """The rule of OWN_ADS_ONLY."""
    one, other = f"{one.lower()}.", f"{other.lower()}."
    return one.startswith(other) or other.startswith(one)


def generation(given: Mapping[str, str]) -> str:
    return str(tokens.claims(given["token"])["kid"]).removeprefix(PREFIX)


def holder(given: Mapping[str, str]) -> str:
    return str(tokens.claims(given["token"])["sub"]).partition("@")[0]


def knobs(given: Mapping[str, str], roles: Collection[str], readers: Sequence[str]) -> dict[str, object]:
    daemons = f"{LOCAL}, {MANAGERS}"
    result: dict[str, object] = {
        "TRUST_DOMAIN": ISSUER,
        **dict.fromkeys((f"SEC_DEFAULT_{each}" for each in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")), "REQUIRED"),
        # HTCondor 24 and later read without proving themselves, and a narrow ALLOW_READ would then shut them out.
        "SEC_CLIENT_AUTHENTICATION": "REQUIRED",
        # FS comes first, so that root on a host is root there, whatever token the host has.
        "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS, IDTOKENS",
        "SEC_READ_AUTHENTICATION_METHODS": "FS, IDTOKENS, ANONYMOUS",
        # Users have no token, and their tools read anonymously. Daemons talk only to peers that prove themselves.
        "TOOL.SEC_CLIENT_AUTHENTICATION_METHODS": "FS, IDTOKENS, ANONYMOUS",
        # A schedd and a startd share no key. They trust each other for one claim, through the negotiator.
        "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION": True,
        "ALLOW_READ": ["*"] if "*" in readers else [f"*@*.{ISSUER}", "*@$(UID_DOMAIN)", *readers],
        **dict.fromkeys(("ALLOW_WRITE", "ALLOW_ADMINISTRATOR", "ALLOW_DAEMON", "ALLOW_NEGOTIATOR"), daemons),
        GENERATION_ATTRIBUTE: f'"{generation(given)}"',
        "MASTER_ATTRS": f"$(MASTER_ATTRS) {GENERATION_ATTRIBUTE}",
    }
    if "pool_key" in given:
        name = PREFIX + generation(given)
        result.update(SEC_TOKEN_ISSUER_KEY=name, SEC_TOKEN_FETCH_ALLOWED_SIGNING_KEYS=name)
    if "manager" in roles:
        result.update(
            ALLOW_ADVERTISE_MASTER=[daemons, SUBMITTERS, WORKERS],
            ALLOW_ADVERTISE_STARTD=[daemons, SUBMITTERS, WORKERS],
            ALLOW_ADVERTISE_SCHEDD=[daemons, SUBMITTERS],
            COLLECTOR_REQUIREMENTS=OWN_ADS_ONLY,
        )
    if "submit" in roles:
        result["SCHEDD.ALLOW_WRITE"] = [daemons, "*@$(UID_DOMAIN)"]
        # A schedd shows this feature's key to anyone who may read its ad. Managers administer it by their tokens.
        result["SCHEDD.SEC_ENABLE_REMOTE_ADMINISTRATION"] = False
    if "execute" in roles:
        result["STARTD.ALLOW_WRITE"] = [daemons, credentials.AGENT]
    return result


def attributes(given: Mapping[str, str]) -> dict[str, str]:
    return {credentials.KEY_ATTRIBUTE: f'"{credentials.host_key_name(generation(given), holder(given))}"'}


def owned() -> list[str]:
    return sorted(
        path for stem in (f"{KEYS}/{PREFIX}", f"{TOKENS}/{PREFIX}", f"{SEED}-") for path in glob.glob(f"{stem}*")
    )


def held(config_path: str) -> dict[str, str]:
    """What knobs() needs, from the credentials that an earlier run left. The keys are not read."""
    found = re.search(rf'(?m)^{GENERATION_ATTRIBUTE} = "(\w+)"', kernel.read(config_path) or "")
    token = (kernel.read(f"{TOKENS}/{PREFIX}{found[1]}") or "").rpartition("\n")[2] if found else ""
    if "sub" not in tokens.claims(token):
        raise PaddockError(
            "This host has no token to keep. Apply the role once from a controller that has htcondor_secret."
        )
    return {"token": token, **({"pool_key": ""} if os.path.exists(f"{KEYS}/{tokens.claims(token)['kid']}") else {})}


def removal() -> list[File]:
    return [File(path, secret=True) for path in owned()]


def _secret(path: str, content: bytes) -> File:
    return File(path, content, mode=0o600, owner=(0, 0), secret=True)


def _token_file(token: str, path: str) -> File:
    """Keep a token that grants the same. The mark, a hash of it, tells a damaged one from a good one."""
    lines = (files.read(path).content or b"").decode(errors="replace").split("\n")
    if len(lines) == 3 and lines[0] == tokens.mark(lines[1]) and tokens.grant(lines[1]) == tokens.grant(token):
        token = lines[1]
    return _secret(path, f"{tokens.mark(token)}\n{token}\n".encode())


def wanted_files(given: Mapping[str, str]) -> list[File]:
    """This generation's files. Keys that the host's roles no longer call for go at once, of any generation."""
    current = generation(given)
    places = {
        "pool_key": f"{KEYS}/{PREFIX}{current}",
        "host_key": f"{KEYS}/{credentials.host_key_name(current, holder(given))}",
        "seed": f"{SEED}-{current}",
    }
    result = [_secret(path, tokens.scramble(given[kind].encode())) for kind, path in places.items() if kind in given]
    result.append(_token_file(given["token"], f"{TOKENS}/{PREFIX}{current}"))
    # Names of one kind differ only in hexadecimal digits of a fixed number.
    kinds = {(os.path.dirname(file.path), len(file.path)) for file in result}
    return result + [File(path, secret=True) for path in owned() if (os.path.dirname(path), len(path)) not in kinds]


def _obstacle(current: str, roles: Collection[str]) -> str | None:
    """Why dropping the older generations would cut a host off."""
    if "manager" in roles:
        constraint = f'{GENERATION_ATTRIBUTE} != "{current}"'
        behind = sorted(ad["Machine"] for ad in bindings.query("Master", ["Machine"], constraint))
        return f"{', '.join(behind[:20])} still lack the new one" if behind else None
    with tempfile.TemporaryDirectory() as folder:
        files.put(_secret(f"{folder}/token", files.read(f"{TOKENS}/{PREFIX}{current}").content or b""))
        env = {"_CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY": folder, "_CONDOR_SEC_TOKEN_DIRECTORY": folder}
        done = command.run(["condor_ping", "-type", "collector", "ADVERTISE_MASTER"], check=False, env=env)
    return None if "succeeded" in done.stdout else "the manager does not accept the new one yet"


def retirement(given: Mapping[str, str], roles: Collection[str], retire: bool, outcome: Outcome) -> list[File]:
    """The files of earlier secrets, to remove, if that is asked for and cuts no host off."""
    current = {file.path for file in wanted_files(given)}
    old = [path for path in owned() if path not in current]
    if not old:
        return []
    obstacle: str | None = "htcondor_retire_old_keys is not set. Set it once every host has the new secret"
    if retire:
        try:
            obstacle = _obstacle(generation(given), roles)
        except PaddockError as error:
            obstacle = f"the pool cannot be asked ({error})"
    if obstacle:
        outcome.warnings.append(f"An earlier pool secret is still accepted: {obstacle}.")
        return []
    return [File(path, secret=True) for path in old]
