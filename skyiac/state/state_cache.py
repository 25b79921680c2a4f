"""Keeps parsed states from round to round, since to parse and fingerprint one costs more than to ask its agent."""

import hashlib
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from skyiac.state.backend import StackId
from skyiac.state.state import StackState
from skyiac.state.store import Store

_MOST_BYTES = 32 << 20
"""Of the stacks' files. Parsed, they take about twice that."""


class _Version(NamedTuple):
    """Of a file, by its content: its time can be coarse, and on NFS out of date."""

    size: int
    digest: bytes


class StateCache:
    """Once full it takes no more. Rounds read in one order, so the least recently used is the next to be needed."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._kept: dict[StackId, tuple[_Version, StackState]] = {}
        self._free = most_bytes
        self._lock = threading.Lock()

    def last_seen(self, store: Store, stack: StackId) -> StackState:
        """As `Store.last_seen`."""
        version, kept = _version_of(store, stack), self._kept.get(stack)
        if kept and kept[0] == version:
            return kept[1]
        state = store.last_seen(stack)
        with self._lock:
            self._drop(stack)
            # The file may have changed between the two reads.
            if version and version.size <= self._free and version == _version_of(store, stack):
                self._kept[stack] = version, state
                self._free -= version.size
        return state

    def keep_only(self, names: Collection[str]) -> None:
        with self._lock:
            for stack in [each for each in self._kept if each.name not in names]:
                self._drop(stack)

    def _drop(self, stack: StackId) -> None:
        if kept := self._kept.pop(stack, None):
            self._free += kept[0].size


def _version_of(store: Store, stack: StackId) -> _Version | None:
    with suppress(FileNotFoundError):
        content = store.backend.checkpoints(stack.kind).file(stack.name).read_bytes()
        return _Version(len(content), hashlib.sha256(content).digest())
    return None
