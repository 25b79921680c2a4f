"""Writes to stdout what a running agent's queue has gained since the last backup, and the files of its versions."""

from __future__ import annotations

import fcntl
import json
import stat
import time
from contextlib import closing
from typing import Sequence

from skyiac.runtime import daemons, export
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.export import Messages
from skyiac.runtime.files import trees
from skyiac.runtime.files.store import Store
from skyiac.runtime.files.versions import Version, stored_ids
from skyiac.runtime.head.schema import STATE
from skyiac.runtime.ranges import ids_in
from skyiac.runtime.wire import AgentError

_BLOCK_SIZE = 1 << 20
_FILES_IN_A_MESSAGE = 2000
_IDS_IN_A_REQUEST = 1000
_MOST_PASSES = 5
_ENDED_AT = STATE.index("ended_at")


def changes(agent_dir: str, queue: str | None, position: Sequence[int], log_limit: int, known: Sequence[str]) -> None:
    """`queue` and `position` are those of the last backup, which has the versions `known`."""
    export.send(_changes(AgentDirectory(agent_dir), queue, position, log_limit, set(known)))


def contents(agent_dir: str, ids: Sequence[str]) -> None:
    export.send(_contents(AgentDirectory(agent_dir), ids))


def _changes(
    directory: AgentDirectory, queue: str | None, position: Sequence[int], log_limit: int, known: set[str]
) -> Messages:
    facts = daemons.ask(directory, "backup-facts")
    ended: set[int] = set()
    goes_on = queue == facts["queue"] and _ends_a_line(directory.ledger, *position)
    yield {"kind": "start", "goes_on": goes_on}, b""
    settings, offset = directory.read_settings(), position[0] if goes_on else 0
    nodes = settings.describe([False] * len(settings.members))["nodes"]
    for passes_left in reversed(range(_MOST_PASSES)):
        yield {"kind": "head", "key": _key(directory), "nodes": nodes}, b""
        with_secrets: set[int] = set()
        yield from _lines(directory.ledger, offset, facts["position"][0], ended, with_secrets)
        for message, encrypted in _secrets(directory, sorted(with_secrets)):
            with_secrets.difference_update(ids_in(message["jobs"]))
            yield message, encrypted
        if not (with_secrets and passes_left):
            break
        # The others have succeeded meanwhile, and the backup must say so.
        offset, facts = facts["position"][0], daemons.ask(directory, "backup-facts")
    yield from export.log_messages(directory, sorted(ended), log_limit, ())
    facts["versions"] = sorted(stored_ids(directory).intersection(facts["versions"]))
    if facts["unfinished"]:
        yield from _listings(directory, [each for each in facts["versions"] if each not in known])
    yield {**facts, "kind": "facts", "at": time.time()}, b""


def _ends_a_line(path: str, offset: int, checksum: int) -> bool:
    """Whether the ledger is still the one that was read up to there. A repair writes it anew."""
    with open(path, "rb") as ledger:
        ledger.seek(end := max(offset - 1, 0))
        if ledger.read(1) != b"\n":
            return False
        while end:
            ledger.seek(start := max(end - _BLOCK_SIZE, 0))
            if (found := ledger.read(end - start).rfind(b"\n")) >= 0:
                ledger.seek(start + found + 1)
                return ledger.read(8) == b"%08x" % checksum
            end = start
    return False


def _key(directory: AgentDirectory) -> str | None:
    try:
        with open(directory.secrets_key, "rb") as file:
            return file.read().hex()
    except FileNotFoundError:
        return None


def _lines(path: str, offset: int, end: int, ended: set[int], with_secrets: set[int]) -> Messages:
    """A part of the ledger. It notes which jobs end there, and which are given secrets that they still have."""
    pending = bytearray()
    with open(path, "rb") as ledger:
        ledger.seek(offset)
        while offset < end:
            if not (line := ledger.readline(end - offset)).endswith(b"\n"):
                raise AgentError("node-error", "the queue's ledger changed while it was read")
            record = json.loads(line[9:]) if offset else {}  # The first line is its header.
            states = (*record.get("states", ()), *record.get("states_v2", ()))
            ended.update(row[-1] for row in states if row[_ENDED_AT])
            with_secrets.update(job_id for (job_id,) in record.get("with_secrets", ()))
            with_secrets.difference_update(job_id for (job_id,) in record.get("without_secrets", ()))
            offset += len(line)
            pending += line
            while len(pending) >= _BLOCK_SIZE or (pending and offset == end):
                yield {"kind": "ledger"}, bytes(pending[:_BLOCK_SIZE])
                del pending[:_BLOCK_SIZE]


def _secrets(directory: AgentDirectory, ids: list[int]) -> Messages:
    while ids:
        page = daemons.ask(directory, "backup-secrets", ids=ids[:_IDS_IN_A_REQUEST])
        yield from (({"kind": "secrets", "jobs": jobs}, bytes.fromhex(text)) for text, jobs in page["secrets"].items())
        del ids[: page["looked_at"]]


def _listings(directory: AgentDirectory, version_ids: Sequence[str]) -> Messages:
    """For each version its files, tree by tree, and then its parts."""
    if not version_ids:
        return
    with closing(Store(directory)) as store, store.locked(fcntl.LOCK_SH):
        for version_id in stored_ids(directory).intersection(version_ids):
            version = Version.load(directory, version_id)
            for index, part in enumerate(version.parts):
                listing = trees.flatten(part["entry"], store.read) if part["entry"] else {}
                files = [
                    (path, mode, content, store.size_of(content) if stat.S_ISREG(mode) else 0)
                    for path, (mode, content) in sorted(listing.items())
                ]
                for start in range(0, len(files), _FILES_IN_A_MESSAGE):
                    yield {"kind": "tree", "part": index, "files": files[start : start + _FILES_IN_A_MESSAGE]}, b""
            yield {"kind": "version", "id": version_id, "parts": version.parts}, b""


def _contents(directory: AgentDirectory, ids: Sequence[str]) -> Messages:
    """Each file in pieces, of which the last is empty."""
    with closing(Store(directory)) as store, store.locked(fcntl.LOCK_SH):
        if store.missing(ids):
            raise AgentError("unknown-version", "the head no longer has that version of the files")
        for chunks in store.read(ids):
            yield from (({"kind": "data"}, chunk) for chunk in chunks if chunk)
            yield {"kind": "data"}, b""
