"""Writes a command's entries to the store in the background, so that a slow or broken store holds up no change."""

import io
import json
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial

from skyiac.errors import SkyiacError
from skyiac.state.backend import Backend
from skyiac.state.history.entry import FOLDER, HistoryEntry
from skyiac.state.history.spool import SpoolFile, left_in_spool
from skyiac.state.object_location import objects_of
from skyiac.state.objects import ObjectStore

_TIMEOUT_SECONDS = 10
_THREADS = 8


class Writer:
    """Its caller must not use it from two threads at once."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._spool: SpoolFile | None = None
        self._is_spooled = False
        self._threads: dict[int, threading.Thread] = {}
        self._latest: dict[str, HistoryEntry] = {}
        self._stored: dict[str, HistoryEntry] = {}
        self._failure: str | None = None

    def write(self, entries: Sequence[HistoryEntry]) -> None:
        """Returns at once. An entry takes the place of any earlier one with its id."""
        if not entries:
            return
        if not self._latest:
            self._start(_THREADS, self._send_what_was_left)
        self._is_spooled = False
        with suppress(OSError):  # The store may take them all the same.
            self._spool = self._spool or SpoolFile.create(self._backend)
            self._spool.append(entries)
            self._is_spooled = True
        for entry in entries:
            self._latest[entry.id] = entry
            self._start(hash(entry.id) % _THREADS, partial(self._send, entry))

    def wait(self) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        for thread in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))

    def close(self) -> str | None:
        """Waits a short while for the store. Returns a warning if that lacks an entry."""
        try:
            self.wait()
            if (is_stored := self._stored == self._latest) and self._spool:
                with suppress(OSError):
                    self._spool.delete()
        finally:
            if self._spool:
                self._spool.close()
        if is_stored:
            return None
        cause = self._failure or f"the store did not answer within {_TIMEOUT_SECONDS} s"
        if self._is_spooled:
            return f"this change is only in this machine's history, until a later one can be stored: {cause}"
        return f"this change is not in the history: {cause}"

    def _start(self, number: int, work: Callable[[], None]) -> None:
        """Runs `work` after all earlier work of that `number`. A pool's threads would keep the process from ending."""
        previous = self._threads.get(number)

        def run() -> None:
            if previous:
                previous.join()
            try:
                work()
            except (SkyiacError, OSError) as error:
                self._failure = error.message if isinstance(error, SkyiacError) else str(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self._threads[number] = thread

    def _send(self, entry: HistoryEntry) -> None:
        self._put(entry)
        self._stored[entry.id] = entry

    def _send_what_was_left(self) -> None:
        for spool, entries in left_in_spool(self._backend):
            for entry in entries:
                self._put(entry)
            spool.delete()

    @cached_property
    def _objects(self) -> ObjectStore:
        return objects_of(self._backend)

    def _put(self, entry: HistoryEntry) -> None:
        content = io.BytesIO(json.dumps(entry.to_stored()).encode())
        self._objects.put(f"{FOLDER}/{entry.object_name}", content)
