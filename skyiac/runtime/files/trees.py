"""A directory as a hash tree, so that two versions of it share all but the directories above what differs."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from typing import Callable, Dict, Iterable, Iterator, Sequence, Tuple

Entry = Tuple[int, str]
"""An `st_mode`, and the id of a file's content or a link's target. A directory has its tree's id, or none."""
Listing = Dict[str, Entry]
"""Entries by their path from the root, which is the empty path."""
Read = Callable[[Sequence[str]], Iterator[Iterable[bytes]]]
"""A function that yields the content of each id in turn. Each must be consumed before the next."""

_HEADER = b"skyiac tree 1\n"
_encode = json.JSONEncoder(separators=(",", ":")).encode


def build(listing: Listing) -> tuple[Entry, dict[str, bytes]]:
    """The root's entry, and all trees by id, with children before their parents."""
    children: dict[str, list[tuple[str, int, str]]] = {}
    trees = {}
    for path in sorted(listing, reverse=True):
        mode, content = listing[path]
        if stat.S_ISDIR(mode):
            tree = _HEADER + _encode(children.pop(path, [])).encode()
            content = hashlib.sha256(tree).hexdigest()
            trees[content] = tree
        parent, _, name = path.rpartition("/")
        children.setdefault(parent, []).append((name, mode, content))
    return (mode, content), trees


def children_of(tree: bytes) -> list[tuple[str, int, str]]:
    children: list[tuple[str, int, str]] = json.loads(tree[len(_HEADER) :])
    return children


def flatten(root: Entry, read: Read) -> Listing:
    """The reverse of `build`. It reads one level at a time, since a read may be a request to the head."""
    listing = {"": (root[0], "" if stat.S_ISDIR(root[0]) else root[1])}
    level = [("", root[1])] if stat.S_ISDIR(root[0]) else []
    while level:
        below = []
        for (prefix, _), chunks in zip(level, read([tree for _, tree in level])):
            for name, mode, content in children_of(b"".join(chunks)):
                if stat.S_ISDIR(mode):
                    below.append((f"{prefix}{name}/", content))
                listing[prefix + name] = mode, "" if stat.S_ISDIR(mode) else content
        level = below
    return listing


def walk(root: str) -> Iterator[str]:
    """All paths under a directory of this node, its own included."""
    yield ""
    for directory, directories, files in os.walk(root):
        yield from (f"{directory}/{name}"[len(root) + 1 :] for name in directories + files)


def describe(root: str, paths: Iterable[str]) -> Listing:
    """The entries of those `paths` that are files, links or directories."""
    listing = {}
    for path in paths:
        location = f"{root}/{path}" if path else os.path.realpath(root)
        mode = os.lstat(location).st_mode if os.path.lexists(location) else 0
        if stat.S_ISREG(mode):
            listing[path] = mode, hash_file(location)
        elif stat.S_ISLNK(mode):
            listing[path] = mode, os.readlink(location)
        elif stat.S_ISDIR(mode):
            listing[path] = mode, ""
    return listing


def hash_file(path: str) -> str:
    digest = hashlib.sha256()
    for chunk in read_file(path):
        digest.update(chunk)
    return digest.hexdigest()


def read_file(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        yield from iter(lambda: file.read(1 << 18), b"")
