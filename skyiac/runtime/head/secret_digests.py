"""Digests of the secrets that a head was given. They find a secret in a log after the head has deleted its value."""

from __future__ import annotations

import os
from _blake2 import blake2b  # The same as hashlib's, without the 4 MB of OpenSSL that hashlib loads.
from contextlib import suppress
from typing import Iterable, Iterator, NamedTuple

from skyiac.runtime.directory import AgentDirectory, read_text
from skyiac.runtime.head.cipher import SecretsCipher

START_SIZE = 2
_MIN_LENGTH = 4


def digest_of(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


class SecretDigest(NamedTuple):
    start: bytes
    """Its first bytes. With `length` and `last`, they spare hashing a log at every position."""
    length: int
    last: int
    digest: bytes

    @classmethod
    def of(cls, secrets: Iterable[str]) -> Iterator[SecretDigest]:
        """Those of the secrets that are long enough to be told from other text."""
        for data in (each.encode(errors="surrogateescape") for each in secrets if len(each) >= _MIN_LENGTH):
            yield cls(data[:START_SIZE], len(data), data[-1], digest_of(data))


class SecretDigests:
    """A file with one digest a line, each encrypted as the secrets are."""

    def __init__(self, directory: AgentDirectory) -> None:
        self._path = f"{directory.path}/secrets.digests"
        self._cipher = SecretsCipher(directory.secrets_key)
        self._written: set[SecretDigest] = set()

    def add(self, secrets: Iterable[str]) -> None:
        """Raises `OSError` on a full disk."""
        if not (new := set(SecretDigest.of(secrets)) - self._written):
            return
        with open(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w") as file:
            for start, length, last, digest in new:
                fields = {"start": start.hex(), "length": str(length), "last": str(last), "digest": digest.hex()}
                file.write(f"\n{self._cipher.encrypt(fields).hex()}")  # The break ends a line that was cut off.
            file.flush()
            os.fsync(file.fileno())
        self._written |= new

    def read(self) -> set[SecretDigest]:
        found = set()
        for line in (read_text(self._path) or "").split():
            with suppress(OSError, ValueError):
                fields = self._cipher.decrypt(bytes.fromhex(line))
                start, digest = bytes.fromhex(fields["start"]), bytes.fromhex(fields["digest"])
                found.add(SecretDigest(start, int(fields["length"]), int(fields["last"]), digest))
        return found
