"""Which saved plans were applied. The state cannot tell: once its stacks are deleted, a plan looks unused again.

A receipt is a file beside a directory backend. Any other backend can hold only stacks, so there it is an empty stack.
"""

from pathlib import Path

from skyiac.engine.stack import Stack
from skyiac.home import write_private
from skyiac.state.backend import Kind, StackId
from skyiac.state.store import Store

PROJECT = "skyiac-receipts"


def has_receipt(store: Store, plan_id: str) -> bool:
    if _file(store, plan_id).exists():
        return True
    return not store.backend.directory and _stack(store, plan_id).export() is not None


def write_receipt(store: Store, plan_id: str) -> None:
    if not store.backend.directory:
        _stack(store, plan_id).create()
    write_private(_file(store, plan_id), b"")


def _stack(store: Store, plan_id: str) -> Stack:
    return store.stack(StackId(Kind.CLUSTER, plan_id), project=PROJECT)


def _file(store: Store, plan_id: str) -> Path:
    return store.backend.metadata_dir / "applied" / plan_id
