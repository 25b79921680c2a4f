"""Encrypts objects of the store beside the backend, for whoever can read the secrets of its stacks.

`keys/ID` is a random key, wrapped by the backend's passphrase or key service. Users with different passphrases each
make one, and so may two commands at once. Whatever is encrypted therefore names its key.
"""

import hmac
import io
import json
import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from skyiac.engine.secrets import ITERATIONS, passphrase_from_environment, stretch
from skyiac.errors import SkyiacError, refuse_if_newer
from skyiac.home import write_private
from skyiac.state.backend import Kind, StackId
from skyiac.state.objects import ObjectStore
from skyiac.state.store import Store

if TYPE_CHECKING:
    from skyiac.engine.stack import Stack

_FORMAT = 1
_FOLDER = "keys"
_PROJECT = "skyiac-keys"
_KEY_SIZE, _NONCE_SIZE = 32, 12
_GENERATED = re.compile(r"[\w-]{43}")
"""Such a passphrase is as hard to guess as a key. A user may have put another in its file."""
_PLAIN, _COMPRESSED = b"p", b"z"
_SAMPLE_SIZE = 1 << 16


class DamagedObjectError(SkyiacError):
    def __init__(self, objects: ObjectStore, name: str) -> None:
        super().__init__("damaged-object", f"{objects}/{name} is missing or damaged")


@dataclass(frozen=True)
class Key:
    id: str
    secret: bytes = field(repr=False)

    def name_for(self, content: bytes) -> str:
        """Returns a name that is the same for the same content, and says nothing about it."""
        return hmac.digest(self._derived(b"names"), content, "sha256").hex()[:32]

    def put(self, objects: ObjectStore, name: str, content: bytes) -> None:
        sample = content[:_SAMPLE_SIZE]
        shrinks = len(zlib.compress(sample, 1)) < 0.9 * len(sample)
        packed = _COMPRESSED + zlib.compress(content, 1) if shrinks else _PLAIN + content
        objects.put(name, io.BytesIO(_encrypt(self._derived(b"objects"), packed, name)))

    def get(self, objects: ObjectStore, name: str) -> bytes:
        if (packed := _decrypt(self._derived(b"objects"), objects.get(name) or b"", name)) is None:
            raise DamagedObjectError(objects, name)
        return zlib.decompress(packed[1:]) if packed.startswith(_COMPRESSED) else packed[1:]

    def _derived(self, purpose: bytes) -> bytes:
        return hmac.digest(self.secret, purpose, "sha256")


@dataclass(frozen=True)
class Keyring:
    store: Store
    objects: ObjectStore
    only: str | None = None
    """The id of the key to write with, if not any that this user can open."""

    def ids(self) -> list[str]:
        return sorted(self.objects.names(_FOLDER))

    def delete(self, key_id: str) -> None:
        self._cache_file(key_id).unlink(missing_ok=True)
        self.objects.delete(f"{_FOLDER}/{key_id}")

    def current(self) -> Key:
        """Returns the key to write with, and makes one if this user can open none."""
        if key := next(filter(None, map(self._open_own, [self.only] if self.only else self.ids())), None):
            return key
        self.store.require_changeable({})  # A passphrase that was replaced must not come to open a new key.
        key = Key(self.only or os.urandom(8).hex(), os.urandom(_KEY_SIZE))
        content = json.dumps({"format": _FORMAT, **self._wrap(key)}).encode()
        self.objects.put(f"{_FOLDER}/{key.id}", io.BytesIO(content))
        return key

    def get(self, key_id: str) -> Key:
        if (wrapped := self._read(key_id)) is None:
            raise DamagedObjectError(self.objects, f"{_FOLDER}/{key_id}")
        if key := self._unwrap(key_id, wrapped):
            return key
        message = f"the passphrase does not open {self.objects}/{_FOLDER}/{key_id}"
        raise SkyiacError("wrong-passphrase", message, "use the one with which the cluster was brought up")

    def can_open(self, key_id: str) -> bool:
        """False if the key is lost, or the passphrase has changed. A key service is not asked."""
        wrapped = self._read(key_id)
        return wrapped is not None and ("provider" in wrapped or self._unwrap(key_id, wrapped) is not None)

    def _open_own(self, key_id: str) -> Key | None:
        wrapped = self._read(key_id)
        is_own_kind = wrapped and wrapped.get("provider") == self.store.backend.secrets_provider
        return self._unwrap(key_id, wrapped) if wrapped and is_own_kind else None

    def _read(self, key_id: str) -> dict[str, Any] | None:
        with suppress(ValueError, LookupError, TypeError):
            wrapped: dict[str, Any] = json.loads(self.objects.get(f"{_FOLDER}/{key_id}") or b"")
            refuse_if_newer(wrapped["format"], _FORMAT, f"a key in {self.objects}")
            return wrapped
        return None

    def _wrap(self, key: Key) -> dict[str, Any]:
        if provider := self.store.backend.secrets_provider:
            from skyiac.engine.key_wrapping import wrap

            return {"provider": provider, "state": wrap(wrapping_stack(self.store), self._remember(key).secret.hex())}
        passphrase = self.store.backend.passphrase()
        is_generated = passphrase_from_environment() is None and _GENERATED.fullmatch(passphrase)
        iterations = 1 if is_generated else ITERATIONS
        return {
            "iterations": iterations,
            "key": _encrypt(stretch(passphrase, key.id, iterations), key.secret, "").hex(),
        }

    def _unwrap(self, key_id: str, wrapped: dict[str, Any]) -> Key | None:
        if "provider" in wrapped:
            from skyiac.engine.key_wrapping import unwrap

            return self._cached(key_id) or self._remember(
                Key(key_id, bytes.fromhex(unwrap(wrapping_stack(self.store), wrapped["state"], wrapped["provider"])))
            )
        stretched = stretch(self.store.backend.passphrase(), key_id, wrapped["iterations"])
        secret = _decrypt(stretched, bytes.fromhex(wrapped["key"]), "")
        return Key(key_id, secret) if secret else None

    def _cached(self, key_id: str) -> Key | None:
        with suppress(OSError):
            if len(secret := self._cache_file(key_id).read_bytes()) == _KEY_SIZE:
                return Key(key_id, secret)
        return None

    def _remember(self, key: Key) -> Key:
        """Only for a key service, which it takes the engine to ask.

        A file that was tied to a passphrase would let that be guessed at full speed.
        """
        with suppress(OSError):
            write_private(self._cache_file(key.id), key.secret)
        return key

    def _cache_file(self, key_id: str) -> Path:
        return self.store.backend.cache / _FOLDER / os.path.basename(key_id)


def wrapping_stack(store: Store) -> "Stack":
    """Returns a stack for `engine.key_wrapping`, which makes it only in temporary backends."""
    return store.stack(StackId(Kind.CLUSTER, "store-key"), project=_PROJECT)


def _encrypt(key: bytes, content: bytes, name: str) -> bytes:
    nonce = os.urandom(_NONCE_SIZE)
    return nonce + AESGCM(key).encrypt(nonce, content, name.encode())


def _decrypt(key: bytes, encrypted: bytes, name: str) -> bytes | None:
    with suppress(InvalidTag, ValueError):
        return AESGCM(key).decrypt(encrypted[:_NONCE_SIZE], encrypted[_NONCE_SIZE:], name.encode())
    return None
