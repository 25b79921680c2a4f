"""Results go to stdout; progress, questions and diagnostics go to stderr."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, IntEnum
from typing import Annotated, Literal, TextIO

import typer

from skyiac.errors import SkyiacError
from skyiac.text import printable


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    DIFFERENCES = 3
    JOB_FAILED = 100
    JOB_UNFINISHED = 101
    JOB_UNKNOWN = 102
    JOB_CANCELLED = 103
    INTERRUPTED = 130


class Format(str, Enum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
ReasonOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Why, for the history. `policy.require_saved_plan` demands it.")
]

exit_callbacks: list[Callable[[], None]] = []
"""Functions to call once a command has ended, after any failure is reported."""

Style = Literal["bold", "dim", "red", "green", "yellow", "blue", "cyan"]
_ANSI: dict[Style, str] = {
    "bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "1;33", "blue": "1;34", "cyan": "36",
}  # fmt: skip


def is_fancy(stream: TextIO) -> bool:
    """Whether `stream` may carry colour and animation."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def styled(text: str, style: Style, stream: TextIO) -> str:
    return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if is_fancy(stream) else text


def say(message: str) -> None:
    try:
        print(message, file=sys.stderr)
    except OSError:  # That nobody reads the progress is no reason to stop half way.
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send all that is still written to `stream` to the null device."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, stream.fileno())
    os.close(null)


def note(message: str) -> None:
    say(f"{styled('note', 'cyan', sys.stderr)}: {message}")


def warn(message: str) -> None:
    say(f"{styled('warning', 'yellow', sys.stderr)}: {message}")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([printable("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    print("\n".join([styled(lines[0], "bold", sys.stdout), *lines[1:]]))


def confirm(question: str, *, yes: bool) -> None:
    """Return if the user agrees, and refuse otherwise."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise SkyiacError("needs-confirmation", f'there is no terminal to ask "{question}"', "pass -y to agree")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise SkyiacError("declined", "nothing was changed")
