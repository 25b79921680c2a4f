"""The history, for people: a row for each entry, and below it why and what went wrong."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from skyiac.cli.output import styled
from skyiac.cli.previews import SIGNS
from skyiac.state.history.entry import HistoryEntry
from skyiac.state.history.recording import CONTROLLER
from skyiac.text import printable
from skyiac.tokens import CLUSTER, VOLUME

_COLUMNS = ("TIME", "USER", "COMMAND", "STACK", "CHANGES", "COMMIT", "PLAN", "RESULT")
_SHORT_ID = 8


def render(entries: Sequence[HistoryEntry], *, verbose: bool) -> str:
    rows = [list(_COLUMNS), *map(_row, entries)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    lines = [styled(header, "bold", sys.stdout)]
    for entry, line in zip(entries, body, strict=True):
        lines += [line, *(f"    {printable(text)}" for text in _details(entry, verbose=verbose))]
    return "\n".join(lines)


def _row(entry: HistoryEntry) -> list[str]:
    counts = Counter(change["op"] for change in entry.changes if change["type"] not in (CLUSTER, VOLUME))
    cells = (
        f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S}",
        entry.user,
        entry.command,
        f"volume {entry.stack}" if entry.kind == "volume" else entry.stack,
        " ".join(f"{sign}{counts[op]}" for op, sign in SIGNS.items() if counts[op]),
        entry.commit and entry.commit[:_SHORT_ID] + "-dirty" * bool(entry.dirty),
        entry.plan and entry.plan[:_SHORT_ID],
        entry.result,
    )
    return [printable(cell or "-") for cell in cells]


def _details(entry: HistoryEntry, *, verbose: bool) -> Iterator[str]:
    if entry.reason:
        yield f"reason: {entry.reason}"
    if entry.renamed_from:
        yield f"renamed from {entry.renamed_from}"
    if verbose:
        yield " ".join([f"as {entry.login}", *([f"from {entry.file}"] if entry.file else []), *entry.flags])
        for change in (each for each in entry.changes if each["type"] not in (CLUSTER, VOLUME)):
            yield f"{SIGNS[change['op']]} {change['op']} {change['type'].rpartition(':')[2]} {change['name']}"
            yield from (f"    {reason}" for reason in change["reasons"])
    yield from entry.notes if verbose else entry.notes[: entry.user == CONTROLLER]
    if entry.error and entry.result == "failed":
        lines = entry.error["message"].splitlines()
        yield from (f"error: {line}" for line in (lines if verbose else lines[:1]))
