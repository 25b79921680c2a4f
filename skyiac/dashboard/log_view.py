"""The part of a job's log that a page shows: the latest lines of each rank, as text, with every omission marked."""

import codecs
import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from skyiac.client.log_merge import Prefixes
from skyiac.client.logs import Batch, Stream, with_gap_notice

_MOST_CHARACTERS = 1_000_000
"""The size of a view. The ranks share it equally, so that a noisy one cannot push another out."""
_LEAST_SHARE, _LARGEST_SHARE = 25_000, 500_000
_COST_OF_A_LINE = 50
"""The overhead that each line adds to its length, since many short lines slow a page too."""
_LINE_END = 10_000
"""How many characters are kept of each end of a long line."""
_MOST_NAMED = 8
_NO_RANK = -1
_INVISIBLE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


class _Line:
    """The line that a stream is writing. A progress bar redraws it after `\\r`, so only its last drawing counts."""

    def __init__(self) -> None:
        self._earlier = ""
        self._drawing = ""
        self._omitted = 0

    @property
    def text(self) -> str:
        if not self._omitted:
            return _INVISIBLE.sub("", self._drawing) or self._earlier
        start, end = (_INVISIBLE.sub("", part) for part in (self._drawing[:_LINE_END], self._drawing[_LINE_END:]))
        return f"{start} [{self._omitted:,} characters left out] {end}"

    def write(self, text: str) -> None:
        for index, part in enumerate(text.split("\r")):
            if index:
                self._earlier, self._drawing, self._omitted = self.text, "", 0
            self._drawing += part
            if (excess := len(self._drawing) - 2 * _LINE_END) > 0:
                self._drawing = self._drawing[:_LINE_END] + self._drawing[-_LINE_END:]
                self._omitted += excess


@dataclass
class _Rank:
    lines: deque[tuple[int, str]] = field(default_factory=deque)
    """Each line's number among the lines of all ranks, and its text."""
    cost: int = 0
    is_cut: bool = False


class LogView:
    def __init__(self, prefixes: Prefixes) -> None:
        self._prefixes = prefixes
        self._ranks: dict[int, _Rank] = {}
        self._partial: dict[Stream, _Line] = {}
        self._decoders: dict[Stream, codecs.IncrementalDecoder] = {}
        self._current: Stream | None = None
        self._count = self._reported = 0

    def add(self, batch: Batch) -> None:
        for stream in batch.skipped:
            self._ranks.setdefault(stream.rank, _Rank()).is_cut = True
        for chunk in batch.chunks:
            stream, last = chunk.stream, self._current
            if last is not None and (stream.attempt, stream.phase) != (last.attempt, last.phase):
                self.finish()
                if stream.attempt > last.attempt:
                    self._append(_NO_RANK, f"skyiac: attempt {stream.attempt}")
            self._current = stream
            if stream not in self._decoders:
                self._decoders[stream] = codecs.getincrementaldecoder("utf-8")(errors="replace")
            self._write(stream, self._decoders[stream].decode(with_gap_notice(chunk)))

    def finish(self) -> None:
        """Ends the partial lines."""
        for stream in sorted(self._decoders):
            self._write(stream, self._decoders.pop(stream).decode(b"", final=True))
            if text := self._partial.pop(stream).text:
                self._append(stream.rank, self._prefixes.of(stream) + text)

    def changes(self) -> dict[str, Any]:
        """Returns what has changed since the last call.

        `lines` are new, each a rank and a text. `kept` says how many of its last lines each rank keeps, `omission` says
        which ranks had earlier ones, and `partial` has the lines that are still being written.
        """
        ranks = sorted(self._ranks.items())
        new = sorted((n, rank, text) for rank, each in ranks for n, text in each.lines if n >= self._reported)
        self._reported = self._count
        partial = ((stream, self._partial[stream].text) for stream in sorted(self._partial))
        return {
            "lines": [(rank, text) for _, rank, text in new],
            "kept": {rank: len(each.lines) for rank, each in ranks},
            "omission": self._describe_omission([rank for rank, each in ranks if each.is_cut and rank != _NO_RANK]),
            "partial": [self._prefixes.of(stream) + text for stream, text in partial if text],
        }

    def _describe_omission(self, ranks: list[int]) -> str | None:
        if not ranks:
            return None
        whose = f" of rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}" if len(ranks) <= _MOST_NAMED else ""
        return f"Earlier lines{whose * self._prefixes.ranks} are left out. The download has them."

    def _write(self, stream: Stream, text: str) -> None:
        *whole, rest = text.split("\n")
        line, prefix = self._partial.get(stream) or _Line(), self._prefixes.of(stream)
        if len(whole) > (most := _LARGEST_SHARE // _COST_OF_A_LINE + 1):  # The earlier ones would be dropped at once.
            whole, line = whole[-most:], _Line()
        for each in whole:
            line.write(each)
            self._append(stream.rank, prefix + line.text)
            line = _Line()
        line.write(rest)
        self._partial[stream] = line

    def _append(self, rank: int, text: str) -> None:
        if rank not in self._ranks:
            self._ranks[rank] = _Rank()
        own, share = self._ranks[rank], min(max(_MOST_CHARACTERS // len(self._ranks), _LEAST_SHARE), _LARGEST_SHARE)
        own.lines.append((self._count, text))
        own.cost += len(text) + _COST_OF_A_LINE
        self._count += 1
        while own.cost > share:
            own.cost -= len(own.lines.popleft()[1]) + _COST_OF_A_LINE
            own.is_cut = True
