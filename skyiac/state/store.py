"""Reads stacks from a backend: directly where that is a directory, and otherwise through the engine.

What the engine read is mirrored on this machine, still encrypted, for the commands that must be quick.
"""

import json
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from skyiac.engine.checkpoints import Checkpoint
from skyiac.engine.deployment import Deployment, UnknownFormatError
from skyiac.engine.secrets import Encryption
from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.state import StackState
from skyiac.state.state_files import DamagedStateError, parse_checkpoint, read_checkpoint
from skyiac.targets import all_specs

if TYPE_CHECKING:
    from skyiac.engine.stack import Stack
    from skyiac.engine.workspace import Workspace
    from skyiac.state.backend_status import Status

LISTING_TTL_SECONDS = 60

OnDamage = Callable[[DamagedStateError], object]


def raise_damage(damage: DamagedStateError) -> NoReturn:
    """Fails the listing. One that lacked a stack could call a volume unused, or a node an orphan."""
    raise damage


class Store:
    def __init__(self, backend: Backend, context: OperationContext) -> None:
        self.backend = backend
        self.context = context

    def workspace(self, project: str) -> "Workspace":
        from skyiac.engine.workspace import Workspace  # Slow to import, and a quick command starts no engine.

        backend, context = self.backend, self.context

        def before_change(encryption: Encryption) -> None:
            self.require_changeable(encryption if project in (kind.project for kind in Kind) else None)

        return Workspace(
            project,
            backend.url,
            backend.passphrase(),
            backend.secrets_provider,
            context.directory,
            context.interrupt,
            plugin_variables={name: value for spec in all_specs() for name, value in spec.engine_variables.items()},
            before_change=before_change,
        )

    def require_changeable(self, encryption: Encryption | None = None) -> None:
        """Refuses while the backend is rotated or moved. A change that encrypts also needs the current key."""
        status = self._status()
        status.require_open(self.backend)
        if encryption is not None:
            status.require_key(self.backend, encryption)

    def stack(self, stack: StackId, lock: int | None = None, *, project: str | None = None) -> "Stack":
        """Returns the engine's stack, for operations that encrypt nothing. `project` is for skyiac's own notes."""
        from skyiac.engine.locks import StartedEngines
        from skyiac.engine.stack import Stack

        directory = self.backend.cache / "engines" / f"{stack.kind.value}-{stack.name}"
        started = StartedEngines(directory, is_backend_shared=not self.backend.is_private)
        attribute = partial(self.context.begin_update, stack)
        return Stack(self.workspace(project or stack.kind.project), stack.name, started, lock, attribute=attribute)

    def stack_of(self, state: StackState, lock: int | None = None, secrets: Collection[str] = ()) -> "Stack":
        """Returns the engine's stack, which keeps the salt or key that `state` has."""
        if state.program:
            raise state.program.refusal(state.id)
        return replace(self.stack(state.id, lock), encryption=state.encryption, secrets=secrets)

    def without_key(self) -> "Store":
        """Returns a store for operations that decrypt nothing, and so must work when the passphrase is lost."""
        return Store(self.backend.without_key(), self.context)

    def read(self, stack: StackId) -> StackState:
        if not self.backend.directory:
            self._mirror(stack)
        if not (state := self.last_seen(stack)).exists:
            self._status().require_unmoved(self.backend)
        return state

    def read_all(self, kind: Kind, on_damage: OnDamage = raise_damage) -> list[StackState]:
        if not self.backend.directory:
            self._mirror_all(kind, on_damage)
        if not (states := self.all_last_seen(kind, on_damage)):
            self._status().require_unmoved(self.backend)
        return states

    def read_recent(self, kind: Kind, on_damage: OnDamage = raise_damage) -> list[StackState]:
        """Returns what `read_all` does, or a mirror that is less than a minute old."""
        listing = self._listing(kind)
        is_recent = listing.exists() and 0 <= time.time() - listing.stat().st_mtime < LISTING_TTL_SECONDS
        return (is_recent and self.all_last_seen(kind, on_damage)) or self.read_all(kind, on_damage)

    def last_seen(self, stack: StackId) -> StackState:
        try:
            if self.backend.directory:
                return StackState(stack, read_checkpoint(self.backend.checkpoints(stack.kind), stack))
            mirrored = parse_checkpoint(self._file(stack).read_bytes(), stack)
        except FileNotFoundError:
            return StackState(stack)
        return StackState(stack, mirrored.deployment if mirrored else self._mirror(stack))

    def all_last_seen(self, kind: Kind, on_damage: OnDamage = raise_damage) -> list[StackState]:
        states = []
        for name in self.names_last_seen(kind):
            try:
                states.append(self.last_seen(StackId(kind, name)))
            except DamagedStateError as damage:
                on_damage(damage)
        return [state for state in states if state.exists]

    def names_last_seen(self, kind: Kind) -> list[str]:
        return self.backend.checkpoints(kind).names()

    def reveal(self, stack: StackId) -> StackState:
        """Returns the state with its secrets in clear, which needs the engine and the passphrase."""
        if (deployment := self.stack(stack).export(show_secrets=True)) is None:
            raise SkyiacError("no-stack", f"there is no stack {stack.name}")
        return StackState(stack, deployment)

    def drop(self, stack: StackId) -> None:
        """Deletes what this machine caches of a stack that no longer exists."""
        self.connection_file(stack).unlink(missing_ok=True)
        self.unchanged_digest_file(stack).unlink(missing_ok=True)
        # A later stack of that name must never be rolled back to this one.
        files = self.backend.checkpoints(stack.kind)
        (files.previous(stack.name) if self.backend.directory else files.file(stack.name)).unlink(missing_ok=True)

    def unchanged_digest_file(self, stack: StackId) -> Path:
        return self.backend.cache / "settled" / f"{stack.kind.value}-{stack.name}"

    def connection_file(self, stack: StackId) -> Path:
        return self.backend.cache / "connections" / f"{stack.kind.value}-{stack.name}.json"

    def _status(self) -> "Status":
        """A backend that has moved holds no stack, so a read that finds one need not ask."""
        from skyiac.state import backend_status

        return backend_status.read_if_possible(self.backend)

    def _mirror(self, stack: StackId) -> Deployment | None:
        try:
            deployment = self.without_key().stack(stack).export()
        except UnknownFormatError as error:
            self._file(stack).unlink(missing_ok=True)  # It is out of date.
            raise DamagedStateError(stack, error) from None
        if deployment is None:
            self.drop(stack)
        else:
            write_private(self._file(stack), Checkpoint(stack.name, deployment).to_bytes())
        return deployment

    def _mirror_all(self, kind: Kind, on_damage: OnDamage) -> None:
        def mirror(name: str) -> None:
            try:
                self._mirror(StackId(kind, name))
            except DamagedStateError as damage:
                on_damage(damage)

        listed = self.without_key().workspace(kind.project).list_stacks()
        listing, mirrored = self._listing(kind), self.names_last_seen(kind)
        before = {}
        with suppress(FileNotFoundError, ValueError):
            before = json.loads(listing.read_bytes())
        changed = [name for name in listed if name not in mirrored or listed[name] != before.get(name)]
        self.context.in_parallel(mirror, changed)
        for name in set(mirrored) - set(listed):
            self.drop(StackId(kind, name))
        write_private(listing, json.dumps(listed).encode())

    def _file(self, stack: StackId) -> Path:
        return self.backend.checkpoints(stack.kind).file(stack.name)

    def _listing(self, kind: Kind) -> Path:
        return self.backend.cache / f"{kind.value}-listing.json"
