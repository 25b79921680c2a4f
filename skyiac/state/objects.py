"""The store beside the backend: named objects that are no Pulumi state. Using it starts no engine."""

import io
import os
import shutil
import stat
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from skyiac.errors import SkyiacError
from skyiac.home import private_directory, try_flock

_PARTIAL = ".partial"
_ABANDONED_AFTER_SECONDS = 86400
_LOCK_TIMEOUT_SECONDS = 10


class StoreError(SkyiacError):
    def __init__(self, store: "ObjectStore", action: str, cause: object) -> None:
        hint = "check your access to it, or set `state.store` to another directory or bucket"
        super().__init__("store-failed", f"cannot {action} {store}: {cause}", hint)


@dataclass(frozen=True)
class Versioned:
    """An object's content, and what its store needs to tell whether it has changed since."""

    content: bytes
    version: object = None


class ObjectStore(ABC):
    """Objects are written whole or not at all. A key is `FOLDER/NAME`, and every failure is a `StoreError`."""

    @abstractmethod
    def put(self, key: str, content: IO[bytes]) -> None:
        """Writes the object, from the start of `content`."""

    @abstractmethod
    def get(self, key: str, start: int = 0, size: int | None = None) -> bytes | None:
        """Returns an object or a part of it, or None if there is no such object."""

    @abstractmethod
    def get_versioned(self, key: str) -> Versioned | None: ...

    @abstractmethod
    def put_if_unchanged(self, key: str, content: bytes, seen: Versioned | None) -> bool:
        """Atomically writes the object if it is still as `seen`, or still absent. Returns whether it did."""

    @abstractmethod
    def names(self, folder: str) -> list[str]: ...

    @abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """Returns the size of each object in `folder`, by name."""

    @abstractmethod
    def walk(self, folder: str) -> list[str]:
        """Returns the key of each object in `folder`, at any depth."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Deletes an object, if it exists."""


class DirectoryStore(ObjectStore):
    """Its files are private to their owner, and to the group if that may write to `shared_like`."""

    def __init__(self, root: Path, shared_like: Path | None = None) -> None:
        self.root = root
        self._shared_like = shared_like
        self._swept: set[Path] = set()

    def __str__(self) -> str:
        return str(self.root)

    def put(self, key: str, content: IO[bytes]) -> None:
        path, is_shared = self.root / key, self._is_shared()
        with self._explained("write to"):
            self._make_folder(path.parent, is_shared=is_shared)
            self._remove_abandoned(path.parent)
            descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=_PARTIAL)
            try:
                with open(descriptor, "wb") as file:
                    if is_shared:
                        self._share(scratch, 0o660)
                    content.seek(0)
                    shutil.copyfileobj(content, file, 1 << 20)
                    file.flush()
                    os.fsync(descriptor)
                os.replace(scratch, path)
            finally:
                Path(scratch).unlink(missing_ok=True)

    def get(self, key: str, start: int = 0, size: int | None = None) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError), open(f"{self.root}/{key}", "rb") as file:
            file.seek(start)
            return file.read(size)
        return None

    def get_versioned(self, key: str) -> Versioned | None:
        return None if (content := self.get(key)) is None else Versioned(content)

    def put_if_unchanged(self, key: str, content: bytes, seen: Versioned | None) -> bool:
        with self._locked(self.root / key):
            if is_unchanged := self.get_versioned(key) == seen:
                self.put(key, io.BytesIO(content))
        return is_unchanged

    def names(self, folder: str) -> list[str]:
        with self._explained("list"), suppress(FileNotFoundError):
            return [name for name in os.listdir(self.root / folder) if not name.startswith(".")]
        return []

    def sizes(self, folder: str) -> dict[str, int]:
        found = {}
        for name in self.names(folder):
            with self._explained("list"), suppress(FileNotFoundError):
                found[name] = os.path.getsize(f"{self.root}/{folder}/{name}")
        return found

    def walk(self, folder: str) -> list[str]:
        keys = []
        for key in (f"{folder}/{name}" for name in self.names(folder)):
            keys += self.walk(key) if (self.root / key).is_dir() else [key]
        return keys

    def delete(self, key: str) -> None:
        with self._explained("delete from"):
            (self.root / key).unlink(missing_ok=True)

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        lock, is_shared = path.with_name(f".{path.name}.lock"), self._is_shared()
        with self._explained("write to"):
            self._make_folder(path.parent, is_shared=is_shared)
            with open(os.open(lock, os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
                if is_shared:
                    self._share(lock, 0o660)
                deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS  # Its holder may have been suspended.
                while not try_flock(file.fileno()):
                    if time.monotonic() > deadline:
                        raise StoreError(self, "write to", f"another process keeps {lock.name} locked")
                    time.sleep(0.01)
                yield

    def _is_shared(self) -> bool:
        with suppress(OSError):
            return self._shared_like is not None and bool(self._shared_like.stat().st_mode & stat.S_IWGRP)
        return False

    def _make_folder(self, path: Path, *, is_shared: bool) -> None:
        if not path.is_dir():
            self._make_folder(path.parent, is_shared=is_shared)
            private_directory(path)
            if is_shared:
                self._share(path, 0o2770)

    def _share(self, path: Path | str, mode: int) -> None:
        assert self._shared_like
        with suppress(PermissionError):  # One who is not in that group must not open it to their own.
            os.chown(path, -1, self._shared_like.stat().st_gid)
            os.chmod(path, mode)

    def _remove_abandoned(self, folder: Path) -> None:
        """Removes what killed writers have left. Once is enough, and the folder may be large."""
        if folder in self._swept:
            return
        self._swept.add(folder)
        for path in (folder / name for name in os.listdir(folder) if name.endswith(_PARTIAL) and name[0] == "."):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    path.unlink()

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(self, action, error.strerror or error) from None
