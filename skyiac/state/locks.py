"""A lock on a stack from its preview to the end of its apply, which the engine's own lock does not span.

It is a `flock`, so it cannot go stale. Machines that share no filesystem rely on the engine's lock and plan.
"""

import fcntl
import getpass
import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path

from skyiac.engine.failures import LockedError
from skyiac.engine.locks import LockInfo
from skyiac.errors import SkyiacError
from skyiac.home import is_flocked, private_directory, skyiac_home, try_flock
from skyiac.periodic import every
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import Event, OperationContext
from skyiac.state.history.recording import Subject, recorded
from skyiac.state.programs.view import refuse_if_in_program
from skyiac.state.recovery import read_recovered
from skyiac.state.state import StackState
from skyiac.state.state_files import require_free_space
from skyiac.state.store import Store

_ENGINE_TIMEOUT_SECONDS = 600
_POLL_SECONDS = 0.05
_FOLLOWER_SILENT_SECONDS = 120
_CONTROLLER_KEY = "is_controller"
_INTERRUPT_CONTROLLER = "`skyiac controller stop` interrupts it"


class Locks(dict[StackId, int]):
    """The locks that a command holds, by stack. A preview holds none."""

    def __init__(self, store: Store, held: ExitStack | None) -> None:
        self._store = store
        self._held = held

    @property
    def are_held(self) -> bool:
        return self._held is not None

    def read(self, stack: StackId, *, recover: bool = True) -> StackState:
        """Locks a stack and returns its state. `recover` repairs pending operations, which needs the passphrase."""
        if self._held is None:
            return self._read_own(stack)
        if stack not in self:
            self._store.require_changeable()
            self[stack] = self._held.enter_context(lock_stack(self._store.backend, stack, self._store.context))
        state = self._read_own(stack)
        return read_recovered(self._store, state, self[stack]) if recover else state

    def _read_own(self, stack: StackId) -> StackState:
        if not (state := self._store.read(stack)).exists or state.program:
            refuse_if_in_program(self._store, stack)
        return state


@contextmanager
def lock_stack(backend: Backend, stack: StackId, context: OperationContext) -> Iterator[int]:
    """Locks a stack, and yields the lock's file descriptor."""
    path = _path(backend, stack)
    private_directory(skyiac_home())
    path.parent.mkdir(parents=True, exist_ok=True)
    require_free_space(path.parent)
    descriptor = _acquire(path, stack, context)
    try:
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        info = LockInfo(getpass.getuser(), socket.gethostname(), os.getpid(), now)
        os.ftruncate(descriptor, 0)
        os.write(
            descriptor, json.dumps(asdict(info) | ({_CONTROLLER_KEY: True} if context.is_controller else {})).encode()
        )
        yield descriptor
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def is_locked(backend: Backend, stack: StackId) -> bool:
    with suppress(FileNotFoundError):
        path = _path(backend, stack)
        # An empty file is just being locked, and testing it could make that fail.
        return path.stat().st_size > 0 and is_flocked(path)
    return False


@contextmanager
def following(backend: Backend, stack: StackId) -> Iterator[None]:
    """Marks a cluster as reconciled by the command that follows its job, until that ends or is suspended."""
    path = _followed_path(backend, stack)
    private_directory(path.parent)
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        os.utime(file.fileno())
        with every(_FOLLOWER_SILENT_SECONDS / 4, lambda: os.utime(path), ignoring=OSError):
            yield


def is_followed(backend: Backend, stack: StackId) -> bool:
    with suppress(FileNotFoundError), _followed_path(backend, stack).open("rb") as file:
        is_fresh = time.time() - os.fstat(file.fileno()).st_mtime < _FOLLOWER_SILENT_SECONDS
        return is_fresh and not try_flock(file.fileno())
    return False


def _followed_path(backend: Backend, stack: StackId) -> Path:
    return backend.cache / "followed" / stack.name


def held_for(backend: Backend, stack: StackId) -> float | None:
    """Returns the seconds since the lock was taken, or None if it is free."""
    with suppress(FileNotFoundError):
        if is_locked(backend, stack):
            return time.time() - _path(backend, stack).stat().st_mtime
    return None


def _path(backend: Backend, stack: StackId) -> Path:
    return backend.metadata_dir / "locks" / f"{stack.kind.value}-{stack.name}"


def _acquire(path: Path, stack: StackId, context: OperationContext) -> int:
    deadline = time.monotonic() + _ENGINE_TIMEOUT_SECONDS
    announced = False
    while (descriptor := _try_lock(path)) is None:
        info, is_controllers = _read_info(path)
        is_live = info is not None and not info.is_dead_on_this_host
        if info and is_live and (context.is_controller or not is_controllers):
            raise LockedError(stack.name, [info], hint="wait for that command to end")
        if time.monotonic() > deadline and is_live:
            raise SkyiacError("locked", f"the controller is still at work on {stack}", _INTERRUPT_CONTROLLER)
        if time.monotonic() > deadline:
            raise SkyiacError("locked", f"the engine of an interrupted run is still at work on {stack}")
        # If skyiac was killed, its engine, which inherited the lock, is finishing the step that it had begun.
        if info and not announced:
            whom = f"the controller ({_INTERRUPT_CONTROLLER})" if is_live else "an interrupted run to finish its step"
            context.on_event(Event("warning", stack.name, message=f"waiting for {whom}"))
            announced = True
        context.interrupt.check()
        time.sleep(_POLL_SECONDS)
    return descriptor


def _try_lock(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Unlocking removes the file, and a lock on a removed file excludes nobody.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None


def _read_info(path: Path) -> tuple[LockInfo | None, bool]:
    """Returns who holds the lock, and whether that is a controller."""
    try:
        stored = json.loads(path.read_bytes())
        is_controllers = stored.pop(_CONTROLLER_KEY, False)
        return LockInfo(**stored), is_controllers
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return None, False  # It is just being taken or released, or a newer skyiac holds it.


def unlock(store: Store, name: str) -> list[StackId]:
    """Releases the engine's lock on the cluster or volume `name`, whoever took it. Returns the stacks of that name."""
    stacks = [StackId(kind, name) for kind in Kind if store.read(StackId(kind, name)).exists]
    keyless = store.without_key()
    for stack in stacks:
        with lock_stack(store.backend, stack, store.context) as lock, recorded(store, "unlock", [Subject(stack)]):
            keyless.stack(stack, lock).cancel()
    return stacks
