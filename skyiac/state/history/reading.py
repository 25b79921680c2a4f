"""Reads the history. One listing says which entries are wanted, and only those are fetched."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice

from skyiac.errors import SkyiacError
from skyiac.state import backend_status
from skyiac.state.backend import Backend
from skyiac.state.history.entry import FOLDER, HistoryEntry, stack_names_in
from skyiac.state.history.spool import left_in_spool
from skyiac.state.object_location import objects_of, shared_store
from skyiac.state.objects import DirectoryStore, ObjectStore

_PARALLEL_REQUESTS = 32


@dataclass(frozen=True)
class History:
    entries: list[HistoryEntry]
    """Oldest first."""
    is_cut: bool
    """Whether the limit has left out older ones."""
    warnings: list[str]


def read_history(backend: Backend, pattern: str | None = None, limit: int | None = None) -> History:
    """Returns the newest `limit` entries of the stacks that `pattern` matches, or of the whole backend."""
    if limit is not None and limit < 1:
        raise SkyiacError("usage", f"the limit of a history cannot be {limit}", "give 1 or more")
    # First, since an entry that leaves the spool meanwhile is then in the store.
    unsent = {entry.object_name: entry for _, entries in left_in_spool(backend) for entry in entries}
    objects = objects_of(backend)
    newest_first = sorted({*objects.names(FOLDER), *unsent}, reverse=True)
    if not newest_first:
        backend_status.read(backend).require_unmoved(backend)
    wanted = list(islice(matching(newest_first, pattern) if pattern else newest_first, limit and limit + 1))
    names, entries, warnings = wanted[:limit][::-1], [], []
    for name, content in zip(names, _fetch(objects, names), strict=True):
        try:
            entries.append(unsent.get(name) or HistoryEntry.from_stored(json.loads(content or b"")))
        except ValueError:
            warnings.append(f"{FOLDER}/{name} in {objects} is damaged, and is left out")
        except SkyiacError as error:
            warnings.append(f"{error.message}, and is left out; {error.hint}")
    if shared_store(backend) is None:
        warnings.append("this is only what was done on this machine; set `state.store` to share the history")
    return History(entries, len(wanted) > len(names), list(dict.fromkeys(warnings)))


def matching(newest_first: Iterable[str], pattern: str) -> Iterator[str]:
    """Yields the object names of the matching stacks, of their children, and of what they were before a rename."""
    former: set[str] = set()
    for object_name in newest_first:
        stacks = stack_names_in(object_name)
        if any(name in former or fnmatchcase(name, pattern) for name in stacks):
            former.update(other for other in stacks[1:] if not stacks[0].startswith(f"{other}."))
            yield object_name


def _fetch(objects: ObjectStore, names: list[str]) -> list[bytes | None]:
    keys = [f"{FOLDER}/{name}" for name in names]
    if isinstance(objects, DirectoryStore):  # Threads would only slow it down.
        return list(map(objects.get, keys))
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        return list(pool.map(objects.get, keys))
