"""The files in which a directory backend holds its stacks, and the way back when one is damaged.

The engine copies a file to `NAME.json.bak` before each write, and a write that fills the disk leaves the file cut
short. The copy is then the state that a kill just before that write would have left, from which a command converges.
"""

import json
import shlex
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.home import FULL_DISK, write_private
from skyiac.state.backend import StackId

Checkpoint = dict[str, Any]

_ROOM_TO_WORK = 1 << 20


class DamagedStateError(SkyiacError):
    def __init__(self, stack: StackId, path: Path, hint: str) -> None:
        super().__init__("damaged-state", f"the state of {stack} is damaged: {path}", hint)
        self.stack = stack


def parse_checkpoint(content: bytes) -> Checkpoint | None:
    """None if it is none."""
    with suppress(ValueError, LookupError, TypeError):
        checkpoint = json.loads(content)["checkpoint"]
        return checkpoint if isinstance(checkpoint, dict) else None
    return None


def read_checkpoint(path: Path, stack: StackId) -> Checkpoint:
    content = path.read_bytes()
    checkpoint = parse_checkpoint(content)
    if checkpoint is None:
        # One that is whole but wrong was edited or merged, and only its owner knows what it should be.
        is_cut_short = not content.rstrip(b"\0\r\n ").endswith(b"\n}")
        previous = _content_of(previous_version(path))
        if not is_cut_short or (checkpoint := parse_checkpoint(previous)) is None:
            raise _damaged(path, stack)
        _say_it_is_set_back(stack, previous)
        with suppress(OSError):  # On a disk that is still full, it is read all the same.
            write_private(path, previous, mode=stat.S_IMODE(path.stat().st_mode))
    owner = str(checkpoint.get("stack")).rpartition("/")[2]
    if owner != stack.name and owner.lower() == stack.name.lower():
        message = f"there is a {stack.kind.value} {owner}, which this file system cannot tell from {stack.name}"
        raise SkyiacError("name-taken", message, f"write `{owner}`, or a name that differs in more than case")
    return checkpoint


def previous_version(path: Path) -> Path:
    return path.with_name(f"{path.name}.bak")


def require_room(directory: Path) -> None:
    """Refuse to begin what a full disk would break off. Only a write tells of a quota."""
    try:
        with tempfile.TemporaryFile(dir=directory) as probe:
            probe.write(bytes(_ROOM_TO_WORK))
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise OSError(error.errno, error.strerror, str(directory)) from None
        message = f"the disk of {directory} is full, so nothing was changed"
        raise SkyiacError("disk-full", message, "free a few megabytes there, and run the command again") from None


@cache
def _say_it_is_set_back(stack: StackId, to: bytes) -> None:
    """Once for each version, however often it is read."""
    import logging  # A quick command can otherwise do without it.

    message = "The state of %s was cut short, and is set back by one step. Run its last `up` or `down` again."
    logging.getLogger(__name__).warning(message, stack)


def _damaged(path: Path, stack: StackId) -> DamagedStateError:
    after_each_change = path.parents[2] / "backups" / stack.kind.project / stack.name
    copies = [previous_version(path), *sorted(after_each_change.glob("*.json"), reverse=True)]
    if whole := next((copy for copy in copies if parse_checkpoint(_content_of(copy)) is not None), None):
        hint = f"mend it, or take its newest whole copy: `{shlex.join(['cp', str(whole), str(path)])}`; then run `up`"
    else:
        hint = "no copy of it is whole: delete it, and `skyiac status --orphans` finds whatever it had made"
    return DamagedStateError(stack, path, hint)


def _content_of(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""
