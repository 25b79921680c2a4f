"""Merges the streams of a job's log into one, in which every line has one rank's text and that rank's prefix."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from skyiac.client.logs import Batch, Stream, with_gap_notice

_MAX_BUFFERED_LINE = 1 << 20


@dataclass(frozen=True)
class Prefixes:
    """The kinds of stream that are merged with others, and so need a prefix."""

    ranks: bool
    setups: bool

    def of(self, stream: Stream) -> str:
        if stream.phase == "run":
            return f"(rank {stream.rank}) " if self.ranks else ""
        return f"(setup, node {stream.rank}) " if self.setups and stream.cluster_nodes > 1 else ""


def merge(batches: Iterable[Batch], prefixes: Prefixes) -> Iterator[bytes]:
    """Yield the merged output.

    A single stream passes unchanged. With several, a line is buffered until it is complete or its batch says that it is
    due.
    """
    lines = _Lines()
    current: Stream | None = None
    for batch in batches:
        for chunk in batch.chunks:
            stream = chunk.stream
            if current is not None and (stream.attempt, stream.phase) != (current.attempt, current.phase):
                lines.finish()
                if stream.attempt > current.attempt:
                    lines.add(b"", b"skyiac: attempt %d\n" % stream.attempt)
            current = stream
            lines.add(prefixes.of(stream).encode(), with_gap_notice(chunk))
        for stream in batch.due:
            lines.show_partial(prefixes.of(stream).encode())
        if text := lines.take():
            yield text
    if current is not None and prefixes.of(current):
        lines.finish()
        if text := lines.take():
            yield text


class _Lines:
    """The line buffer.

    If another stream interrupts a partial line that was shown, the line is broken, and its remainder gets the prefix
    again.
    """

    def __init__(self) -> None:
        self._output: list[bytes] = []
        self._held: dict[bytes, bytearray] = {}
        self._open: bytes | None = None
        """The prefix of the stream whose partial line the output ends in."""
        self._is_at_line_start = True
        self._broken: set[bytes] = set()

    def add(self, prefix: bytes, data: bytes) -> None:
        held = self._held.setdefault(prefix, bytearray())
        if end := data.rfind(b"\n") + 1 if prefix else len(data):
            self._write(prefix, bytes(held) + data[:end])
            held.clear()
        held += data[end:]
        if len(held) > _MAX_BUFFERED_LINE or (prefix == self._open and held):
            self.show_partial(prefix)

    def show_partial(self, prefix: bytes) -> None:
        """Write the buffered part of a line, except for an incomplete character, which a line break would corrupt."""
        if held := self._held.get(prefix):
            _, whole = codecs.utf_8_decode(held, "ignore", False)
            self._write(prefix, bytes(held[:whole]))
            del held[:whole]

    def finish(self) -> None:
        for prefix in sorted(self._held):
            self._write(prefix, bytes(self._held.pop(prefix)))
        self._break_line()
        self._broken.clear()

    def take(self) -> bytes:
        text = b"".join(self._output)
        self._output.clear()
        return text

    def _write(self, prefix: bytes, data: bytes) -> None:
        if prefix in self._broken and data:  # The break has already done what these would.
            data = data.lstrip(b"\r")
            if data:
                self._broken.remove(prefix)
            data = data.removeprefix(b"\n")
        if not data:
            return
        if self._open != prefix:
            self._break_line()
        continues = self._open is not None and (not self._is_at_line_start or data.startswith(b"\n"))
        # A progress bar's `\r` returns to the line's start, so each redraw needs the prefix.
        text = prefix.join(data.splitlines(keepends=True)) if prefix else data
        self._output.append(text if continues else prefix + text)
        self._open = None if data.endswith(b"\n") else prefix
        self._is_at_line_start = data.endswith((b"\r", b"\n"))

    def _break_line(self) -> None:
        if self._open is not None:
            self._output.append(b"\n")
            self._broken.add(self._open)
            self._open = None
