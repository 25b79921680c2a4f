"""Secret values in a stack's state, and the passphrase that encrypts them."""

import hashlib
import json
import os
from base64 import b64decode
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

Encryption = Mapping[str, str]
"""A stack's salt or wrapped key. Without it the engine would make another, and no saved plan would open."""

PASSPHRASE_VARIABLE = "PULUMI_CONFIG_PASSPHRASE"
IF_LOST = "if it is lost for good, end what bills with `--without-passphrase`, of `skyiac down` or `volumes delete`"
ITERATIONS = 1_000_000
"""As many as Pulumi uses, so that a passphrase is no easier to guess from skyiac's files than from a stack."""

_SIGNATURE = "4dabf18193072939515e22adb298388d"
_OF_SECRET = "1b47061264138c4ac30d75fd1eb44270"


def uses_passphrase(encryption: Encryption) -> bool:
    return "encryptionsalt" in encryption


def passphrase_from_environment() -> str | None:
    """Returns the passphrase that the stock CLI would use, if the user has set one."""
    if (given := os.environ.get(PASSPHRASE_VARIABLE)) is not None:
        return given
    named = os.environ.get("PULUMI_CONFIG_PASSPHRASE_FILE")
    return Path(named).read_text().strip() if named else None


@cache
def stretch(passphrase: str, salt: str, iterations: int = ITERATIONS) -> bytes:
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(passphrase), salt.encode(), iterations)


def is_passphrase_of(encryption: Encryption, passphrase: str) -> bool:
    """The engine stores `v1:SALT:v1:NONCE:CIPHERTEXT`, of a known word under the stretched passphrase."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        salt, nonce, sealed = (b64decode(encryption["encryptionsalt"].split(":")[at]) for at in (1, 3, 4))
        AESGCM(hashlib.pbkdf2_hmac("sha256", os.fsencode(passphrase), salt, ITERATIONS)).decrypt(nonce, sealed, None)
    except (LookupError, ValueError, InvalidTag):
        return False
    return True


def provider_state(encryption: Encryption) -> dict[str, Any]:
    """Returns how a deployment names `encryption`."""
    if uses_passphrase(encryption):
        return {"type": "passphrase", "state": {"salt": encryption["encryptionsalt"]}}
    state = {"url": encryption["secretsprovider"], "encryptedkey": encryption["encryptedkey"]}
    return {"type": "cloud", "state": state}


def marked_secret(value: Any) -> dict[str, str]:
    """Returns a value in the form in which the engine encrypts it as it imports a deployment."""
    return {_SIGNATURE: _OF_SECRET, "plaintext": json.dumps(value)}


def marked_encrypted(ciphertext: str) -> dict[str, str]:
    return {_SIGNATURE: _OF_SECRET, "ciphertext": ciphertext}


def revealed(value: Any) -> Any:
    """Returns a value that was exported with its secrets shown, with each secret unwrapped."""
    if isinstance(value, list):
        return [revealed(item) for item in value]
    if isinstance(value, dict):
        if _SIGNATURE in value:
            return revealed(json.loads(value["plaintext"]))
        return {name: revealed(item) for name, item in value.items()}
    return value


def blanked(value: Any) -> Any:
    """Returns a value with None in place of each secret, whose ciphertext differs at every write."""
    if isinstance(value, list):
        return [blanked(item) for item in value]
    if isinstance(value, dict):
        return None if _SIGNATURE in value else {name: blanked(item) for name, item in value.items()}
    return value


def without_secrets(value: Any) -> Any:
    """Returns a value with its encrypted items and entries left out."""
    if isinstance(value, list):
        return [without_secrets(item) for item in value if not _is_encrypted(item)]
    if isinstance(value, dict):
        return {name: without_secrets(item) for name, item in value.items() if not _is_encrypted(item)}
    return value


def _is_encrypted(value: object) -> bool:
    return isinstance(value, dict) and "ciphertext" in value
