"""Notes that a stack is being deleted, or was. Its state cannot tell an unfinished `down` from an unfinished launch."""

from pathlib import Path

from skyiac.state.backend import Backend, StackId
from skyiac.state.state import StackState


def note_deleting(backend: Backend, state: StackState) -> None:
    path = _path(backend, state.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(state.record.run if state.record else "")


def note_deleted(backend: Backend, stack: StackId) -> None:
    _path(backend, stack).write_text("")  # A failover makes the stack again, with the same run.


def is_being_deleted(backend: Backend, state: StackState) -> bool:
    """Whether a `down` was begun since the stack's last change."""
    path = _path(backend, state.id)
    return state.record is not None and path.exists() and path.read_text() == state.record.run


def was_ever_deleted(backend: Backend, stack: StackId) -> bool:
    return _path(backend, stack).exists()


def _path(backend: Backend, stack: StackId) -> Path:
    return backend.metadata_dir / "deleted" / f"{stack.kind.value}-{stack.name}"
