"""Which saved plans were applied. The state cannot tell: once its stacks are deleted, a plan looks unused again.

A receipt is a file beside a directory backend. Any other backend can hold only stacks, so there it is an empty stack.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.state.backend import Kind, StackId
from skyiac.state.store import Store
from skyiac.state.workspace import Workspace

PROJECT = "skyiac-receipts"


def has_receipt(store: Store, plan_id: str) -> bool:
    return _file(store, plan_id).exists() or (not store.backend.directory and _has_stack(store, plan_id))


def write_receipt(store: Store, plan_id: str) -> None:
    if not store.backend.directory:
        with _workspace(store, plan_id) as workspace:
            workspace.create_stack()
    write_private(_file(store, plan_id), b"")


def _has_stack(store: Store, plan_id: str) -> bool:
    try:
        with _workspace(store, plan_id) as workspace:
            workspace.run("stack", "export", "--stack", plan_id)
    except SkyiacError as error:
        if error.code != "no-stack":
            raise
        return False
    return True


@contextmanager
def _workspace(store: Store, plan_id: str) -> Iterator[Workspace]:
    with store.workspace(StackId(Kind.CLUSTER, plan_id)) as workspace:
        workspace.use_project(PROJECT)
        yield workspace


def _file(store: Store, plan_id: str) -> Path:
    return store.backend.metadata_dir / "applied" / plan_id
