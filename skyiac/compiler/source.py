"""Positions in a user's input, and the text there with every secret masked."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

from skyiac.compiler.credentials import is_credential_name, mask_credentials
from skyiac.compiler.webhooks import NOTIFY_KEY, mask_after_key, mask_urls

_MASK = "***"
_LONGEST_QUOTE = 80
_MAX_SEARCH_STEPS = 10**8
_ASSIGNMENT = re.compile(r"""\b(\w+)["']?[ \t]{0,80}[:=]""")
_SECRETS_KEY = re.compile(r"""\bsecr\w{0,5}["']?[ \t]{0,80}:""", re.IGNORECASE)  # Also when it is misspelt.
_VARIABLE_KEY = re.compile(r"(?![A-Z]{1,3}[0-9]+[A-Z]?$)[A-Z][A-Z0-9_]*")  # But not `H100`.
_LEADING_KEY = re.compile(r"""\s*(?:- +secrets:[\w.]+$|(?:- +)?["']?\w+["']?:(?=\s|$))""")
_FLOW_SCALAR = re.compile(r""" *(?:"[^"\\]*"|'[^']*'|[^"'\[{,}]*)(?= *(?:}|, *["']?\w+["']?:))""")
_URL_LOGIN = re.compile(r"(?<=://)(?!git@)[^/@\s$]{1,2000}(?=@[^/\s]{0,255}\.)")


def has_login(url: str) -> bool:
    return _URL_LOGIN.search(url) is not None


def without_credentials(text: str) -> str:
    """Return `text` with a `*` for each character of anything that looks like a credential."""
    return "\n".join(_mask_assignments(line, is_credential_name) for line in mask_credentials(text).split("\n"))


def quoted(text: str) -> str:
    """Return a user's text for a message: short, and without anything that looks like a credential."""
    text = without_credentials(text[:4000])
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"


def masked(key: str, data: Any) -> Any:
    """Return the JSON data under `key`, without anything that looks like a credential."""
    if data and (key in ("secrets", "managed_secrets") or is_credential_name(key)):
        return _MASK
    if key == "notify" and isinstance(data, dict) and data.get("url"):
        return data | {"url": _MASK}
    if isinstance(data, dict):  # A Pod's `env` is a list of `name` and `value`.
        return {k: masked(str(data.get("name", k)) if k == "value" else k, v) for k, v in data.items()}
    if isinstance(data, list):
        return [masked(key, item) for item in data]
    return mask_credentials(_URL_LOGIN.sub(_MASK, data)) if isinstance(data, str) else data


def masked_at(path: Sequence[str | int], data: Any) -> Any:
    """Return the JSON data at `path` of a task or a config, without anything that is or looks like a credential."""
    is_secret = "secrets" in path or tuple(path[-2:]) == ("notify", "url")
    return masked("secrets" if is_secret else str(path[-1]), data)


def _mask_assignments(line: str, is_secret: Callable[[str], bool]) -> str:
    """Mask logins in URLs, and what is assigned to a secret name: the rest of the line, unless it is in braces."""
    line = _URL_LOGIN.sub(lambda login: "*" * len(login[0]), mask_after_key(line))
    brace = line.find("{")
    parts, done = [], 0
    for assignment in _ASSIGNMENT.finditer(line):
        if assignment.start() >= done and is_secret(assignment[1]):
            value = _FLOW_SCALAR.match(line, assignment.end()) if 0 <= brace < assignment.start() else None
            end = value.end() if value else len(line)
            parts += [line[done : assignment.end()], _mask_value(line[assignment.end() : end])]
            done = end
    return "".join(parts) + line[done:]


def _stars(text: str) -> str:
    return text.replace(text.strip(), "*" * len(text.strip()))


def _mask_value(text: str) -> str:
    """Mask what follows a secret's key. A comment in place of the value stays."""
    return text if text.lstrip().startswith("# ") else _stars(text)


