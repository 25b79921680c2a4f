"""Holds a job's pseudo-terminal: it copies the output to the client and to the job's log, and the client's keys back.

The client sends `start`, and then `input` and `resize`. It gets `output`, a `typed` for all input that the terminal has
taken, and at last `end`. Whether the client is still there is for the head to decide, which cancels the job if not.
"""

from __future__ import annotations

import fcntl
import os
import select
import signal
import socket
import struct
import sys
import termios
import time
import tty
from contextlib import suppress
from typing import NamedTuple

from skyiac.runtime import processes, wire
from skyiac.runtime.directory import AgentDirectory, remove
from skyiac.runtime.wire import Message

_IUTF8 = 0x4000
_CHECK_INTERVAL = 0.1
_BACKLOG = 1 << 14
"""Bytes of unsent output at which the job has to wait, so that Ctrl-C shows soon on a slow link."""
_BACKLOG_WHILE_STOPPING = 8 << 20
"""A job that saves its state must not wait for a client. One that is further behind than this is dropped."""
_LAST_SEND_SECONDS = 600


class Terminal(NamedTuple):
    descriptor: int
    """The job's end of it."""
    rows: int
    columns: int
    variables: dict[str, str]


def open_terminal(directory: AgentDirectory, job: str, *, is_raw: bool = False) -> Terminal:
    """Wait for the job's client, and return a terminal that is held for it until this process ends."""
    client = _await_client(directory.socket(f"terminal-{job}"))
    start, _ = wire.receive(client)
    master, slave = os.openpty()
    _resize(master, start)
    modes = termios.tcgetattr(slave)
    modes[tty.IFLAG] |= _IUTF8
    modes[tty.CC][termios.VERASE] = bytes([start["erase"]])
    termios.tcsetattr(slave, termios.TCSANOW, modes)
    if is_raw:
        tty.setraw(slave)
    owner = os.getpid()
    if (child := os.fork()) == 0:  # Twice, since a job does not expect a child that it has not started.
        try:
            os.close(slave)
            for name in ("HUP", "INT", "QUIT", "TSTP", "TTIN", "TTOU"):
                signal.signal(getattr(signal, f"SIG{name}"), signal.SIG_IGN)
            holder = _Holder(master, client, owner)
            if os.fork() == 0:
                holder.run()
                holder.finish(directory)
        except Exception as error:
            print(f"skyiac: the terminal has failed: {error!r}", file=sys.stderr, flush=True)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    os.close(master)
    client.close()
    return Terminal(slave, start["rows"], start["columns"], start["variables"])


def _await_client(path: str) -> socket.socket:
    """Accept one client, which has sent its first message. It is the agent's user, since no other may enter there."""

    def give_up(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    previous = signal.signal(signal.SIGTERM, give_up)
    try:
        with wire.listen(path) as listener:
            listener.setblocking(True)
            while True:
                client, _ = listener.accept()
                with suppress(ConnectionError):
                    if client.recv(1, socket.MSG_PEEK):
                        return client
                client.close()
    finally:
        remove(path)
        signal.signal(signal.SIGTERM, previous)


class _Holder:
    def __init__(self, master: int, client: socket.socket, owner: int) -> None:
        self._master = master
        self._client: socket.socket | None = client
        self._owner = owner
        self._incoming, self._outgoing, self._keys = bytearray(), bytearray(), bytearray()
        self._unlogged = b""
        self._is_stopping = False
        os.set_blocking(master, False)
        client.setblocking(False)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_is_stopping", True))
        self._send({"op": "typed", "size": 0})

    def run(self) -> None:
        """Copy until the owner has ended, and all that it printed is read."""
        is_open = True
        while _exists(self._owner):
            clients = [self._client.fileno()] if self._client else []
            may_read = is_open and (self._is_stopping or len(self._outgoing) < _BACKLOG)
            readable, writable, _ = select.select(
                [*clients, *[self._master] * may_read],
                [*clients * bool(self._outgoing), *[self._master] * bool(self._keys and is_open)],
                [],
                _CHECK_INTERVAL if is_open else _CHECK_INTERVAL / 10,
            )
            # A program may close the terminal, and open it again as /dev/tty.
            is_open = self._master not in readable or self._copy_output() is not None
            if self._master in writable:
                self._type()
            if clients and clients[0] in readable:
                self._receive()
            self._flush()
        for _ in range(256):  # More than a terminal holds, yet bounded: what the job left behind may write for ever.
            if not self._copy_output():
                break
        self._log(b"", is_last=True)

    def finish(self, directory: AgentDirectory) -> None:
        """Send the rest. If the client is slow, a process that is no part of the job does, so that the job can end."""
        self._send({"op": "end"})
        self._flush()
        if not (self._client and self._outgoing):
            return
        os.close(self._master)
        processes.Marks(directory.path).apply(processes.DAEMON)
        ready, theirs = os.pipe()
        if os.fork():
            os.close(theirs)
            os.read(ready, 1)
            return
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        for descriptor in (1, 2, theirs):
            os.close(descriptor)
        deadline = time.monotonic() + _LAST_SEND_SECONDS
        while self._client and self._outgoing and time.monotonic() < deadline:
            select.select([], [self._client], [], _LAST_SEND_SECONDS)
            self._flush()

    def _copy_output(self) -> bytes | None:
        """Returns what there was to copy, or None if no process has the terminal open."""
        try:
            data = os.read(self._master, 1 << 16)
        except BlockingIOError:
            return b""
        except OSError:
            return None
        self._log(data)
        self._send({"op": "output"}, data)
        if len(self._outgoing) > _BACKLOG_WHILE_STOPPING:
            self._drop_client()
        return data or None

    def _log(self, data: bytes, *, is_last: bool = False) -> None:
        """Write to the job's log, with the line ends that any other log has."""
        data = (self._unlogged + data).replace(b"\r\n", b"\n")
        data, self._unlogged = (data[:-1], b"\r") if data.endswith(b"\r") and not is_last else (data, b"")
        with suppress(BrokenPipeError):
            while data:
                data = data[os.write(1, data) :]

    def _type(self) -> None:
        with suppress(OSError):
            size = os.write(self._master, self._keys)
            del self._keys[:size]
            self._send({"op": "typed", "size": size})

    def _receive(self) -> None:
        try:
            data = self._client.recv(1 << 16) if self._client else b""
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._drop_client()
        self._incoming += data
        while received := wire.take(self._incoming):
            message, payload = received
            if message["op"] == "resize":
                _resize(self._master, message)
            self._keys += payload

    def _send(self, message: Message, payload: bytes = b"") -> None:
        if self._client:
            self._outgoing += wire.encode(message, payload)

    def _flush(self) -> None:
        try:
            if self._client and self._outgoing:
                del self._outgoing[: self._client.send(self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:
            self._drop_client()

    def _drop_client(self) -> None:
        if self._client:
            self._client.close()
        self._client = None
        self._outgoing.clear()


def _resize(master: int, size: Message) -> None:
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", size["rows"], size["columns"], 0, 0))


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)  # It has become `sudo`.
    return True
