"""Reads a stack's checkpoint in a directory backend, and recovers from a damaged one.

The engine copies a file before each write, and a write that fills the disk truncates the file.
The copy is then the state that a kill just before that write would have left, from which a command converges.
"""

import shlex
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from skyiac.engine.checkpoints import Checkpoint, Checkpoints, is_truncated
from skyiac.engine.deployment import Deployment, UnknownFormatError
from skyiac.errors import SkyiacError
from skyiac.home import FULL_DISK, write_private
from skyiac.state.backend import StackId

_MIN_FREE_BYTES = 1 << 20


class DamagedStateError(SkyiacError):
    """One stack cannot be read. A listing may go on with the others."""

    def __init__(self, stack: StackId, cause: SkyiacError) -> None:
        super().__init__(cause.code, cause.message, cause.hint)
        self.stack = stack


def read_checkpoint(files: Checkpoints, stack: StackId) -> Deployment:
    content = files.file(stack.name).read_bytes()
    checkpoint = parse_checkpoint(content, stack) or _roll_back(files, stack, content)
    if checkpoint.stack != stack.name and checkpoint.stack.lower() == stack.name.lower():
        message = (
            f"there is a {stack.kind.value} {checkpoint.stack}, which this file system cannot tell from {stack.name}"
        )
        raise SkyiacError(
            "name-taken", message, f"write `{checkpoint.stack}`, or a name that differs in more than case"
        )
    return checkpoint.deployment


def parse_checkpoint(content: bytes, stack: StackId) -> Checkpoint | None:
    """Returns None if `content` is damaged."""
    try:
        return Checkpoint.parse(content, stack.name)
    except UnknownFormatError as error:
        raise DamagedStateError(stack, error) from None


def require_free_space(directory: Path) -> None:
    """Refuses to begin a change that a full disk would interrupt. It writes, since only that reveals a quota."""
    try:
        with tempfile.TemporaryFile(dir=directory) as probe:
            probe.write(bytes(_MIN_FREE_BYTES))
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise OSError(error.errno, error.strerror, str(directory)) from None
        message = f"the disk of {directory} is full, so nothing was changed"
        raise SkyiacError("disk-full", message, "free a few megabytes there, and run the command again") from None


def _roll_back(files: Checkpoints, stack: StackId, content: bytes) -> Checkpoint:
    path, previous = files.file(stack.name), _content_of(files.previous(stack.name))
    # A file that is whole but invalid was edited or merged, and only its owner knows what it should be.
    if not is_truncated(content) or (checkpoint := parse_checkpoint(previous, stack)) is None:
        raise _damaged(files, stack)
    _warn_of_rollback(stack, previous)
    with suppress(OSError):  # On a disk that is still full, it is read all the same.
        write_private(path, previous, mode=stat.S_IMODE(path.stat().st_mode))
    return checkpoint


@cache
def _warn_of_rollback(stack: StackId, to: bytes) -> None:
    """Warns once for each version, however often it is read."""
    import logging  # A quick command can otherwise do without it.

    message = "The state of %s was truncated, and is rolled back by one step. Run its last `up` or `down` again."
    logging.getLogger(__name__).warning(message, stack)


def _damaged(files: Checkpoints, stack: StackId) -> DamagedStateError:
    path, copies = files.file(stack.name), [files.previous(stack.name), *files.backups(stack.name)]
    if whole := next((copy for copy in copies if parse_checkpoint(_content_of(copy), stack)), None):
        hint = f"repair it, or take its newest whole copy: `{shlex.join(['cp', str(whole), str(path)])}`; then run `up`"
    else:
        hint = "no copy of it is whole: delete it, and `skyiac status --orphans` finds whatever it had made"
    return DamagedStateError(stack, SkyiacError("damaged-state", f"the state of {stack} is damaged: {path}", hint))


def _content_of(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""
