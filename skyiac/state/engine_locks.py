"""Tells an engine's lock that was left by a killed run from one that may still be held.

The lock names only a host and a pid, and two machines or containers can have one host name. So it counts as stale
only if an engine of this `SKYIAC_HOME` took it. Whatever is unknown means held.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from skyiac.engine.failures import LockHolder
from skyiac.home import write_private
from skyiac.state.backend import Backend, StackId

_SECONDS_TO_LOCK = 300
"""An engine locks its stack as it starts. A lock from another time is that of another process with the same pid."""


class EngineLocks:
    def __init__(self, backend: Backend, stack: StackId) -> None:
        self._backend = backend
        self._stack = stack
        self._engines = backend.cache / "engines" / f"{stack.kind.value}-{stack.name}"
        """An empty file for each engine that has not ended well, named after its pid, and as old as it is."""

    def note_start(self, pid: int) -> None:
        if not self._backend.is_private:
            with suppress(OSError):  # Without the note, a lock that is left needs `skyiac unlock`.
                write_private(self._engines / str(pid), b"")

    def note_success(self, pid: int) -> None:
        (self._engines / str(pid)).unlink(missing_ok=True)

    def forget_engines(self) -> None:
        shutil.rmtree(self._engines, ignore_errors=True)

    def are_stale(self, holders: Sequence[LockHolder]) -> bool:
        return bool(holders) and all(holder.is_gone_from_here and self._is_ours(holder) for holder in holders)

    def remove_unwritten(self) -> bool:
        """Remove the empty files of engines that were killed as they locked, and say whether there were any.

        No holder has one. An engine that is writing its lock at this moment fails, before it has changed anything.
        """
        unwritten = [path for path in self._files() if _is_empty(path)]
        for path in unwritten:
            path.unlink(missing_ok=True)
        return bool(unwritten)

    def _files(self) -> list[Path]:
        if self._backend.directory is None:
            return []  # A bucket takes a file whole or not at all.
        locks = self._backend.directory / ".pulumi" / "locks" / "organization"
        return list((locks / self._stack.kind.project / self._stack.name).glob("*"))

    def _is_ours(self, holder: LockHolder) -> bool:
        if self._backend.is_private:
            return True
        with suppress(OSError, ValueError):
            locked_at = datetime.fromisoformat(holder.since.replace("Z", "+00:00")).timestamp()
            return abs(locked_at - (self._engines / str(holder.pid)).stat().st_mtime) < _SECONDS_TO_LOCK
        return False


def _is_empty(path: Path) -> bool:
    with suppress(OSError):
        return not path.read_bytes().strip(b"\0")
    return False
