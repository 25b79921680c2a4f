"""Diagnostics: problems as values, so that one run reports all of them, each at the place that caused it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from skyiac.compiler.source import NOWHERE, Span
from skyiac.errors import SkyiacError

__all__ = [
    "Diagnostic",
    "Diagnostics",
    "InvalidInputError",
    "Related",
    "Severity",
    "Span",
    "did_you_mean",
    "listed",
    "nearest",
]

Severity = Literal["error", "warning", "note"]
MAX_OF_ONE_KIND = 100


class Related(NamedTuple):
    """A second place that explains a diagnostic, such as the first of two equal keys."""

    span: Span
    label: str


@dataclass(frozen=True)
class Diagnostic:
    """A problem with the input. `code` is stable, for scripts. `message` names the cause, and `hint` the fix."""

    severity: Severity
    code: str
    message: str
    span: Span = NOWHERE
    hint: str | None = None
    related: tuple[Related, ...] = ()

    def to_json(self) -> dict[str, object]:
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            "hint": self.hint,
            **_place_json(self.span),
            "related": [{"message": label, **_place_json(span)} for span, label in self.related],
        }


def _place_json(span: Span) -> dict[str, object]:
    return {name: getattr(span, name) for name in ("file", "line", "column", "end_line", "end_column", "origin")}


class InvalidInputError(SkyiacError):
    """Input that cannot be used. It takes its code, message and hint from the first error among `diagnostics`."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        first = next(diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error")
        super().__init__(first.code, first.message, first.hint)

    @classmethod
    def at(cls, span: Span, code: str, message: str, hint: str | None = None) -> "InvalidInputError":
        return cls([Diagnostic("error", code, message, span, hint)])

    def __str__(self) -> str:
        errors = (diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error")
        return "\n".join(f"{e.span}: {e.message}" + (f"\nhelp: {e.hint}" if e.hint else "") for e in errors)


class Diagnostics:
    """Collects diagnostics, once each, and gives them back in the order of their files and lines."""

    def __init__(self, initial: Iterable[Diagnostic] = ()) -> None:
        self._found: dict[Diagnostic, None] = {}
        self._counts: Counter[tuple[Severity, str]] = Counter()
        self.add(*initial)

    def add(self, *diagnostics: Diagnostic) -> None:
        for diagnostic in diagnostics:
            if diagnostic not in self._found:
                kind = diagnostic.severity, diagnostic.code
                self._counts[kind] += 1
                if self._counts[kind] <= MAX_OF_ONE_KIND:
                    self._found[diagnostic] = None

    def error(self, span: Span, code: str, message: str, hint: str | None = None, *related: Related) -> None:
        self.add(Diagnostic("error", code, message, span, hint, related))

    def warning(self, span: Span, code: str, message: str, hint: str | None = None, *related: Related) -> None:
        self.add(Diagnostic("warning", code, message, span, hint, related))

    def note(self, span: Span, code: str, message: str, hint: str | None = None, *related: Related) -> None:
        self.add(Diagnostic("note", code, message, span, hint, related))

    @property
    def has_errors(self) -> bool:
        return any(severity == "error" for severity, _ in self._counts)

    def is_full(self, severity: Severity, code: str) -> bool:
        """Return whether further diagnostics of this kind are dropped, so that computing a hint would be wasted."""
        return self._counts[severity, code] > MAX_OF_ONE_KIND

    def raise_errors(self) -> None:
        if self.has_errors:
            raise InvalidInputError(self)

    def __iter__(self) -> Iterator[Diagnostic]:
        yield from sorted(self._found, key=lambda d: (d.span.file or "", d.span.line or 0, d.span.column or 0))
        if any(self.is_full(*kind) for kind in self._counts):
            message = f"only the first {MAX_OF_ONE_KIND} problems of each kind are shown"
            yield Diagnostic("note", "too-many-problems", message)


def nearest(word: str, choices: Iterable[str], *, most: int = 1, cutoff: float = 0.6) -> list[str]:
    from difflib import get_close_matches  # Only a run that has found a mistake needs it.

    by_lower_case = {choice.lower(): choice for choice in choices}
    return [by_lower_case[match] for match in get_close_matches(word[:100].lower(), by_lower_case, most, cutoff)]


def did_you_mean(word: str, choices: Iterable[str], *, most: int = 1) -> str | None:
    """Return a hint that names the choices nearest to `word`, if any is near."""
    near = nearest(word, choices, most=most)
    return f"did you mean {listed(near)}?" if near else None


def listed(words: Sequence[object], conjunction: str = "or") -> str:
    """Join words for a message, as in: `a`, `b` or `c`."""
    *others, last = (f"`{word}`" for word in words)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
