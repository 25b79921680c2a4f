"""Reads stacks from a backend: directly where that is a directory, and otherwise through the engine.

What the engine read is mirrored on this machine, still encrypted, for the commands that must be quick.
"""

import json
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from skyiac.deploy.backend import Backend, Kind, StackId
from skyiac.deploy.caller import Caller
from skyiac.deploy.state import StackState, revealed
from skyiac.errors import SkyiacError
from skyiac.home import write_private

if TYPE_CHECKING:
    from skyiac.deploy.workspace import Workspace

LISTING_IS_GOOD_FOR_SECONDS = 60


class Store:
    def __init__(self, backend: Backend, caller: Caller) -> None:
        self.backend = backend
        self.caller = caller

    def workspace(self, stack: StackId, lock: int | None = None) -> AbstractContextManager["Workspace"]:
        from skyiac.deploy.workspace import open_workspace  # Slow to import, and a quick command starts no engine.

        return open_workspace(self.backend, stack, self.caller, lock)

    def read(self, stack: StackId) -> StackState:
        if not self.backend.directory:
            self._mirror(stack)
        return self.last_seen(stack)

    def read_all(self, kind: Kind) -> list[StackState]:
        if not self.backend.directory:
            self._mirror_all(kind)
        return self.all_last_seen(kind)

    def read_recent(self, kind: Kind) -> list[StackState]:
        """As `read_all`, but a listing of the last minute will do."""
        listing = self._listing(kind)
        is_recent = listing.exists() and 0 <= time.time() - listing.stat().st_mtime < LISTING_IS_GOOD_FOR_SECONDS
        return (is_recent and self.all_last_seen(kind)) or self.read_all(kind)

    def last_seen(self, stack: StackId) -> StackState:
        path = self._file(stack)
        try:
            checkpoint = json.loads(path.read_bytes())["checkpoint"]
            # `stack import` writes the key with a capital, which is all the same to the engine.
            return StackState(stack, checkpoint.get("latest") or checkpoint.get("Latest") or {})
        except FileNotFoundError:
            return StackState(stack)
        except (ValueError, KeyError):
            hint = f"the version before it is {path}.bak: copy that over it, then run `skyiac up` again"
            raise SkyiacError("damaged-state", f"the state of {stack} is damaged: {path}", hint) from None

    def all_last_seen(self, kind: Kind) -> list[StackState]:
        states = (self.last_seen(StackId(kind, name)) for name in self.names_last_seen(kind))
        return [state for state in states if state.exists]

    def names_last_seen(self, kind: Kind) -> list[str]:
        return sorted(path.stem for path in self._folder(kind).glob("[A-Za-z0-9]*.json"))

    def reveal(self, stack: StackId) -> StackState:
        """The state with its secrets in clear. This takes the engine, and the passphrase."""
        with self.workspace(stack) as workspace:
            exported = workspace.query("stack", "export", "--stack", stack.name, "--show-secrets")
        return StackState(stack, revealed(exported["deployment"]))

    def drop(self, stack: StackId) -> None:
        """Forget what this machine remembers of a stack that no longer exists."""
        self.connection_file(stack).unlink(missing_ok=True)
        if not self.backend.directory:
            self._file(stack).unlink(missing_ok=True)

    def connection_file(self, stack: StackId) -> Path:
        return self.backend.cache / "connections" / f"{stack.kind.value}-{stack.name}.json"

    def _mirror(self, stack: StackId) -> None:
        try:
            with self.workspace(stack) as workspace:
                exported = workspace.query("stack", "export", "--stack", stack.name)
        except SkyiacError as error:
            if error.code != "no-stack":
                raise
            self.drop(stack)
        else:
            write_private(self._file(stack), json.dumps({"checkpoint": {"latest": exported["deployment"]}}).encode())

    def _mirror_all(self, kind: Kind) -> None:
        with self.workspace(StackId(kind, "listing")) as workspace:
            listed = {entry["name"].split("/")[-1]: entry for entry in workspace.query("stack", "ls", "--json")}
        listing, mirrored = self._listing(kind), self.names_last_seen(kind)
        before = json.loads(listing.read_bytes()) if listing.exists() else {}
        changed = [name for name in listed if name not in mirrored or listed[name] != before.get(name)]
        self.caller.in_parallel(self._mirror, [StackId(kind, name) for name in changed])
        for name in set(mirrored) - set(listed):
            self.drop(StackId(kind, name))
        write_private(listing, json.dumps(listed).encode())

    def _folder(self, kind: Kind) -> Path:
        directory = self.backend.directory
        return (directory / ".pulumi" if directory else self.backend.cache) / "stacks" / kind.project

    def _file(self, stack: StackId) -> Path:
        return self._folder(stack.kind) / f"{stack.name}.json"

    def _listing(self, kind: Kind) -> Path:
        return self.backend.cache / f"{kind.value}-listing.json"
