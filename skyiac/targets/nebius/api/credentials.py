"""How this machine signs in to Nebius, judged from its files and variables alone. No message quotes a credential."""

import os
import time
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from skyiac.errors import SkyiacError

SIGN_IN = (
    "run `nebius profile create`, set NEBIUS_IAM_TOKEN, or put a service account's key in ~/.nebius/credentials.json"
)
RENEW = "sign in again with `nebius iam get-access-token`, and renew NEBIUS_IAM_TOKEN or its file if you use one"
_TOKEN_VARIABLE = "NEBIUS_IAM_TOKEN"


@dataclass(frozen=True)
class Account:
    """What the config says of the account. It holds no credential, and so may stand in a stack's state."""

    tenant_id: str | None = None
    domain: str | None = None
    credentials_file: str | None = None


@dataclass(frozen=True)
class Credentials:
    """A way to sign in. With neither a token nor a key file, the SDK follows the CLI's profile."""

    origin: str
    """The variable, file or profile that they came from, safe to show."""
    token: str | None = field(default=None, repr=False)
    key_file: Path | None = None
    profile: str | None = None
    domain: str | None = None
    tenant_id: str | None = None
    project_id: str | None = None
    """The profile's default project, which serves only its own region."""


def require_sdk() -> None:
    if find_spec("nebius") is None:
        raise SkyiacError("missing-sdk", "Nebius needs its SDK, which is not installed", "pip install 'skyiac[nebius]'")


def find_credentials(account: Account) -> Credentials:
    """Returns the first of: the config's key file, the variables, SkyPilot's files, the CLI's default profile."""
    token_file, key_file = _directory() / f"{_TOKEN_VARIABLE}.txt", _directory() / "credentials.json"
    if account.credentials_file:
        found = _from_key_file(Path(os.path.expanduser(account.credentials_file)))
    elif token := os.environ.get(_TOKEN_VARIABLE, "").strip():
        found = {"origin": _TOKEN_VARIABLE, "token": token}
    elif named := os.environ.get("NEBIUS_PROFILE"):
        found = _from_profile(named)
    elif token := _text(token_file):
        found = {"origin": str(token_file), "token": token}
    elif _text(key_file):
        found = _from_key_file(key_file)
    else:
        found = _from_profile(None)
    if not found.get("token", "").isascii() or len(found.get("token", "").split()) > 1:
        raise SkyiacError("no-credentials", f"{found['origin']} does not hold a Nebius token", RENEW)
    domain = account.domain or os.environ.get("NEBIUS_ENDPOINT") or found.pop("domain", None)
    tenant_id = account.tenant_id or found.pop("tenant_id", None)
    found["domain"] = domain or _text(_directory() / "NEBIUS_DOMAIN.txt") or None
    found["tenant_id"] = tenant_id or _text(_directory() / "NEBIUS_TENANT_ID.txt") or None
    return Credentials(**found)


def credentials_for_stack(account: Account) -> Credentials:
    """As `find_credentials`, but the stack's key file may be missing: a teammate has their own."""
    path = Path(os.path.expanduser(account.credentials_file or ""))
    if not path.is_absolute() or os.path.exists(path):
        return find_credentials(account)
    try:
        return find_credentials(replace(account, credentials_file=None))
    except SkyiacError as error:
        raise SkyiacError(error.code, f"the key {path} is not here, and {error.message}", error.hint) from None


def _from_key_file(path: Path) -> dict[str, Any]:
    if not path.is_absolute():  # The plugin, and a later `down`, run in other directories.
        hint = "start `nebius.credentials_file_path` with `/` or `~/`"
        raise SkyiacError("no-credentials", f"the path {path} is relative", hint)
    if "subject-credentials" not in _mapping(path):
        problem = "is not a service account's key" if path.exists() else "does not exist"
        hint = "make one with `nebius iam auth-public-key generate --service-account-id ID --output FILE`"
        raise SkyiacError("no-credentials", f"{path} {problem}", hint)
    return {"origin": str(path), "key_file": path}


def _from_profile(name: str | None) -> dict[str, Any]:
    config = _mapping(_directory() / "config.yaml")
    profiles = _section(config, "profiles")
    name = name or config.get("default") or (next(iter(profiles)) if len(profiles) == 1 else None)
    if not name:
        raise SkyiacError("no-credentials", "this machine has no credentials for Nebius", SIGN_IN)
    if not (profile := _section(profiles, str(name))):
        raise SkyiacError("no-credentials", f"the Nebius CLI has no profile `{name}`", "see `nebius profile list`")
    found = {
        "origin": f"the profile `{name}`",
        "profile": name,
        "domain": profile.get("endpoint"),
        "tenant_id": profile.get("tenant-id"),
        "project_id": profile.get("parent-id"),
    }
    if profile.get("auth-type") == "federation" and "token-file" not in profile:
        found["token"] = _signed_in_token(name, profile)
    return found


def _signed_in_token(name: str, profile: dict[str, Any]) -> str:
    """Returns the token that the CLI has cached. The SDK would wait for a browser in the middle of a deployment."""
    key = f"federation/{profile.get('federation-endpoint')}/{profile.get('federation-id')}/{name}"
    kept = _section(_section(_mapping(_directory() / "credentials.yaml"), "tokens"), key)
    expiry = kept.get("expires_at")
    if not isinstance(kept.get("token"), str) or (isinstance(expiry, int) and 0 < expiry < time.time()):
        message = f"the Nebius profile `{name}` is not signed in"
        raise SkyiacError("credentials-expired", message, "run `nebius iam get-access-token`")
    return str(kept["token"])


def _directory() -> Path:
    return Path.home() / ".nebius"


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise SkyiacError("no-credentials", f"cannot read {path}: {error.strerror}") from None


def _mapping(path: Path) -> dict[str, Any]:
    try:
        parsed = yaml.safe_load(_text(path).expandtabs())  # JSON may be indented with tabs, and YAML may not.
    except yaml.YAMLError:
        raise SkyiacError("no-credentials", f"{path} is damaged", SIGN_IN) from None
    return parsed if isinstance(parsed, dict) else {}


def _section(mapping: dict[str, Any], key: str) -> dict[str, Any]:
    section = mapping.get(key)
    return section if isinstance(section, dict) else {}
