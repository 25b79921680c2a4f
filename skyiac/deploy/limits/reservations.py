"""Room under the limits that commands have taken, and that their stacks may not show yet.

All reservations are in one document, so taking one is atomic. One ends when its command does, or soon after that dies.
"""

import secrets
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

from skyiac.errors import SkyiacError, refuse_if_newer
from skyiac.lifecycle.limits import Usage, Usages
from skyiac.periodic import every
from skyiac.state import documents
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.documents import Document
from skyiac.state.locks import is_locked
from skyiac.state.object_location import objects_of

KEY = "limits/reservations.json"
TTL_SECONDS = 120
"""Long beside the time between renewals, since machines' clocks differ."""
_RENEW_SECONDS = 20
_FORMAT = 1


class OutdatedError(Exception):
    """A reservation ended while the stacks were being read, so its usage may be in neither."""


@dataclass(frozen=True)
class Reservations:
    """The reservations at one moment. Read them before the stacks, which show whatever had ended by then."""

    backend: Backend
    document: Document
    abandoned: frozenset[str]

    @classmethod
    def read(cls, backend: Backend) -> "Reservations":
        document = documents.read(objects_of(backend), KEY)
        abandoned = (key for key, entry in _entries(document).items() if _is_abandoned(backend, entry))
        return cls(backend, document, frozenset(abandoned))

    def over(self, usages: Usages) -> dict[str, Usage]:
        """Returns the stacks' `usages`, each raised to what is reserved for it."""
        raised = dict(usages)
        for entry in (entry for key, entry in _entries(self.document).items() if key not in self.abandoned):
            for stack, stored in entry["stacks"].items():
                usage = Usage(**{name: value for name, value in stored.items() if name in Usage.__dataclass_fields__})
                raised[stack] = usage.at_least(raised.get(stack, usage))
        return raised

    def take(self, usages: Usages, check: Callable[["Reservations"], None]) -> "Reservation":
        """Reserves `usages`, unless `check` raises for the reservations as they are by then."""
        own, stacks = secrets.token_hex(8), {stack: asdict(usage) for stack, usage in usages.items()}

        def add(document: Document) -> Document:
            if own in (entries := _entries(document)):
                return document
            if document.get("ended") != self.document.get("ended"):
                raise OutdatedError
            # One that was renewed meanwhile was only late.
            abandoned = frozenset(key for key in self.abandoned if entries.get(key) == _entries(self.document)[key])
            check(Reservations(self.backend, document, abandoned))
            entry = {"stacks": stacks, "host": socket.gethostname(), "expires_at": time.time() + TTL_SECONDS}
            return _with(_without(document, abandoned), own, entry)

        documents.update(objects_of(self.backend), KEY, add)
        return Reservation(self.backend, own, time.time())


@dataclass
class Reservation:
    backend: Backend
    key: str
    renewed_at: float
    """By the wall clock, which goes on while the machine is suspended."""

    @contextmanager
    def held(self) -> Iterator[None]:
        """Renews it while the block runs, and then ends it."""
        try:
            with every(_RENEW_SECONDS, self._renew, ignoring=SkyiacError):
                yield
        finally:
            with suppress(SkyiacError):  # It then expires.
                documents.update(objects_of(self.backend), KEY, lambda document: _without(document, [self.key]))

    def confirm(self) -> None:
        """Raises if it has expired and another command has used its room."""
        if time.time() - self.renewed_at > TTL_SECONDS / 2:
            self._renew()

    def _renew(self) -> None:
        def extend(document: Document) -> Document:
            if (entry := _entries(document).get(self.key)) is None:
                message = "its room under the limits went to others while this command was suspended or cut off"
                raise SkyiacError("state-changed", message, "run the command again")
            return _with(document, self.key, entry | {"expires_at": now + TTL_SECONDS})

        now = time.time()
        documents.update(objects_of(self.backend), KEY, extend)
        self.renewed_at = now


def _entries(document: Document) -> dict[str, Document]:
    refuse_if_newer(document.get("format"), _FORMAT, f"{KEY} in the store")
    return dict(document.get("reservations", {}))


def _with(document: Document, key: str, entry: Document) -> Document:
    return document | {"format": _FORMAT, "reservations": _entries(document) | {key: entry}}


def _without(document: Document, keys: Collection[str]) -> Document:
    kept = {key: entry for key, entry in _entries(document).items() if key not in keys}
    if kept == _entries(document):
        return document
    return document | {"reservations": kept, "ended": document.get("ended", 0) + 1}


def _is_abandoned(backend: Backend, entry: Document) -> bool:
    """A command and its engine keep their stacks locked. Where those locks can be seen, nobody waits for the expiry."""
    if time.time() > entry["expires_at"]:
        return True
    stacks = (StackId(Kind(kind), name) for kind, name in map(str.split, entry["stacks"]))
    sees_locks = backend.directory is not None and entry["host"] == socket.gethostname()
    return sees_locks and not any(is_locked(backend, stack) for stack in stacks)
