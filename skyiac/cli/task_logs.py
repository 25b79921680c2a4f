"""Prints the logs of a job group's tasks from several threads, with the task's name before each line."""

import sys
import threading
from collections.abc import Iterable, Iterator

from skyiac.errors import SkyiacError

_LONGEST_LINE = 1 << 16


class TaskLogs:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_closed = False

    def print(self, task: str, pieces: Iterable[bytes]) -> None:
        for lines in prefixed(pieces, f"({task}) ".encode()):
            with self._lock:
                if self._is_closed:
                    raise SkyiacError("interrupted", "interrupted")
                sys.stdout.buffer.write(lines)
                sys.stdout.buffer.flush()

    def close(self) -> None:
        """Python aborts if a thread writes to stdout while it exits."""
        with self._lock:
            self._is_closed = True


def prefixed(pieces: Iterable[bytes], prefix: bytes) -> Iterator[bytes]:
    """Yields whole lines, each after `prefix`, so that those of several tasks never mix.

    A carriage return ends a line too, as in a progress bar.
    """
    rest, after_return = b"", False
    for piece in filter(None, pieces):
        if after_return and piece.startswith(b"\n"):  # The second half of a CRLF.
            yield b"\n"
            lines = piece[1:].splitlines(keepends=True)
        else:
            lines = (rest + piece).splitlines(keepends=True)
        after_return = piece.endswith(b"\r")
        rest = lines.pop() if lines and not lines[-1].endswith((b"\n", b"\r")) else b""
        if len(rest) > _LONGEST_LINE:
            lines, rest = [*lines, rest + b"\n"], b""
        if lines:
            yield b"".join(prefix + line for line in lines)
    if rest:
        yield prefix + rest + b"\n"
