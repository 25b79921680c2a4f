"""Reads the files that people write."""

import json
from pathlib import Path
from typing import Any

from skyiac.compiler.diagnostics import InvalidInputError, did_you_mean
from skyiac.compiler.front.encoding import MAX_BYTES, to_source
from skyiac.compiler.source import Source, Span


def locate(name: str, cwd: Path) -> Path:
    return cwd / (Path.home() / name[2:] if name.startswith("~/") else name)


def read_source(name: str, cwd: Path, origin: str | None = None) -> Source:
    """The text of the file `name`, which stays as it was given in every diagnostic."""
    source = to_source(read_bytes(name, cwd, MAX_BYTES + 1, origin), name, origin)
    source.may_be_quoted = not _leads_away(locate(name, cwd))
    return source


def read_bytes(name: str, cwd: Path, limit: int, origin: str | None = None) -> bytes:
    """At most `limit` bytes of the file `name`."""
    path, span = locate(name, cwd), Span(name, origin=origin)
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except FileNotFoundError:
        raise InvalidInputError.at(span, "file-not-found", f"{name} does not exist", _similar_file(path)) from None
    except OSError as error:
        message = f"{name} cannot be read: {(error.strerror or 'unknown cause').lower()}"
        raise InvalidInputError.at(span, "unreadable-file", message, "name a file that you may read") from None


def read_json(name: str, cwd: Path, named_at: Span) -> Any:
    """The content of a policy's schema."""
    try:
        return json.loads(read_source(name, cwd).text)
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InvalidInputError.at(named_at, "policy-invalid", f"{name} is not valid JSON{where}", "mend it") from None


def _leads_away(path: Path) -> bool:
    """Whether the file is a link to somewhere else. A pull request could aim one at a credential, to see it quoted."""
    if not path.is_symlink() or path.is_relative_to("/dev"):
        return False
    target = path.resolve()
    return not target.is_relative_to(path.parent.resolve()) or target.suffix not in (".yaml", ".yml")


def _similar_file(path: Path) -> str:
    try:
        hint = did_you_mean(path.name, [sibling.name for sibling in path.parent.iterdir() if sibling.name != path.name])
    except OSError:
        hint = None
    return hint or "a relative path starts from the current directory"
