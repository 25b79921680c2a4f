"""Decodes a file's bytes: UTF-8, or UTF-16 with its byte order mark, which is what PowerShell writes."""

import codecs
import re

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.source import Source, Span

MAX_BYTES = 1024 * 1024


def to_source(content: bytes, name: str, origin: str | None = None) -> Source:
    """Returns the text of a file, with no byte order mark and with `\\n` at the end of each line."""
    if len(content) > MAX_BYTES:
        whole_file = Span(name, origin=origin)
        hint = "move long scripts and data into the workdir"
        raise InvalidInputError.at(whole_file, "file-too-large", "the file is larger than 1 MiB", hint)
    return decode(content, name, origin)


def decode(content: bytes, name: str, origin: str | None = None) -> Source:
    """As `to_source`, for a file of any size."""
    whole_file = Span(name, origin=origin)
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    if "\0" in content.decode(encoding, errors="replace"):
        message = "the file has NUL characters: it is binary, UTF-32, or UTF-16 without a byte order mark"
        raise InvalidInputError.at(whole_file, "binary-file", message, "check the file's name, or save it as UTF-8")
    try:
        return Source(name, _normalize_lines(content.decode(encoding)), origin)
    except UnicodeDecodeError as error:
        before = _normalize_lines(content[: error.start].decode(encoding)).split("\n")
        line, column = len(before), len(before[-1]) + 1
        span = Span(name, line, column, line, column + 1, origin)  # Not quoted: nothing has looked for secrets yet.
        message = f"the file is not valid {encoding.upper()} from here on"
        raise InvalidInputError.at(span, "bad-encoding", message, "save it as UTF-8") from None


def is_utf8(text: str) -> bool:
    """Returns False for an argument, variable or path with bytes that Python could not decode."""
    return re.search("[\ud800-\udfff]", text) is None


def _normalize_lines(text: str) -> str:
    # Concatenated files have a byte order mark in the middle too, and DOS tools end a file with Ctrl-Z.
    return re.sub("(?m)^\ufeff+", "", re.sub("\r\r\n|\r\n?", "\n", text)).removesuffix("\x1a")
