"""Diagnostics for people, in the manner of rustc, and as annotations for GitHub Actions."""

import sys
import unicodedata
from collections.abc import Iterable
from typing import TextIO

from skyiac.cli.output import Style, say, styled
from skyiac.compiler.diagnostics import Diagnostic, Severity, Span
from skyiac.text import printable

_STYLES: dict[Severity, Style] = {"error": "red", "warning": "yellow", "note": "cyan"}
_WIDEST_LINE = 140


def report(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        say(render(diagnostic, sys.stderr) + "\n")


def render(diagnostic: Diagnostic, stream: TextIO) -> str:
    style = _STYLES[diagnostic.severity]
    spans = [(diagnostic.span, ""), *diagnostic.related]
    width = max(len(str(span.line or 0)) for span, _ in spans)

    def gutter(symbol: str, number: object = "") -> str:
        return styled(f"{number:>{width}} {symbol}", "blue", stream)

    heading = styled(f"{diagnostic.severity}[{diagnostic.code}]", style, stream)
    lines = [f"{heading}: {styled(printable(diagnostic.message), 'bold', stream)}"]
    for span, label in spans:
        if not (span.file or span.origin):
            continue
        arrow = styled(" " * width + (":::" if label else "-->"), "blue", stream)
        if not (span.source and span.source.may_be_quoted and span.line):
            lines.append(f"{arrow} {printable(str(span))}" + (f": {label}" if label else ""))
            continue
        text, indent, length = _excerpt(span.source.shown_line(span.line), span)
        marker = styled(f"{'-' * length} {label}", "blue", stream) if label else styled("^" * length, style, stream)
        lines += [f"{arrow} {printable(str(span))}", gutter("|"), f"{gutter('|', span.line)} {text}".rstrip()]
        lines.append(f"{gutter('|')} {' ' * indent}{marker}")
    if diagnostic.hint:
        lines.append(f"{gutter('=')} {styled('help', 'bold', stream)}: {printable(diagnostic.hint)}")
    return "\n".join(lines)


def _excerpt(line: str, span: Span) -> tuple[str, int, int]:
    """Returns the line, cut around the span if it is long, and the span's start and length in terminal cells."""
    start = (span.column or 1) - 1
    end = (span.end_column or 0) - 1 if span.end_line == span.line else len(line)
    first = 0 if min(end, start + 40) <= _WIDEST_LINE else start - 40
    last = first + _WIDEST_LINE
    before, marked, after = (
        printable(part.replace("\t", "    "))
        for part in (line[first:start], line[start : min(end, last)], line[end:last])
    )
    before = "..." * (first > 0) + before
    return before + marked + after + "..." * (last < len(line)), _cells(before), max(_cells(marked), 1)


def _cells(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def annotation(diagnostic: Diagnostic) -> str:
    """Returns a workflow command, which GitHub shows on the line in the pull request."""
    span = diagnostic.span
    one_line = span.line == span.end_line
    properties = {
        "file": span.file,
        "line": span.line,
        "col": span.column if one_line else None,  # GitHub takes columns only within one line.
        "endLine": span.end_line,
        "endColumn": span.end_column if one_line else None,
        "title": diagnostic.code,
    }
    lines = [diagnostic.message if span.file or not span.origin else f"{span.origin}: {diagnostic.message}"]
    lines += [f"{label}: {place}" for place, label in diagnostic.related]
    lines += [f"help: {diagnostic.hint}"] if diagnostic.hint else []
    listed = ",".join(
        f"{name}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    level = "notice" if diagnostic.severity == "note" else diagnostic.severity
    return f"::{level} {listed}::{'%0A'.join(map(_escape, lines))}"


def _escape(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
