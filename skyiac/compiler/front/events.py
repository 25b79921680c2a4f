"""Text to YAML events, within the limits, or to a syntax error in plain words."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import yaml

from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError, Related
from skyiac.compiler.source import Source, Span

MAX_DEPTH = 64
MAX_NODES = 100_000
MAX_EXPANDED_TEXT = 8 * 1024 * 1024

_MOST_SYNTAX_ERRORS = 10
_KEY = re.compile(r"[\w.-]+:(?=\s|$)")
_SECTION = re.compile(rf"{_KEY.pattern}|(?:---|\.\.\.)(?=\s|$)")
_DEFINITIONS = re.compile(r"\A(?:envs|secrets|managed_secrets):|[:,\[-] *&[\w-]")
_TAB_INDENTATION = re.compile(r" *(?:- *)?\t")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_QUOTE_IT = "put the value in quotes, or write a script as a block under `|`"
_LINE_UP = "line it up with the keys beside it; if it goes on from a script above, indent it like that script"
# Part of the parser's own message, and what to say instead.
_SYNTAX_ERRORS = (
    ("mapping values are not allowed", "`: ` cannot stand here", f"check the indentation; if it is text, {_QUOTE_IT}"),
    ("could not find expected ':'", "this line has no `key: value`", "add `: ` after the key, or indent the line"),
    ("unknown escape", "this `\\` starts no escape", "use single quotes, in which `\\` is plain text"),
    ("quoted scalar", "this quote is never closed", "add the closing quote"),
    (
        "flow sequence",
        "this `[` is never closed, or a `,` is missing",
        "write `[a, b]`; if it is text, put it in quotes",
    ),
    (
        "flow mapping",
        "this `{` is never closed, or a `,` is missing",
        "write `{a: b}`; if it is text, put it in quotes",
    ),
    ("flow node", "a `[` or `{` is never closed", "add the closing bracket"),
    ("cannot start any token", "a value cannot start with this character", _QUOTE_IT),
    ("block mapping", "this does not belong to the keys above it", _LINE_UP),
    ("block collection", "this does not belong to the list above it", "line each `- ` up with the first"),
    ("block scalar", "nothing may follow `|` or `>` on its line", "start the text on the next line, indented"),
    ("document start", "this stands outside the document", "line it up with the first key of the file"),
    ("", "this is not valid YAML", _QUOTE_IT),
)
# What pasting leaves on the line of a syntax error, or on the last before it that is neither blank nor a comment.
_PASTING_ERRORS = (
    (r"^ *(?:-|[\w./~-]+:)?[\xa0\u2000-\u200b\u3000]", "a space here or just above is not a plain one; retype it"),
    (r"^```", "remove the Markdown fence"),
    (r"^(?:<{7}|={7}|>{7})", "resolve the merge conflict"),
)
_POINT_AT_OPENING = ("could not find expected ':'", "quoted scalar", "flow sequence", "flow mapping")


class Positions:
    """Turns offsets in the text that was parsed into spans of the file."""

    def __init__(self, source: Source, lines: list[str], set_aside: dict[int, str] | None = None) -> None:
        self.source = source
        self.lines = lines
        self.set_aside = set_aside or {}
        """By its line, each top-level key that had a syntax error, with its text. In `lines` it has no value."""
        self.text = "\n".join(lines)
        self._starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
        self._last = max(len(self.text.rstrip()) - 1, 0)

    def of(self, first: Any, last: Any = None) -> Span:
        """The span of an event, or from one event to another."""
        return self.span(first.start_mark.index, (last or first).end_mark.index)

    def span(self, start: int, end: int) -> Span:
        start = min(start, self._last)
        end = max(min(end - 1, self._last), start)
        (line, column), (end_line, end_column) = self._locate(start), self._locate(end)
        return Span(self.source.name, line, column, end_line, end_column + 1, self.source.origin, self.source)

    def _locate(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._starts, offset)
        width = len(self.source.lines[line - 1])
        return line, max(min(offset - self._starts[line - 1] + 1, width), 1)


def parse(source: Source, diagnostics: Diagnostics) -> tuple[Iterator[Any], Positions]:
    """The events of a file. A syntax error is reported and set aside if the rest can be judged, or raised."""
    positions = Positions(source, source.lines)
    if unprintable := _UNPRINTABLE.search(source.text):
        source.conceal_variables()
        message = f"the control character U+{ord(unprintable[0]):04X} cannot stand in YAML"
        hint = "delete it, or write it as an escape in double quotes"
        raise InvalidInputError.at(positions.span(*unprintable.span()), "yaml-syntax", message, hint)
    for _ in range(_MOST_SYNTAX_ERRORS):
        try:
            events = _events(positions)
        except yaml.MarkedYAMLError as error:
            source.conceal_variables()
            offset = error.problem_mark.index if error.problem_mark else 0
            if "nesting depth" in str(error.problem):  # libyaml looks ahead, and may meet its own limit before ours.
                raise _refusal(_Extent(), positions.span(offset, offset + 1)) from None
            diagnostics.add(problem := _tab_error(offset, positions) or _syntax_error(error, positions))
            positions = _without_section(positions, problem, diagnostics)
            continue
        if any(_DEFINITIONS.search(section) for section in positions.set_aside.values()):
            break  # Whatever refers to them would seem to be wrong.
        return events, positions
    raise InvalidInputError(diagnostics)


def _without_section(positions: Positions, problem: Diagnostic, diagnostics: Diagnostics) -> Positions:
    """The text without the value of the top-level key under which `problem` lies."""
    lines, at = positions.lines, (problem.span.line or 1) - 1
    first = next((index for index in range(at, -1, -1) if _SECTION.match(lines[index])), 0)
    end = next((index for index in range(at + 1, len(lines)) if _SECTION.match(lines[index])), len(lines))
    key, is_pasted = _KEY.match(lines[first]), problem.hint in dict(_PASTING_ERRORS).values()
    if not key or is_pasted or first + 1 in positions.set_aside:
        raise InvalidInputError(diagnostics) from None
    emptied = [key[0].ljust(len(lines[first])), *[""] * (end - first - 1)]
    set_aside = positions.set_aside | {first + 1: "\n".join(lines[first:end])}
    return Positions(positions.source, [*lines[:first], *emptied, *lines[end:]], set_aside)


def _tab_error(offset: int, positions: Positions) -> Diagnostic | None:
    """Returns an error if the line at `offset` is indented with a tab."""
    indentation = _TAB_INDENTATION.match(positions.text, positions.text.rfind("\n", 0, offset) + 1)
    if not indentation:
        return None
    span, hint = positions.span(indentation.end() - 1, indentation.end()), "YAML indents with spaces only"
    return Diagnostic("error", "tab-indentation", "this line is indented with a tab", span, hint)


def _syntax_error(error: yaml.MarkedYAMLError, positions: Positions) -> Diagnostic:
    said = f"{error.problem} {error.context}"
    clue, message, hint = next(entry for entry in _SYNTAX_ERRORS if entry[0] in said)
    marks = (error.problem_mark, error.context_mark or error.problem_mark)
    noticed, opening = (positions.span(mark.index, mark.index + 1) if mark else positions.span(0, 1) for mark in marks)
    written = [line for line in positions.source.lines[: noticed.line] if line.lstrip(" \t")[:1] not in ("", "#")]
    lines = "\n".join(written[-2:])
    hint = next((advice for pattern, advice in _PASTING_ERRORS if re.search(pattern, lines, re.MULTILINE)), hint)
    if clue not in _POINT_AT_OPENING:
        return Diagnostic("error", "yaml-syntax", message, noticed, hint)
    related = (Related(noticed, "noticed here"),) if clue.startswith("flow") and noticed != opening else ()
    return Diagnostic("error", "yaml-syntax", message, opening, hint, related)


@dataclass
class _Extent:
    """How much a value comes to, with its aliases expanded."""

    nodes: int = 0
    characters: int = 0
    depth: int = 0


def _events(positions: Positions) -> Iterator[Any]:
    """A first pass keeps nothing, so that a file that is past a limit is refused soon and in little memory."""
    total = _Extent()
    anchored: dict[str, _Extent] = {}
    unclosed: list[tuple[str | None, _Extent]] = []  # The totals at each one's start, and the depth within it.
    for event in yaml.parse(positions.text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, _Extent(total.nodes, total.characters)))
            added = _Extent(1)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            added = _Extent(depth=start.depth + 1)
            if anchor:
                anchored[anchor] = _Extent(total.nodes - start.nodes, total.characters - start.characters, added.depth)
        elif isinstance(event, yaml.ScalarEvent):
            added = _Extent(1, len(event.value))
            if event.anchor:
                anchored[event.anchor] = added
        elif isinstance(event, yaml.AliasEvent):
            added = anchored.get(event.anchor or "") or _Extent(1)
        else:
            continue
        total.nodes += added.nodes
        total.characters += added.characters
        if added.depth and unclosed:
            unclosed[-1][1].depth = max(unclosed[-1][1].depth, added.depth)
        if len(unclosed) + added.depth > MAX_DEPTH or total.nodes > MAX_NODES or total.characters > MAX_EXPANDED_TEXT:
            raise _refusal(total, positions.of(event))
    return iter(yaml.parse(positions.text, _LOADER))


def _refusal(total: _Extent, span: Span) -> InvalidInputError:
    span = span._replace(source=None)  # Not quoted: nothing has looked for secrets yet.
    if total.nodes <= MAX_NODES and total.characters <= MAX_EXPANDED_TEXT:
        message = f"the file is nested more than {MAX_DEPTH} levels deep"
        return InvalidInputError.at(span, "too-deep", message, "move such data into a file of the workdir")
    excess = f"{MAX_NODES:,} values" if total.nodes > MAX_NODES else "8 MiB of text"
    message = f"with its aliases expanded, the file has more than {excess}"
    return InvalidInputError.at(span, "too-many-nodes", message, "use fewer aliases, or split the file")
