"""Helpers for the text of messages."""

import re

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Returns `text` on one line, with control characters escaped."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def plural(count: int, noun: str) -> str:
    """Returns, for example, `1 node` or `2 nodes`."""
    return f"{count} {noun}{'s' * (count != 1)}"
