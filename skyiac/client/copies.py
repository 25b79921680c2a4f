"""Copies files between this machine and a node, over any transport. The other end is `skyiac.runtime.files`."""

import io
import os
import posixpath
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import MappingProxyType

from skyiac.client import zipapp
from skyiac.client.paths import path_on_node
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.runtime.files.wire import CHUNK, TransferError, Wire

_NO_MOUNTS: Mapping[str, str] = MappingProxyType({})
_ADDED_ACTIONS = ("send-matches", "locate")
# The first release took any other action for `send`, and fails only because these have two arguments.
_SIGNS_OF_UNKNOWN_ACTION = ("needs a newer skyiac", "send_tree() takes")


def upload(node: Node, source: str, target: str, mounts: Mapping[str, str] = _NO_MOUNTS) -> None:
    """Copy a file or a whole directory to a node, as `cp -r` would. No ignore file applies."""
    os.stat(source)
    location = path_on_node(node, target, mounts) + ("/" if names_a_directory(target) else "")
    with open_transfer(node, "receive", location, name_of(source)) as wire:
        wire.send_tree(source)
        (blocked,) = wire.receive()
    refuse_if_blocked(blocked, target)


def download(node: Node, source: str, target: str, mounts: Mapping[str, str] = _NO_MOUNTS) -> None:
    """Copy a file or a whole directory from a node, as `cp -r` would. The node cannot write outside `target`."""
    from skyiac.runtime.files.destination import receive_copy

    location = path_on_node(node, source, mounts)
    with open_transfer(node, "send", location) as wire:
        copy = receive_copy(wire, target, name_on_node(node, source))
    refuse_if_blocked(copy.blocked, target)


@contextmanager
def open_transfer(node: Node, action: str, path: str, *arguments: str) -> Iterator[Wire]:
    """Run `files ACTION` on the node, and yield the stream to it."""
    with node.connect().spawn(zipapp.command(node, "files", action, path, *arguments)) as process:
        reader = io.BufferedReader(process.stream.makefile("rb", 0), CHUNK)
        writer = io.BufferedWriter(process.stream.makefile("wb", 0), CHUNK)
        try:
            yield Wire(reader, writer)
            process.wait()
        except (EOFError, ConnectionError):
            reason = process.wait().stderr.strip().rpartition("\n")[2] or "the transfer was cut off"
            if action in _ADDED_ACTIONS and any(sign in reason for sign in _SIGNS_OF_UNKNOWN_ACTION):
                fix = "`skyiac up` installs the agent that goes with this version of skyiac"
                raise SkyiacError(
                    "agent-mismatch", "the cluster's agent knows neither globs nor `--job`", fix
                ) from None
            full = any(sign in reason for sign in ("No space left", "quota exceeded", "disk is full"))
            hint = "free some space there, or leave files out with .skyignore" if full else None
            raise SkyiacError("transfer-failed", f"on node {node.ip}: {reason}", hint) from None
        except TransferError as error:
            raise SkyiacError("transfer-failed", str(error)) from None
        finally:
            with suppress(OSError):
                process.stream.shutdown(socket.SHUT_RDWR)  # Else closing would wait to send what is buffered.
            with suppress(OSError), reader, writer:
                pass


def name_of(source: str) -> str:
    """The name that a copy of `source` gets. It is `.` for `dir/.`, which copies the directory's contents."""
    name = posixpath.basename(source.rstrip("/"))
    return "." if name in ("", "..") else name


def name_on_node(node: Node, source: str) -> str:
    """As `name_of`, for a path on a node, where an empty one is the workdir."""
    return name_of(source if source.strip("~/") else {"": "sky_workdir", "~": node.home}.get(source[:1], source))


def names_a_directory(target: str) -> bool:
    return posixpath.basename(target) in ("", ".", "..", "~")


def refuse_if_blocked(blocked: Sequence[str], target: str) -> None:
    if blocked:
        listed = ", ".join(repr(path or target) for path in blocked[:5])
        raise SkyiacError(
            "transfer-failed",
            f"not copied, since {target} has a different type of file at: {listed}",
            "move what is in the way, or copy to another path",
        )
