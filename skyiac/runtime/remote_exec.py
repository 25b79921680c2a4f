"""Runs a command on another node, as `ssh` would: frames over TLS, with the cluster's certificate at both ends."""

from __future__ import annotations

import asyncio
import os
import select
import signal
import ssl
import struct
import threading
from contextlib import suppress
from typing import Any, Callable, NoReturn

COMMAND, STDIN, STDOUT, STDERR, EXIT = range(5)
"""The kinds of frame. An empty `STDIN` ends the input."""

_CHUNK = 1 << 16
_HEADER = struct.Struct(">BI")


def tls(protocol: Any, certificate: str) -> ssl.SSLContext:
    """`certificate` is a file with a key and its self-signed certificate. Only a peer that has both is accepted."""
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(certificate)
    context.load_cert_chain(certificate)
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


async def attach(link: Link, *, has_input: bool) -> NoReturn:
    """The caller's end: join this process's streams to the command's, and exit with its code."""
    loop = asyncio.get_running_loop()
    if has_input:
        threading.Thread(target=_send_input, args=(link, loop), daemon=True).start()
    else:
        await link.send(STDIN, b"")
    while True:
        kind, data = await link.receive()
        if kind == EXIT:
            os._exit(data[0])  # At once: the thread may be in the middle of a read.
        await loop.run_in_executor(None, _write, 1 if kind == STDOUT else 2, data)


def _send_input(link: Link, loop: asyncio.AbstractEventLoop) -> None:
    data = None
    while data != b"":
        try:
            select.select([0], [], [])  # A caller such as rsync makes its pipes non-blocking.
            data = os.read(0, _CHUNK)
        except OSError:
            data = b""
        with suppress(OSError):
            asyncio.run_coroutine_threadsafe(link.send(STDIN, data), loop).result()


def _write(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        with suppress(BlockingIOError):
            data = data[os.write(descriptor, data) :]


async def start(*argv: str, cwd: str, env: dict[str, str]) -> asyncio.subprocess.Process:
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(
        *argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, start_new_session=True
    )


async def supervise(
    link: Link, process: asyncio.subprocess.Process, on_input: Callable[[], object] = lambda: None
) -> None:
    """The server's end: relay a command's streams. Kill it if the caller disconnects, so that nothing is left."""
    assert process.stdout
    assert process.stderr
    feeding = asyncio.ensure_future(_feed(link, process, on_input))
    output = asyncio.gather(_relay(process.stdout, link, STDOUT), _relay(process.stderr, link, STDERR))
    ending = asyncio.gather(output, process.wait())
    either: list[asyncio.Future[Any]] = [feeding, ending]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if ending.done():
        code = ending.result()[1]
        await link.send(EXIT, bytes([code if code >= 0 else 128 - code]))
        await feeding  # Closing before the caller has would reset the connection, and could lose the last frames.
        return
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        await asyncio.wait([ending], timeout=5)


async def _feed(link: Link, process: asyncio.subprocess.Process, on_input: Callable[[], object]) -> None:
    assert process.stdin
    with suppress(EOFError, OSError):
        while True:
            _, data = await link.receive()
            on_input()
            with suppress(OSError):
                if not data:
                    process.stdin.close()
                elif not process.stdin.is_closing():
                    process.stdin.write(data)
                    await process.stdin.drain()


async def _relay(source: asyncio.StreamReader, link: Link, kind: int) -> None:
    while data := await source.read(_CHUNK):
        with suppress(OSError):
            await link.send(kind, data)
