"""Moves files between this machine and nodes, over any transport. The other end is `skyiac.runtime.files`."""

import hashlib
import io
import json
import os
import posixpath
import socket
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from skyiac.client import zipapp
from skyiac.client.paths import path_on_node
from skyiac.errors import SkyiacError
from skyiac.filetree import Entry, FileTree
from skyiac.remote.node import Node
from skyiac.runtime.files.wire import CHUNK, TransferError, Wire

_NO_MOUNTS: Mapping[str, str] = MappingProxyType({})
_NODES_AT_ONCE = 32
_SECOND_NS = 10**9


@dataclass(frozen=True)
class SyncReport:
    """What changed on any node. Paths start from the destination, and `.` is the destination itself."""

    written: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()
    """Not written, since a job has put something of another kind there, such as a link in place of a directory."""
    bytes_sent: int = 0

    @property
    def changed(self) -> bool:
        return bool(self.written or self.removed)


def sync(
    nodes: Sequence[Node], tree: FileTree, destination: str, mounts: Sequence[Mapping[str, str]] = ()
) -> SyncReport:
    """Carry the changes that `tree` has had since its last sync to `destination` on every node.

    What a job wrote stays, in a file that was sent too, until the source has a new version of that very file.
    """
    places = [path_on_node(node, destination, mounts[rank] if mounts else {}) for rank, node in enumerate(nodes)]
    with ThreadPoolExecutor(_NODES_AT_ONCE) as pool:
        reports = list(pool.map(lambda node, place: _sync_node(node, tree, place), nodes, places))
    return SyncReport(
        written=tuple(sorted({path or "." for report in reports for path in report.written})),
        removed=tuple(sorted({path or "." for report in reports for path in report.removed})),
        blocked=tuple(sorted({path or "." for report in reports for path in report.blocked})),
        bytes_sent=sum(report.bytes_sent for report in reports),
    )


def upload(node: Node, source: str, target: str, mounts: Mapping[str, str] = _NO_MOUNTS) -> None:
    """Copy a file or a whole directory to a node, as `cp -r` would. No ignore file applies."""
    os.stat(source)
    place = path_on_node(node, target, mounts) + ("/" if _names_a_directory(target) else "")
    with _speaking_to(node, "receive", place, _name_of(source)) as wire:
        wire.send_tree(source)
        (blocked,) = wire.receive()
    _refuse_if_blocked(blocked, target)


def download(node: Node, source: str, target: str, mounts: Mapping[str, str] = _NO_MOUNTS) -> None:
    """Copy a file or a whole directory from a node, as `cp -r` would. The node cannot write outside `target`."""
    from skyiac.runtime.files.destination import receive_copy

    place = path_on_node(node, source, mounts)
    with _speaking_to(node, "send", place) as wire:
        copy = receive_copy(wire, target, _name_of(source if source.strip("~/") else place))
    _refuse_if_blocked(copy.blocked, target)


def _sync_node(node: Node, tree: FileTree, destination: str) -> SyncReport:
    with _speaking_to(node, "sync", destination, f"{node.agent_dir}/sync") as wire:
        fingerprint = _fingerprint(tree.entries)  # The scan runs while the node starts up and checks its side.
        wire.send(fingerprint)
        wire.flush()
        if wire.receive() == [fingerprint]:
            return SyncReport()
        with tree.reading():
            _send_changes(wire, tree, {path: record for path, *record in wire.receive_until_end()})
        outcomes: dict[str, list[str]] = {"written": [], "removed": [], "blocked": []}
        for outcome, paths in wire.receive_until_end():
            outcomes[outcome] += paths
    written, removed, blocked = map(tuple, outcomes.values())
    return SyncReport(written, removed, blocked, wire.bytes_sent)


def _send_changes(wire: Wire, tree: FileTree, sent: dict[str, list[Any]]) -> None:
    kinds = {entry.path: stat.S_IFMT(entry.mode) for entry in tree.entries}
    for path in sorted(sent, reverse=True):  # What a directory holds goes before it.
        if path not in kinds or stat.S_ISDIR(kinds[path]) != stat.S_ISDIR(sent[path][0]):
            wire.send("remove", path)
            del sent[path]
    for entry in tree.entries:
        stamp, record = _stamp(entry), sent.get(entry.path)
        if record and stamp and record[:2] == [entry.mode, stamp]:
            continue
        with suppress(FileNotFoundError):  # Gone since the scan.
            if record and _has_content(tree.locate(entry), entry, *record):
                wire.send("restamp", entry.path, entry.mode, stamp)
            else:
                wire.send_entry(entry.path, tree.locate(entry), entry.mode, stamp)
    wire.send("end")
    wire.flush()


def _stamp(entry: Entry) -> str:
    """Differs after any change to a file. Empty where it might not: a clock of whole seconds, just after a write."""
    if stat.S_ISDIR(entry.mode):
        return "directory"
    return "" if _is_too_fresh(entry) else f"{entry.size}:{entry.mtime_ns}:{entry.ctime_ns}"


def _is_too_fresh(entry: Entry) -> bool:
    return entry.ctime_ns % _SECOND_NS == 0 and time.time_ns() - entry.ctime_ns < 3 * _SECOND_NS


def _fingerprint(entries: list[Entry]) -> str:
    if _is_too_fresh(max(entries, key=lambda entry: entry.ctime_ns)):
        return os.urandom(16).hex()
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()


def _has_content(source: str, entry: Entry, mode: int, stamp: str, content: str, size: int, mtime_ns: int) -> bool:
    """Whether only the times differ from a record's, as in a fresh checkout."""
    if stat.S_ISLNK(entry.mode):
        return stat.S_ISLNK(mode) and os.readlink(source) == content
    if not stat.S_ISREG(entry.mode) or not stat.S_ISREG(mode) or entry.size != size:
        return False
    digest = hashlib.sha256()
    with open(source, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
    return digest.hexdigest() == content


@contextmanager
def _speaking_to(node: Node, action: str, path: str, *arguments: str) -> Iterator[Wire]:
    with node.connect().spawn(zipapp.command(node, "files", action, path, *arguments)) as process:
        reader = io.BufferedReader(process.stream.makefile("rb", 0), CHUNK)
        writer = io.BufferedWriter(process.stream.makefile("wb", 0), CHUNK)
        try:
            yield Wire(reader, writer)
            process.wait()
        except (EOFError, ConnectionError):
            reason = process.wait().stderr.strip().rpartition("\n")[2] or "the transfer was cut off"
            full = "No space left" in reason or "quota exceeded" in reason
            hint = "free some space there, or leave files out with .skyignore" if full else None
            raise SkyiacError("transfer-failed", f"on node {node.ip}: {reason}", hint) from None
        except TransferError as error:
            raise SkyiacError("transfer-failed", str(error)) from None
        finally:
            with suppress(OSError):
                process.stream.shutdown(socket.SHUT_RDWR)  # Else closing would wait to send what is buffered.
            with suppress(OSError), reader, writer:
                pass


def _name_of(source: str) -> str:
    """`.` for `dir/.`, which copies what the directory holds."""
    name = posixpath.basename(source.rstrip("/"))
    return "." if name in ("", "..") else name


def _names_a_directory(target: str) -> bool:
    return posixpath.basename(target) in ("", ".", "..", "~")


def _refuse_if_blocked(blocked: Sequence[str], target: str) -> None:
    if blocked:
        listed = ", ".join(repr(path or target) for path in blocked[:5])
        raise SkyiacError(
            "transfer-failed",
            f"not copied, since {target} has something of another kind in that place: {listed}",
            "move what is in the way, or copy to another path",
        )
