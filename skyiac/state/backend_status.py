"""A backend's status, in the store beside it: its key, whether it is being rotated or moved, and where it went.

Every change of a stack reads it first. A backend that was never rotated or moved has none.
"""

import hashlib
import hmac
import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from skyiac.engine.secrets import PASSPHRASE_VARIABLE, Encryption, stretch
from skyiac.errors import SkyiacError, refuse_if_newer
from skyiac.state import documents
from skyiac.state.backend import Backend
from skyiac.state.object_location import objects_of
from skyiac.state.objects import StoreError

KEY = "backend/status.json"
BUSY, MOVED = "backend-busy", "backend-moved"

_FORMAT = 1


@dataclass(frozen=True)
class BackendKey:
    """What a rotation encrypts with. A field may be added, with a default, but never removed."""

    id: str
    """Random. The store's new key has it too."""
    encryption: Encryption
    """That of each stack which the rotation has encrypted."""
    provider: str | None
    check: str | None
    """The passphrase, stretched."""
    retired: Sequence[str] = ()
    """Digests of the encryptions that it replaced. A key service that is kept still opens those."""
    store_keys: Sequence[str] = ()
    """The ids of the store's keys that it replaced."""

    def is_of(self, backend: Backend) -> bool:
        if self.provider or backend.secrets_provider:
            # The settings in the query differ between machines, as an AWS profile does.
            return (self.provider or "").partition("?")[0] == (backend.secrets_provider or "").partition("?")[0]
        return hmac.compare_digest(self.check or "", check_of(backend.passphrase(), self.id))


@dataclass(frozen=True)
class Work:
    """A rotation or a move that has begun. A field may be added, with a default, but never removed."""

    kind: Literal["rotate", "leave", "arrive"]
    by: str
    machine: str
    """Tells apart the homes from which commands run."""
    alive_at: float
    other: str | None = None
    """The other backend of a move."""
    other_store: str | None = None


@dataclass(frozen=True)
class Status:
    key: BackendKey | None = None
    next_key: BackendKey | None = None
    """That of a rotation which has begun."""
    work: Work | None = None
    moved_to: str | None = None
    moved_store: str | None = None

    def require_unmoved(self, backend: Backend) -> None:
        if self.moved_to and not backend.is_held:
            message = f"the stacks of {backend} have moved to {self.moved_to}"
            raise SkyiacError(MOVED, message, f"pull the latest .skyiac.yaml, or {self.new_settings(backend)}")

    def new_settings(self, old: Backend) -> str:
        """Returns what to change in the config of a backend that has moved."""
        store = f" and `state.store` to {self.moved_store}" if self.moved_store else ""
        removed = ", and remove `state.store`" if old.store_url and not store else ""
        return f"set `state.backend` to {self.moved_to}{store}{removed}"

    def require_open(self, backend: Backend) -> None:
        self.require_unmoved(backend)
        # If the new passphrase of an interrupted rotation is lost, what bills can still be deleted.
        if (work := self.work) and not (backend.is_held or (backend.is_keyless and work.kind == "rotate")):
            raise busy(backend, work)

    def require_key(self, backend: Backend, encryption: Encryption) -> None:
        """Refuses to encrypt with what a rotation has replaced."""
        if (key := self.key) is None or backend.is_held or backend.is_keyless:
            return
        # The generated passphrase is made anew once it is lost, and nobody else has an old copy.
        if not (backend.is_private and not key.provider and not backend.secrets_provider) and not key.is_of(backend):
            if key.provider:
                fix = f"set `state.secrets_provider` to {key.provider}"
            else:
                fix = "remove `state.secrets_provider`, and " * bool(backend.secrets_provider)
                fix += f"set {PASSPHRASE_VARIABLE} to the new passphrase"
            raise SkyiacError("wrong-passphrase", f"`skyiac state rotate` has given {backend} another key", fix)
        if digest_of(encryption) in key.retired:
            raise SkyiacError("state-changed", f"{backend} was rotated after the preview", "run the command again")


def busy(backend: Backend, work: Work) -> SkyiacError:
    store = f" --store {shlex.quote(work.other_store)}" if work.other_store else ""
    what, command = {
        "rotate": ("rotating the keys of", "`skyiac state rotate` again"),
        "leave": ("moving", f"`skyiac state move {shlex.quote(work.other or '')}{store}` again"),
        "arrive": (f"moving {work.other} to", "its `skyiac state move` again, with the config of the old backend"),
    }[work.kind]
    return SkyiacError(BUSY, f"{work.by} is {what} {backend}", f"wait for that; if it was interrupted, run {command}")


def check_of(passphrase: str, key_id: str) -> str:
    return stretch(passphrase, f"check {key_id}").hex()  # The store's key is wrapped under the id alone.


def digest_of(encryption: Encryption) -> str:
    return hashlib.sha256(json.dumps(dict(encryption), sort_keys=True).encode()).hexdigest()[:16]


def read(backend: Backend) -> Status:
    return _parse(documents.read(objects_of(backend), KEY), backend)


def read_if_possible(backend: Backend) -> Status:
    """A store that is out of reach must not keep a cluster from being deleted."""
    try:
        return read(backend)
    except StoreError:
        return Status()


def update(backend: Backend, change: Callable[[Status], Status]) -> Status:
    """As `documents.update`."""

    def changed(stored: documents.Document) -> documents.Document:
        written: documents.Document = json.loads(json.dumps(asdict(change(_parse(stored, backend)))))
        return {"format": _FORMAT, **written}

    return _parse(documents.update(objects_of(backend), KEY, changed), backend)


def _parse(stored: documents.Document, backend: Backend) -> Status:
    refuse_if_newer(stored.get("format"), _FORMAT, f"the status of {backend}")

    def known(kind: type, name: str) -> documents.Document:
        return {field: value for field, value in stored[name].items() if field in kind.__annotations__}

    try:
        key, next_key = (BackendKey(**known(BackendKey, at)) if stored.get(at) else None for at in ("key", "next_key"))
        work = Work(**known(Work, "work")) if stored.get("work") else None
    except (TypeError, AttributeError):
        message = f"{objects_of(backend)}/{KEY} is damaged"
        raise SkyiacError("damaged-object", message, "delete it, unless a rotation or a move is unfinished") from None
    return Status(key, next_key, work, stored.get("moved_to"), stored.get("moved_store"))
