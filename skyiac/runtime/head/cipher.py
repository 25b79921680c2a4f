"""Encrypts jobs' secrets, with a key that is kept apart from the database.

The standard library has no cipher, so this is encrypt-then-MAC from keyed BLAKE2b: a key stream in counter mode under a
random nonce, and a tag under a second key.
"""

from __future__ import annotations

import json
import os
from _blake2 import blake2b  # The same as hashlib's, without the 4 MB of OpenSSL that hashlib loads.
from typing import Mapping

from skyiac.runtime.directory import write_durably

_FORMAT = b"\1"
_SIZE = 32


class SecretsCipher:
    def __init__(self, key_path: str) -> None:
        self._key_path = key_path

    def encrypt(self, secrets: Mapping[str, str]) -> bytes:
        if not os.path.exists(self._key_path):
            write_durably(self._key_path, os.urandom(2 * _SIZE))
        key, nonce = self._key(), os.urandom(_SIZE)
        body = _FORMAT + nonce + _mask(key, nonce, json.dumps(secrets).encode())
        return body + _tag(key, body)

    def decrypt(self, encrypted: bytes) -> dict[str, str]:
        """The secrets. Raises `OSError` or `ValueError` if the key is not the one that encrypted them."""
        key, body = self._key(), encrypted[:-_SIZE]
        if _tag(key, body) != encrypted[-_SIZE:]:
            raise ValueError(f"{self._key_path} is not the key that they were stored with")
        secrets: dict[str, str] = json.loads(_mask(key, body[1 : 1 + _SIZE], body[1 + _SIZE :]))
        return secrets

    def _key(self) -> bytes:
        with open(self._key_path, "rb") as file:
            return file.read()


def _mask(key: bytes, nonce: bytes, text: bytes) -> bytes:
    counters = (counter.to_bytes(8, "big") for counter in range(len(text) // blake2b.MAX_DIGEST_SIZE + 1))
    stream = b"".join(blake2b(nonce + counter, key=key[:_SIZE]).digest() for counter in counters)[: len(text)]
    return (int.from_bytes(text, "big") ^ int.from_bytes(stream, "big")).to_bytes(len(text), "big")


def _tag(key: bytes, body: bytes) -> bytes:
    return blake2b(body, key=key[_SIZE:], digest_size=_SIZE).digest()
