"""Bytes to text, however the editor saved them."""

import codecs
import re

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.source import Source, Span

MAX_BYTES = 1024 * 1024

_BYTE_ORDER_MARKS = {  # UTF-32's begins with UTF-16's, so it goes first.
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def to_source(content: bytes, name: str, origin: str | None = None) -> Source:
    """The text of a file, with no byte order mark and with `\\n` at the end of each line."""
    whole_file = Span(name, origin=origin)
    if len(content) > MAX_BYTES:
        hint = "move long scripts and data into the workdir"
        raise InvalidInputError.at(whole_file, "file-too-large", "the file is larger than 1 MiB", hint)
    encoding = _encoding_of(content)
    readable = content.decode(encoding, errors="replace")
    if "\0" in readable:
        raise InvalidInputError.at(whole_file, "binary-file", "this is not a text file", "check the file's name")
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        before = _plain_lines(content[: error.start].decode(encoding)).split("\n")
        line, column = len(before), len(before[-1]) + 1
        span = Span(name, line, column, line, column + 1, origin)  # Not quoted: nothing has looked for secrets yet.
        message = f"the file is not valid {encoding.upper()} from here on"
        raise InvalidInputError.at(span, "bad-encoding", message, "save it as UTF-8") from None
    return Source(name, _plain_lines(readable), origin)


def is_utf8(text: str) -> bool:
    """False for an argument, variable or path with bytes that Python could not decode."""
    return re.search("[\ud800-\udfff]", text) is None


def _encoding_of(content: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    if re.match(rb"(?:[\t-~]\0){2}", content):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[\t-~]){2}", content) else "utf-8"


def _plain_lines(text: str) -> str:
    # Files that were joined have a mark in the middle, and DOS tools end a file with Ctrl-Z.
    return re.sub("(?m)^\ufeff+", "", re.sub("\r\r\n|\r\n?", "\n", text)).removesuffix("\x1a")
