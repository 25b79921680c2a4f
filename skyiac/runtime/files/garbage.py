"""`collect AGENT_DIR` deletes from the head's store the versions that the agent no longer needs."""

from __future__ import annotations

import fcntl
import stat
from contextlib import closing, suppress

from skyiac.runtime.daemons import ask
from skyiac.runtime.directory import AgentDirectory, remove
from skyiac.runtime.files import trees
from skyiac.runtime.files.store import Store
from skyiac.runtime.files.versions import Version, stored_ids
from skyiac.runtime.wire import AgentError


def main(path: str) -> None:
    directory = AgentDirectory(path)
    # What fails now is tried again when the next version falls out of use.
    with suppress(OSError, AgentError), closing(Store(directory)) as store, store.locked(fcntl.LOCK_EX):
        # Asked under the lock, so that no upload has a version that the agent does not know yet.
        needed = set(ask(directory, "needed-versions")["versions"])
        stored = stored_ids(directory)
        reachable = _reachable(store, [Version.load(directory, each) for each in needed & stored])
        for version_id in stored - needed:
            remove(f"{directory.versions}/{version_id}")
        store.keep_only(reachable)


def _reachable(store: Store, versions: list[Version]) -> set[str]:
    found: set[str] = set()
    entries = [part["entry"] for version in versions for part in version.parts if part["entry"]]
    while entries:
        level = list({content for mode, content in entries if stat.S_ISDIR(mode)} - found)
        found.update(content for mode, content in entries if not stat.S_ISLNK(mode))
        entries = [child[1:] for chunks in store.read(level) for child in trees.children_of(b"".join(chunks))]
    return found
