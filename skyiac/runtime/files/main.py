"""`files ACTION ARGUMENT...`, on stdin and stdout.

The actions are `store AGENT_DIR`, `receive TARGET NAME`, `send SOURCE`, `send-matches PATTERN SCOPE` and
`locate PATH JOB...`.
"""

from __future__ import annotations

import io
import os
import select
import sys

from skyiac.runtime.files import running_jobs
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
            wire.send_tree(running_jobs.newest(*arguments))
        elif action == "send-matches":
            _send_matches(wire, *arguments)
        elif action == "locate":
            found = running_jobs.in_own_directories(arguments[0])
            wire.send(*(item for item in found.items() if str(item[0]) in arguments[1:]))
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


def _send_matches(wire: Wire, pattern: str, scope: str) -> None:
    """Say what was found, and send it. The `scope` of `everywhere` includes the own directories of running jobs."""
    from skyiac.runtime.files.patterns import expand, send_matches

    is_everywhere = scope == "everywhere"
    if os.path.exists(path := running_jobs.newest(pattern) if is_everywhere else pattern):
        wire.send("path")
        wire.send_tree(path)
    elif matches := (running_jobs.expand_everywhere if is_everywhere else expand)(pattern):
        wire.send("matches")
        send_matches(wire, matches)
    else:
        wire.send("nothing")


class _Input(io.RawIOBase):
    """Standard input with a read timeout: a client behind a dead link must not keep the store locked for ever."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not select.select([0], [], [], _READ_TIMEOUT)[0]:
            raise EOFError
        return os.readv(0, [buffer])
