"""The archive's objects, and the order that lets writers and the garbage collector work at once without a lock.

- `files/PACK.COPY` is the last part of a pack. Any before it are `files/PACK.COPY.N`, and are written first.
- `file-sets/OWNER@NAME@MANIFEST` lists the packs that a cluster needs for one set of files. It is never changed.
- `file-deletions/ID` lists the copies that a collector may be about to delete.

A writer writes its set, and then relies on no copy that is listed for deletion. A collector writes its list, and then
deletes nothing that a set names. So at least one of the two sees the other.
"""

import io
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from skyiac.errors import refuse_if_newer
from skyiac.state import documents
from skyiac.state.objects import ObjectStore

PACKS, SETS, DELETIONS = "files", "file-sets", "file-deletions"
_FORMAT = 1


class FileSet(NamedTuple):
    owner: str
    name: str
    manifest: str
    """The pack that lists its files."""

    @property
    def key(self) -> str:
        return f"{SETS}/{'@'.join(self)}"


def list_sets(objects: ObjectStore) -> list[FileSet]:
    return [FileSet(*name.split("@")) for name in sorted(objects.names(SETS)) if name.count("@") == 2]


def pack_of(name: str) -> str:
    return name.partition(".")[0]


def copy_of(name: str) -> str:
    return ".".join(name.split(".")[:2])


def copies_by_pack(names: Iterable[str]) -> dict[str, list[str]]:
    """Returns the complete copies among the names of objects."""
    found: dict[str, list[str]] = {}
    for name in (each for each in names if each.count(".") == 1):
        found.setdefault(pack_of(name), []).append(name)
    return found


def write_json(objects: ObjectStore, key: str, content: dict[str, Any]) -> None:
    objects.put(key, io.BytesIO(json.dumps({"format": _FORMAT, **content}).encode()))


def read_json(objects: ObjectStore, key: str) -> dict[str, Any]:
    """Returns nothing for an object that is gone or damaged."""
    content = documents.read(objects, key)
    if not isinstance(content.get("format"), int):
        return {}
    refuse_if_newer(content["format"], _FORMAT, f"{objects}/{key}")
    return content
