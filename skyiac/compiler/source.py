"""Places in a user's input, and the text there as it may be shown."""

from typing import NamedTuple

MASK = "***"
CREDENTIAL_NAME = r"(?:\w*_TOKEN|\w*_API_KEY|\w*PASSWORD)"


class Source:
    """The text of one file."""

    def __init__(self, name: str, text: str, origin: str | None = None) -> None:
        self.name = name
        self.text = text
        self.origin = origin

    def __repr__(self) -> str:
        return f"Source({self.name!r})"


class Span(NamedTuple):
    """A stretch of a file, counted from 1 with the end excluded, or something that has no lines, such as a flag."""

    file: str | None = None
    line: int | None = None
    column: int | None = None
    end_line: int | None = None
    end_column: int | None = None
    origin: str | None = None
    """What the place is, unless it is a task or volume file: `--gpus`, `user config`, `policy acme.Rules`."""
    source: Source | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)
        return f"{place} ({self.origin})" if place and self.origin else place or self.origin or "the defaults"


NOWHERE = Span()
