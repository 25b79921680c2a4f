"""Closes a backend to all other changes, for a rotation or a move. It stays closed if the command is killed."""

import getpass
import hashlib
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Literal

from skyiac.deploy.costs import ledgers
from skyiac.deploy.saved_plans import receipts
from skyiac.engine.checkpoints import STACKS_FOLDER, locks_folder, parse_to_read, stack_at
from skyiac.engine.secrets import Encryption
from skyiac.errors import SkyiacError
from skyiac.home import private_directory, skyiac_home, try_flock
from skyiac.periodic import every
from skyiac.state import backend_status
from skyiac.state.backend import Backend, Kind
from skyiac.state.backend_status import BUSY, Status, Work
from skyiac.state.locks import Locks
from skyiac.state.mirror import unzipped
from skyiac.state.object_location import files_of
from skyiac.state.state import StackState
from skyiac.state.store import Store

PROJECTS = (*(kind.project for kind in Kind), ledgers.PROJECT, receipts.PROJECT)
"""skyiac's own. Any other in a backend is a user's."""
PauseControllers = Callable[[Backend], None]
"""Returns once no controller is at work on a backend that is closed."""

_SILENT_SECONDS = 60
"""After which a command on another machine counts as killed."""


def holder_of(store: Store) -> Store:
    """Returns a store that may change a backend which is closed, or has moved."""
    return Store(replace(store.backend, is_held=True), store.context)


@contextmanager
def closed(backend: Backend, kind: Literal["rotate", "leave"], destination: Backend | None = None) -> Iterator[None]:
    """A failure opens the backend again, unless a rotation has begun to encrypt it with another key."""
    mine = new_work(kind, destination.url if destination else None)
    mine = replace(mine, other_store=destination.store_url) if destination else mine

    def take(status: Status) -> Status:
        if work := status.work:
            is_live = work.machine != mine.machine and abs(time.time() - work.alive_at) < _SILENT_SECONDS
            if is_live or work.kind == "arrive" or (status.next_key and kind != "rotate"):
                raise backend_status.busy(backend, work)
        return replace(status, work=mine)

    def if_mine(change: Callable[[Status, Work], Work | None]) -> None:
        def changed(status: Status) -> Status:
            work = status.work
            return replace(status, work=change(status, work)) if work and work.machine == mine.machine else status

        backend_status.update(backend, changed)

    def renew() -> None:
        if_mine(lambda _, work: replace(work, alive_at=time.time()))

    with only_one_here(backend):
        backend_status.update(backend, take)
        try:
            with every(_SILENT_SECONDS / 4, renew, ignoring=SkyiacError, join=True):
                yield
        finally:
            if_mine(lambda status, work: replace(work, alive_at=0) if status.next_key else None)


def reopen(backend: Backend) -> None:
    """Opens a backend that a killed rotation has left closed, if that had replaced its key by then."""
    if (work := backend_status.read(backend).work) and work.kind == "rotate":
        with closed(backend, "rotate"):
            pass


def new_work(kind: Literal["rotate", "leave", "arrive"], other: str | None) -> Work:
    host = socket.gethostname()
    machine = hashlib.sha256(os.fsencode(f"{host} {skyiac_home()}")).hexdigest()[:16]
    return Work(kind, f"{getpass.getuser()}@{host}", machine, time.time(), other)


@contextmanager
def only_one_here(backend: Backend) -> Iterator[None]:
    with (private_directory(backend.cache) / "maintenance.lock").open("w") as file:
        if not try_flock(file.fileno()):
            raise SkyiacError(BUSY, f"another command here is rotating or moving {backend}", "wait for it to end")
        yield


@contextmanager
def all_locked(store: Store) -> Iterator[tuple[list[StackState], Locks]]:
    """Locks and yields every stack of a closed backend, once no engine on another machine is at work on it."""
    with ExitStack() as held:
        locks, keyless, files = Locks(store, held), store.without_key(), files_of(store.backend)

        def read(seen: StackState) -> StackState:
            state = locks.read(seen.id, recover=False)
            if state.exists and (files is None or files.walk(locks_folder(state.id.kind.project, state.id.name))):
                keyless.stack(state.id, locks[state.id]).require_unlocked()
                return store.read(state.id)
            return state

        states = store.context.in_parallel(read, all_stacks(store))
        yield [state for state in states if state.exists], locks


def all_stacks(store: Store) -> list[StackState]:
    return [state for kind in Kind for state in store.read_all(kind)]


def users_stacks(backend: Backend) -> list[str]:
    """Returns the stacks of users' own Pulumi programs in a directory or bucket, as `PROJECT/STACK`."""
    keys = files.walk(STACKS_FOLDER) if (files := files_of(backend)) else []
    return sorted({"/".join(stack) for stack in map(stack_at, keys) if stack and stack[0] not in PROJECTS})


def users_encryptions(backend: Backend) -> Iterator[tuple[str, Encryption]]:
    """Yields each of `users_stacks` with its encryption."""
    if files := files_of(backend):
        for key in files.walk(STACKS_FOLDER):
            stack = stack_at(key)
            if stack and stack[0] not in PROJECTS and (deployment := parse_to_read(unzipped(files.get(key) or b""))):
                yield "/".join(stack), deployment.encryption
