"""Keeps the mirror of a backend up to date, round after round. A bucket is read directly, with no engine."""

import gzip
import threading
import zlib
from contextlib import suppress
from pathlib import Path

from skyiac.engine.checkpoints import stacks_folder
from skyiac.home import write_private
from skyiac.state.backend import Kind, StackId
from skyiac.state.object_location import bucket_of
from skyiac.state.store import Store


class Mirror:
    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._copied: dict[str, tuple[str, int | None]] = {}
        """By key, its tag and when its copy was written. A command may since have put an older copy there."""
        self._one_at_a_time = threading.Lock()

    def update(self, store: Store) -> list[str]:
        """Returns the names of the stacks, which `Store.last_seen` then has as they are now."""
        with self._one_at_a_time:
            if bucket_of(store.backend):
                self._copy_changed(store)
            elif not store.backend.directory:
                store.read_all(self._kind, on_damage=lambda _: None)
            return store.names_last_seen(self._kind)

    def _copy_changed(self, store: Store) -> None:
        bucket, folder = bucket_of(store.backend), stacks_folder(self._kind.project)
        assert bucket
        mirrored, files = set(store.names_last_seen(self._kind)), store.backend.checkpoints(self._kind)
        tags = {key: tag for key, tag in bucket.tags(folder).items() if key.endswith((".json", ".json.gz"))}
        names = {key: key.removesuffix(".gz").removesuffix(".json") for key in tags}

        def copy(key: str) -> None:
            path = files.file(names[key])
            if self._copied.get(key) != (tags[key], _written_at(path)) and (content := bucket.get(f"{folder}/{key}")):
                write_private(path, unzipped(content) if key.endswith(".gz") else content)
                self._copied[key] = tags[key], _written_at(path)

        # Of a stack that is stored both ways, the engine reads the plain file.
        keys = {names[key]: key for key in sorted(tags, reverse=True)}.values()
        self._copied = {key: self._copied[key] for key in keys if key in self._copied}
        store.context.in_parallel(copy, list(keys))
        for name in mirrored - set(names.values()):
            store.drop(StackId(self._kind, name))


def _written_at(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
    return None


def unzipped(content: bytes) -> bytes:
    """Returns damaged content as it is, so that only that stack fails to be read."""
    with suppress(OSError, EOFError, zlib.error):
        return gzip.decompress(content)
    return content
