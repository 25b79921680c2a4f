"""Messages, as client, agents and supervisor exchange them: two lengths, a JSON object, and raw bytes.

A receiver ignores keys that it does not know, so adding one needs no new `PROTOCOL`.
"""

from __future__ import annotations

import json
import os
import socket
import struct
from typing import Any, Callable, Dict

PROTOCOL = 1
MAX_MESSAGE = 16 << 20
MAX_JOBS = 100_000
"""The most jobs in one submission."""
HEADER = struct.Struct(">II")
BRIDGE_READY = b"\0skyiac bridge\0"
"""Precedes a bridge's first message. Anything before it is the output of a login script."""

Message = Dict[str, Any]

parse_json = json.JSONDecoder().raw_decode
"""Gives the value and where it ends. It is faster than `json.loads`, since it allows no space before the value."""
to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class AgentError(Exception):
    """An error for the user, which the client raises as a `SkyiacError` with the same fields."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.reply = {"error": {"code": code, "message": message, "hint": hint}}


def encode(message: Message, payload: bytes = b"") -> bytes:
    text = to_json(message).encode()
    return HEADER.pack(len(text), len(payload)) + text + payload


def take(buffer: bytearray) -> tuple[Message, bytes] | None:
    """Remove and return the first message in `buffer`, if it is complete. Raises `ValueError` if it is malformed."""
    if len(buffer) < HEADER.size:
        return None
    text_size, payload_size = HEADER.unpack_from(buffer)
    if text_size + payload_size > MAX_MESSAGE:
        raise ValueError("oversized message")
    middle = HEADER.size + text_size
    end = middle + payload_size
    if len(buffer) < end:
        return None
    try:
        message, _ = parse_json(buffer[HEADER.size : middle].decode())
    except RecursionError:
        message = None
    if not isinstance(message, dict):
        raise ValueError("malformed message")
    payload = bytes(buffer[middle:end]) if payload_size else b""
    del buffer[:end]
    return message, payload


def receive(stream: socket.socket) -> tuple[Message, bytes]:
    """Block for the one reply to a request."""
    buffer = bytearray()
    while (reply := take(buffer)) is None:
        data = stream.recv(1 << 16)
        if not data:
            raise ConnectionResetError("the connection was closed")
        buffer += data
    return reply


def dial(path: str, timeout: float | None = None) -> socket.socket:
    stream = socket.socket(socket.AF_UNIX)
    stream.settimeout(timeout)
    try:
        _by_short_path(stream.connect, path)
    except OSError:
        stream.close()
        raise
    return stream


def listen(path: str) -> socket.socket:
    """Listen on a unix socket, replacing a stale one. The caller must hold the lock that guards `path`."""
    if os.path.lexists(path):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    _by_short_path(listener.bind, path)
    os.chmod(path, 0o600)
    listener.listen(1024)
    listener.setblocking(False)
    return listener


def _by_short_path(action: Callable[[str], None], path: str) -> None:
    """Call `action` with an alias of `path` that fits in a socket address, which holds about 100 bytes."""
    directory, name = os.path.split(path)
    if len(os.fsencode(path)) < 100:
        action(path)
    elif os.path.isdir("/proc/self/fd"):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            action(f"/proc/self/fd/{descriptor}/{name}")
        finally:
            os.close(descriptor)
    else:
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
            os.symlink(directory, f"{scratch}/to")
            action(f"{scratch}/to/{name}")
