"""Places in a user's input, and the text there as it may be shown: with every secret masked."""

import re
from functools import cached_property
from typing import Any, NamedTuple

_MASK = "***"
_CREDENTIAL_ENDING = "(?i:_TOKEN|_API_KEY|PASSWORD)"
_ASSIGNS = r"""["']?[ \t]*[:=]"""
_SECRETS_KEY = rf"(?i:secre\w?\w?){_ASSIGNS}"  # Also when it is misspelt.
_LEADING_KEY = re.compile(r"""\s*(?:- +secrets:[\w.]+$|(?:- +)?["']?\w+["']?:(?=\s|$))""")
_URL_LOGIN = re.compile(r"(?<=://)(?!git@)[^/@\s$]{1,2000}(?=@[^/\s]*\.)")
_LONGEST_QUOTE = 60


def is_credential_name(name: str) -> bool:
    return re.search(f"{_CREDENTIAL_ENDING}$", name) is not None


def has_login(url: str) -> bool:
    return _URL_LOGIN.search(url) is not None


def quoted(text: str) -> str:
    """A user's text for a message: short, and without anything that looks like a credential."""
    text = _mask_after(f"{_CREDENTIAL_ENDING}{_ASSIGNS}", _mask_logins(text[:4000]))
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"


def masked(key: str, data: Any) -> Any:
    """The JSON data under `key`, without anything that looks like a credential."""
    if data and (key in ("secrets", "managed_secrets") or is_credential_name(key)):
        return _MASK
    if isinstance(data, dict):  # A Pod's `env` is a list of `name` and `value`.
        return {k: masked(str(data.get("name", k)) if k == "value" else k, v) for k, v in data.items()}
    if isinstance(data, list):
        return [masked(key, item) for item in data]
    return _URL_LOGIN.sub(_MASK, data) if isinstance(data, str) else data


def _mask_logins(text: str) -> str:
    return _URL_LOGIN.sub(lambda login: "*" * len(login[0]), text)


def _mask_after(pattern: str, line: str) -> str:
    found = re.search(pattern, line)
    return _mask_from(found.end(), line) if found else line


def _mask_from(start: int, line: str) -> str:
    value = line[start:].lstrip()
    return line if value.startswith("# ") else line[: len(line) - len(value)] + "*" * len(value.rstrip())


class Source:
    """The text of one file.

    Masking goes by the look of the text, not by its meaning, since a file that does not parse must be quoted too.
    """

    def __init__(self, name: str, text: str, origin: str | None = None) -> None:
        self.name = name
        self.text = text
        self.origin = origin
        self._secret_keys = {_CREDENTIAL_ENDING}
        self._secret_texts: set[str] = set()

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    def conceal_key(self, name: str) -> None:
        """Mask whatever is assigned to `name`."""
        self._secret_keys.add(rf"\b{re.escape(name)}")

    def conceal_variables(self) -> None:
        """Mask the value of every upper-case key, for when nobody can tell which are secrets."""
        self._secret_keys.add(r"\b[A-Z][A-Z0-9_]*")

    def conceal_text(self, secret: str) -> None:
        """Mask `secret` wherever it stands, such as at an anchor. A very short one would mask harmless text."""
        self._secret_texts.update(line.strip() for line in secret.split("\n") if len(line.strip()) > 3)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def shown_line(self, number: int) -> str:
        """A line, counted from 1, with a `*` for each character that may be secret."""
        line = self.lines[number - 1]
        secret_key = f"(?:{'|'.join(sorted(self._secret_keys))}){_ASSIGNS}"
        for depth, parent in enumerate(self._parents(number - 1)):
            if re.search(secret_key, parent):
                return _mask_from(0, line)
            if re.search(_SECRETS_KEY, parent):
                name = _LEADING_KEY.match(line) if depth == 0 else None
                return _mask_from(name.end() if name else 0, line)
        line = _mask_after(_SECRETS_KEY, _mask_after(secret_key, _mask_logins(line)))
        for secret in self._secret_texts:
            line = line.replace(secret, "*" * len(secret))
        return line

    def _parents(self, index: int) -> list[str]:
        """The lines that a line is indented under, nearest first."""
        parents = []
        while (index := self._parent_of[index]) >= 0:
            parents.append(self.lines[index])
        return parents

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
