"""The protocol of `ssh` between a cluster's pods: frames over TLS, with the cluster's certificate at both ends."""

from __future__ import annotations

import asyncio
import ssl
import struct
from typing import Any

PORT = 19022
CHUNK = 1 << 16
COMMAND, STDIN, STDOUT, STDERR, EXIT = range(5)
"""The kinds of frame. An empty `STDIN` ends the input."""

_CERTIFICATE = "/skyiac/keys/peers.pem"
_HEADER = struct.Struct(">BI")


def tls(protocol: Any) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(_CERTIFICATE)
    context.load_cert_chain(_CERTIFICATE)
    return context


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._sending = asyncio.Lock()

    async def send(self, kind: int, data: bytes) -> None:
        async with self._sending:
            self._writer.write(_HEADER.pack(kind, len(data)) + data)
            await self._writer.drain()

    async def receive(self) -> tuple[int, bytes]:
        """The next frame's kind and data. Raises `EOFError` or `OSError` once the other end has gone."""
        kind, size = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
        return kind, await self._reader.readexactly(size)

    def close(self) -> None:
        self._writer.close()
