"""Reads stacks from a backend: directly where that is a directory, and otherwise through the engine.

What the engine read is mirrored on this machine, still encrypted, for the commands that must be quick.
"""

import json
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.state import StackState, revealed
from skyiac.state.state_files import (
    Checkpoint,
    DamagedStateError,
    parse_checkpoint,
    previous_version,
    read_checkpoint,
)

if TYPE_CHECKING:
    from skyiac.state.workspace import Workspace

LISTING_IS_GOOD_FOR_SECONDS = 60

OnDamage = Callable[[DamagedStateError], object]


def _refuse(damage: DamagedStateError) -> NoReturn:
    """A listing that lacks a stack could call a volume unused, or a node an orphan."""
    raise damage


class Store:
    def __init__(self, backend: Backend, context: OperationContext) -> None:
        self.backend = backend
        self.context = context

    def workspace(self, stack: StackId, lock: int | None = None) -> AbstractContextManager["Workspace"]:
        from skyiac.state.workspace import (
            open_workspace,  # Slow to import, and a quick command starts no engine.
        )

        return open_workspace(self.backend, stack, self.context, lock)

    def without_key(self) -> "Store":
        """For what decrypts nothing, and so must work when the passphrase is lost."""
        return Store(self.backend.without_key(), self.context)

    def read(self, stack: StackId) -> StackState:
        if not self.backend.directory:
            self._mirror(stack)
        return self.last_seen(stack)

    def read_all(self, kind: Kind, on_damage: OnDamage = _refuse) -> list[StackState]:
        if not self.backend.directory:
            self._mirror_all(kind)
        return self.all_last_seen(kind, on_damage)

    def read_recent(self, kind: Kind, on_damage: OnDamage = _refuse) -> list[StackState]:
        """As `read_all`, but a listing of the last minute will do."""
        listing = self._listing(kind)
        is_recent = listing.exists() and 0 <= time.time() - listing.stat().st_mtime < LISTING_IS_GOOD_FOR_SECONDS
        return (is_recent and self.all_last_seen(kind, on_damage)) or self.read_all(kind, on_damage)

    def last_seen(self, stack: StackId) -> StackState:
        try:
            found = read_checkpoint(self._file(stack), stack) if self.backend.directory else self._read_mirror(stack)
        except FileNotFoundError:
            return StackState(stack)
        # `stack import` writes the key with a capital, which is all the same to the engine.
        return StackState(stack, found.get("latest") or found.get("Latest") or {})

    def all_last_seen(self, kind: Kind, on_damage: OnDamage = _refuse) -> list[StackState]:
        states = []
        for name in self.names_last_seen(kind):
            try:
                states.append(self.last_seen(StackId(kind, name)))
            except DamagedStateError as damage:
                on_damage(damage)
        return [state for state in states if state.exists]

    def names_last_seen(self, kind: Kind) -> list[str]:
        return sorted(path.stem for path in self.backend.stack_folder(kind).glob("[A-Za-z0-9]*.json"))

    def reveal(self, stack: StackId) -> StackState:
        """The state with its secrets in clear. This takes the engine, and the passphrase."""
        with self.workspace(stack) as workspace:
            exported = workspace.query("stack", "export", "--stack", stack.name, "--show-secrets")
        return StackState(stack, revealed(exported["deployment"]))

    def drop(self, stack: StackId) -> None:
        """Forget what this machine remembers of a stack that no longer exists."""
        self.connection_file(stack).unlink(missing_ok=True)
        self.settled_file(stack).unlink(missing_ok=True)
        # A later stack of that name must never be set back to this one.
        (previous_version(self._file(stack)) if self.backend.directory else self._file(stack)).unlink(missing_ok=True)

    def settled_file(self, stack: StackId) -> Path:
        return self.backend.cache / "settled" / f"{stack.kind.value}-{stack.name}"

    def connection_file(self, stack: StackId) -> Path:
        return self.backend.cache / "connections" / f"{stack.kind.value}-{stack.name}.json"

    def _read_mirror(self, stack: StackId) -> Checkpoint:
        if (found := parse_checkpoint(self._file(stack).read_bytes())) is None:
            self._mirror(stack)
        return found or json.loads(self._file(stack).read_bytes())["checkpoint"]

    def _mirror(self, stack: StackId) -> None:
        try:
            with self.without_key().workspace(stack) as workspace:
                exported = workspace.query("stack", "export", "--stack", stack.name)
        except SkyiacError as error:
            if error.code != "no-stack":
                raise
            self.drop(stack)
        else:
            write_private(self._file(stack), json.dumps({"checkpoint": {"latest": exported["deployment"]}}).encode())

    def _mirror_all(self, kind: Kind) -> None:
        with self.without_key().workspace(StackId(kind, "listing")) as workspace:
            listed = {entry["name"].split("/")[-1]: entry for entry in workspace.query("stack", "ls", "--json")}
        listing, mirrored = self._listing(kind), self.names_last_seen(kind)
        before = {}
        with suppress(FileNotFoundError, ValueError):
            before = json.loads(listing.read_bytes())
        changed = [name for name in listed if name not in mirrored or listed[name] != before.get(name)]
        self.context.in_parallel(self._mirror, [StackId(kind, name) for name in changed])
        for name in set(mirrored) - set(listed):
            self.drop(StackId(kind, name))
        write_private(listing, json.dumps(listed).encode())

    def _file(self, stack: StackId) -> Path:
        return self.backend.stack_folder(stack.kind) / f"{stack.name}.json"

    def _listing(self, kind: Kind) -> Path:
        return self.backend.cache / f"{kind.value}-listing.json"
