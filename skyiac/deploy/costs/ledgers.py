"""Shares the notes of ended stacks through a backend that is no directory, and so can hold nothing but stacks.

Each machine writes its notes to a stack of its own, and reads everybody else's. So no two ever write the same one.
"""

import fcntl
import json
import secrets
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skyiac.engine.deployment import Deployment
from skyiac.home import private_directory, write_private
from skyiac.state.backend import Kind, StackId
from skyiac.state.state import Json
from skyiac.state.store import Store

if TYPE_CHECKING:
    from skyiac.engine.stack import Stack

PROJECT = "skyiac-spend"

Notes = dict[str, str]
"""The text of each note, by file name."""


def publish(store: Store, folder: Path) -> None:
    """Write the notes in `folder` to this machine's ledger, unless it has them."""
    with _locked(store):
        notes = {path.name: path.read_text(errors="replace") for path in sorted(folder.glob("*.json"))}
        name = _own_name(store)
        if not notes or _copies(store).get(name, {}).get("notes") == notes:
            return
        stack = _stack(store, name)
        if name not in _listing(store):
            stack.create()
        stack.import_(Deployment.of_outputs(PROJECT, name, {"notes": notes}))
        _keep_copy(store, name, None, notes)


def fetch(store: Store) -> None:
    """Copy the other machines' ledgers that have changed."""

    def fetch_one(name: str) -> None:
        deployment = _stack(store, name).export() or Deployment()
        _keep_copy(store, name, listed[name], deployment.outputs.get("notes", {}))

    own, listed = _own_name(store), _listing(store)
    known = {name: copy["listed"] for name, copy in _copies(store).items()}
    store.context.in_parallel(fetch_one, [name for name in listed if name != own and listed[name] != known.get(name)])


def fetched(store: Store) -> Notes:
    return {file: text for copy in _copies(store).values() for file, text in copy["notes"].items()}


def _listing(store: Store) -> dict[str, object]:
    return {name: entry for name, entry in store.workspace(PROJECT).list_stacks().items() if StackId.can_have(name)}


def _stack(store: Store, name: str) -> "Stack":
    return store.stack(StackId(Kind.CLUSTER, name), project=PROJECT)


def _locked(store: Store) -> AbstractContextManager[Any]:
    lock = (_folder(store) / "lock").open("w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def _own_name(store: Store) -> str:
    """Returns this machine's ledger name. It is kept beside the notes, so losing them starts a new ledger."""
    if not (path := _folder(store) / "name").exists():
        write_private(path, secrets.token_hex(6).encode(), overwrite=False)
    return path.read_text()


def _copies(store: Store) -> dict[str, Json]:
    """Returns the local copies of ledgers. A damaged one is skipped, and so is fetched or written again."""
    copies = {}
    for path in sorted(_folder(store).glob("*.json")):
        with suppress(ValueError):
            copies[path.stem] = json.loads(path.read_bytes())
    return copies


def _keep_copy(store: Store, name: str, listed: object, notes: Notes) -> None:
    write_private(_folder(store) / f"{name}.json", json.dumps({"listed": listed, "notes": notes}).encode())


def _folder(store: Store) -> Path:
    return private_directory(store.backend.metadata_dir / "spend" / "ledgers")
