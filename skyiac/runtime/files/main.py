"""`files store AGENT_DIR`, `files receive TARGET NAME` and `files send SOURCE`, on stdin and stdout."""

from __future__ import annotations

import io
import os
import select
import sys

from skyiac.runtime.files.wire import CHUNK, TYPE_CHECKING, TransferError, Wire

if TYPE_CHECKING:
    from typing import Any

_READ_TIMEOUT = 900


def main(action: str, *arguments: str) -> int:
    wire = Wire(io.BufferedReader(_Input(), CHUNK), io.BufferedWriter(io.FileIO(1, "w", closefd=False), CHUNK))
    try:
        if action == "store":
            from skyiac.runtime.files.upload import receive_version

            receive_version(wire, *arguments)
        elif action == "receive":
            from skyiac.runtime.files.destination import receive_copy

            wire.send(receive_copy(wire, *arguments).blocked)
        elif action == "send":
            wire.send_tree(_with_running_jobs(*arguments))
        else:
            raise TransferError("the cluster's agent needs a newer skyiac to send it files; upgrade yours")
        wire.flush()
    except (EOFError, ConnectionError):
        return 1
    except (OSError, TransferError) as error:
        filename = getattr(error, "filename", None)
        print(f"{filename}: {error.args[1]}" if filename else error, file=sys.stderr)
        return 1
    return 0


def _with_running_jobs(path: str) -> str:
    """`path`, or if that is missing, the newest such file in a running job's own directory.

    A job's outputs reach the workdir only when it ends.
    """
    home, workdir, below = path.partition("/sky_workdir/")
    if not workdir or os.path.lexists(path):
        return path
    from glob import escape, glob

    parents = (home, f"{home}/sky_workdir")
    found = [each for parent in parents for each in glob(f"{escape(parent)}/.sky_workdir-*/{escape(below)}")]
    return max(found, key=os.path.getmtime, default=path)


class _Input(io.RawIOBase):
    """Standard input with a read timeout: a client behind a dead link must not keep the store locked for ever."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not select.select([0], [], [], _READ_TIMEOUT)[0]:
            raise EOFError
        return os.readv(0, [buffer])
