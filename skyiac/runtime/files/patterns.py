"""Expands the globs of `cp`, without a shell. A name that exists as it is written is no pattern."""

from __future__ import annotations

import os
import stat
from fnmatch import fnmatchcase

from skyiac.runtime.files.wire import TYPE_CHECKING, Wire

if TYPE_CHECKING:
    from typing import Iterator, Mapping, Sequence


def has_wildcard(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def expand(pattern: str) -> dict[str, str]:
    """The paths that match, each by its part from the first wildcard on, which no two of them share.

    A final slash matches only directories. A match inside another is left out, since it is copied with that.
    """
    parts = [part for part in pattern.split("/") if part]
    base = "/" if pattern.startswith("/") else "."
    while parts and (not has_wildcard(parts[0]) or os.path.lexists(os.path.join(base, parts[0]))):
        base = os.path.join(base, parts.pop(0))
    found = {"/".join(names) for names in _walk(base, parts)} if parts else set()
    found = {name for name in found if (os.path.isdir if pattern.endswith("/") else _can_copy)(f"{base}/{name}")}
    return {name: os.path.join(base, name) for name in sorted(found) if found.isdisjoint(parents(name))}


def may_match(pattern: str, name: str, *, is_directory: bool) -> bool:
    """Whether `send_matches` could send `name` for `pattern`, on any filesystem."""
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    starts = (index for index, part in enumerate(parts) if has_wildcard(part))
    return any(_may_match(parts[start:], name.split("/"), is_directory) for start in starts)


def _may_match(parts: Sequence[str], names: Sequence[str], is_directory: bool) -> bool:
    if not parts or not names:
        return not parts or is_directory
    if parts[0] == "**" and parts[1:]:
        is_deeper = _fits(names[0], "*") and _may_match(parts, names[1:], is_directory)
        return is_deeper or _may_match(parts[1:], names, is_directory)
    return (names[0] == parts[0] or _fits(names[0], parts[0])) and _may_match(parts[1:], names[1:], is_directory)


def send_matches(wire: Wire, matches: Mapping[str, str]) -> None:
    """Send the result of `expand`, as `Wire.send_tree` would a directory that held nothing else."""
    wire.send_entry("", "", stat.S_IFDIR)
    sent: set[str] = set()
    for name, path in matches.items():
        for parent in parents(name):
            if parent not in sent:
                sent.add(parent)
                wire.send_entry(parent, "", os.stat(path[: -len(name)] + parent).st_mode)
        wire.send_entries(name, os.path.realpath(path) if os.path.exists(path) else path)
    wire.send("end")
    wire.flush()


def _walk(directory: str, parts: Sequence[str]) -> Iterator[tuple[str, ...]]:
    if not parts:
        yield ()
        return
    part, rest = parts[0], parts[1:]
    if os.path.lexists(f"{directory}/{part}"):
        names = [part]
    elif part == "**" and rest:
        yield from _walk(directory, rest)
        names = [name for name in _matching(directory, "*") if not os.path.islink(f"{directory}/{name}")]
        rest = parts
    else:
        names = _matching(directory, part) if has_wildcard(part) else []
    for name in names:
        for below in _walk(f"{directory}/{name}", rest):
            yield below if name == "." else (name, *below)


def _matching(directory: str, part: str) -> list[str]:
    try:
        names = os.listdir(directory)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name for name in names if _fits(name, part)]


def _fits(name: str, part: str) -> bool:
    return fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))


def _can_copy(path: str) -> bool:
    """Whether it is no socket, pipe or device, nor a link to one."""
    return os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)


def parents(name: str) -> list[str]:
    return [name[:index] for index, character in enumerate(name) if character == "/"]