class Source:
    """The text of one file.

    Masking goes by the look of the text, not by its meaning, since a file that does not parse must be quoted too.
    """

    def __init__(self, name: str, text: str, origin: str | None = None) -> None:
        self.name = name
        self.text = text
        self.origin = origin
        self.may_be_quoted = True
        self._hides_variables = False
        self._secret_keys: set[str] = set()
        self._secret_texts: set[str] = set()
        self._shown: dict[int, str] = {}

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    def conceal(self, name: str, value: str = "") -> None:
        """Mask what is assigned to `name`, and `value` wherever it stands, unless it is short enough to be chance."""
        self._secret_keys.add(name)
        self._secret_texts.update(line.strip() for line in value.split("\n") if len(line.strip()) > 3)
        self._shown.clear()

    def conceal_variables(self) -> None:
        """Mask the value of every upper-case key, for when it is unknown which are secrets."""
        self._hides_variables = True
        self._shown.clear()

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _masked_lines(self) -> list[str]:
        return mask_credentials(self.text).split("\n")  # As a whole, since a private key takes many lines.

    def shown_line(self, number: int) -> str:
        """Return a line, counted from 1, with a `*` for each character that may be secret."""
        if number not in self._shown:
            self._shown[number] = self.without_secrets(self._mask_by_place(number - 1))
        return self._shown[number]

    def without_secrets(self, text: str) -> str:
        """Return `text` with each value that is known to be a secret masked."""
        if len(text) * len(self._secret_texts) > _MAX_SEARCH_STEPS:
            return _stars(text)
        for secret in sorted((secret for secret in self._secret_texts if secret in text), key=len, reverse=True):
            text = text.replace(secret, "*" * len(secret))
        return text

    def _is_secret(self, name: str) -> bool:
        is_variable = self._hides_variables and _VARIABLE_KEY.fullmatch(name)
        return bool(is_variable) or name in self._secret_keys or is_credential_name(name)

    def _mask_by_place(self, index: int) -> str:
        line = self._masked_lines[index]
        for depth, parent in enumerate(self._parents(index)):
            if any(map(self._is_secret, _ASSIGNMENT.findall(parent))):
                return _stars(line)
            if _SECRETS_KEY.search(parent):
                name = _LEADING_KEY.match(line) if depth == 0 else None
                return name[0] + _mask_value(line[name.end() :]) if name else _stars(line)
            if "otif" in parent and re.search(NOTIFY_KEY, parent):
                is_continued = any(re.match(r"\s*url\s*:", each) for each in islice(self._parents(index), depth))
                line = _stars(line) if is_continued else mask_urls(line)
        if section := _SECRETS_KEY.search(line):
            line = line[: section.end()] + _mask_value(line[section.end() :])
        return _mask_assignments(line, self._is_secret)

    def _parents(self, index: int) -> Iterator[str]:
        """Yield the lines that a line is indented under, nearest first."""
        while (index := self._parent_of[index]) >= 0:
            yield self.lines[index]

    @cached_property
    def _parent_of(self) -> list[int]:
        parents: list[int] = []
        above: list[tuple[float, int]] = [(-1, -1)]
        for index, line in enumerate(self.lines):
            content = line.lstrip()
            if content and not content.startswith("#"):
                # A list may stand at its key's own indentation.
                indentation = len(line.removesuffix(content).expandtabs()) + content.startswith("- ") / 2
                while above[-1][0] >= indentation:
                    above.pop()
                parents.append(above[-1][1])
                above.append((indentation, index))
            else:
                parents.append(above[-1][1])
        return parents


class Span(NamedTuple):
    """A range in a file, counted from 1 with the end excluded, or an input that has no lines, such as a flag."""

    file: str | None = None
    line: int | None = None
    column: int | None = None
    end_line: int | None = None
    end_column: int | None = None
    origin: str | None = None
    """What the place is, unless it is a task or volume file: `--gpus`, `user config`, `policy acme.Rules`."""
    source: Source | None = None
    set_by: Literal["config flag", "policy"] | None = None
    """Such a value may be private, so a published preview leaves it out."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)
        return f"{place} ({self.origin})" if place and self.origin else place or self.origin or "the defaults"


NOWHERE = Span()
