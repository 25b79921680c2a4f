"""Finds the store beside a backend."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from skyiac.errors import SkyiacError
from skyiac.state.backend import Backend
from skyiac.state.objects import DirectoryStore, ObjectStore

if TYPE_CHECKING:
    from skyiac.state.bucket_objects import BucketStore

_BUCKET_SCHEMES = ("s3", "gs", "azblob")


def shared_store(backend: Backend) -> ObjectStore | None:
    """Returns the store that the backend's users share. Pulumi Cloud and a database have none, but `state.store`."""
    url, below = (backend.store_url, "") if backend.store_url else (backend.url, ".skyiac")
    scheme, _, path = url.partition("://")
    if scheme == "file":
        return DirectoryStore(Path(path, below), shared_like=None if url == Backend.private().url else Path(path))
    if scheme in _BUCKET_SCHEMES:
        return _bucket_store(url, below)
    if backend.store_url:
        hint = "give a directory, or a URL that starts with s3://, gs:// or azblob://"
        raise SkyiacError("invalid-value", f"`state.store` cannot be a {scheme}:// URL", hint)
    return None


def own_store(backend: Backend) -> DirectoryStore:
    """Returns this machine's store for a backend: for what the shared one could not take, or if there is none."""
    return DirectoryStore(backend.cache.parent.parent / "store" / backend.cache.name)


def objects_of(backend: Backend) -> ObjectStore:
    """Returns the shared store, or this machine's where there is none."""
    return shared_store(backend) or own_store(backend)


def bucket_of(backend: Backend) -> "BucketStore | None":
    """Returns the backend itself, if it is a bucket. `state.store` may mean that only the engine can reach it."""
    is_bucket = backend.url.partition("://")[0] in _BUCKET_SCHEMES
    return _bucket_store(backend.url, "") if is_bucket and not backend.store_url else None


def files_of(backend: Backend) -> ObjectStore | None:
    """Returns the engine's own files. Pulumi Cloud and a database show none."""
    if directory := backend.directory:
        return DirectoryStore(directory, shared_like=None if backend.is_private else directory)
    return _bucket_store(backend.url, "") if backend.url.partition("://")[0] in _BUCKET_SCHEMES else None


@cache
def _bucket_store(url: str, below: str) -> "BucketStore":
    from skyiac.state.bucket_objects import BucketStore  # A directory needs none of its libraries.

    return BucketStore(url, below)
