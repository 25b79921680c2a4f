"""Requests to the head's agent, over a link that may drop."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress

from skyiac.client import zipapp
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.transport import Process, UnreachableError
from skyiac.runtime import wire
from skyiac.runtime.wire import Message

_REPLY_TIMEOUT = 75
"""Seconds. This exceeds both the agent's longest poll and its longest start."""
_RECONNECT_TIMEOUT = 120


class Connections:
    """A pool of connections, which threads can share. Retries are safe, since the agent's requests are idempotent."""

    def __init__(
        self, head: Node, timeout: float = _RECONNECT_TIMEOUT, *, await_head: Callable[[], Node] | None = None
    ) -> None:
        self._head = head
        self._timeout = timeout
        self._await_head = await_head
        self._idle: list[_Connection] = []
        self._has_connected = False

    def call(self, request: Message) -> tuple[Message, bytes]:
        data = _encode(request)
        deadline, pause = None, 0.02
        while True:
            try:
                reply, payload = self._exchange(data)
                break
            except (OSError, SkyiacError) as error:
                deadline = deadline or time.monotonic() + self._timeout
                # Fail at once if the node has never answered. Otherwise give it time to come back.
                may_return = self._has_connected and isinstance(error, OSError | UnreachableError)
                self.close()
                if self._await_head:
                    self._head = self._await_head()
                elif not may_return or time.monotonic() > deadline:
                    if isinstance(error, SkyiacError):
                        raise
                    raise UnreachableError(f"the agent on {self._head.ip} does not answer: {error}") from error
                time.sleep(pause := min(pause * 2, 2))
        if "error" in reply:
            failure = reply["error"]
            raise SkyiacError(failure["code"], failure["message"], failure.get("hint"))
        return reply, payload

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _exchange(self, data: bytes) -> tuple[Message, bytes]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _Connection(self._head)
            self._has_connected = True
        try:
            connection.stream.sendall(data)
            reply = wire.receive(connection.stream)
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return reply


def _encode(request: Message) -> bytes:
    try:
        data = wire.encode({"protocol": wire.PROTOCOL, **request})
    except TypeError as error:
        raise SkyiacError("invalid-request", str(error), "give text, numbers, and lists of them") from None
    if len(data) > wire.MAX_MESSAGE:
        raise SkyiacError("too-large", f"the request is larger than {wire.MAX_MESSAGE >> 20} MiB", "send it in parts")
    return data


class _Connection:
    """A connection to the agent: to its socket if that is on this machine, and otherwise through a bridge process,
    which also starts the agent.
    """

    def __init__(self, head: Node) -> None:
        self._bridge: Process | None = None
        transport = head.connect()
        if path := transport.local_path(f"{head.agent_dir}/agent.sock"):
            with suppress(FileNotFoundError, ConnectionRefusedError):
                self.stream = wire.dial(str(path))
                self.stream.settimeout(_REPLY_TIMEOUT)
                return
        self._bridge = transport.spawn(zipapp.command(head, "bridge", head.agent_dir))
        self.stream = self._bridge.stream
        self.stream.settimeout(_REPLY_TIMEOUT)
        try:
            _await_bridge(self._bridge, head)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        (self._bridge or self.stream).close()


def _await_bridge(bridge: Process, head: Node) -> None:
    if not skip_to(bridge.stream, wire.BRIDGE_READY):
        cause = bridge.wait().stderr.strip().rpartition("\n")[2]
        if not cause:  # Without an agent, Python or the shell would have said so. A pod that shuts down kills it.
            raise ConnectionResetError("its connection was ended from the node")
        raise SkyiacError("agent-missing", f"no agent is installed on {head.ip} ({cause})", "`skyiac up` installs it")
    greeting, _ = wire.receive(bridge.stream)
    if failure := greeting.get("error"):
        raise SkyiacError(failure["code"], f"node {head.ip}: {failure['message']}", failure["hint"])


def skip_to(stream: socket.socket, marker: bytes) -> bool:
    seen = b""
    with suppress(ConnectionResetError):
        while seen != marker and (byte := stream.recv(1)):
            seen = (seen + byte)[-len(marker) :]
    return seen == marker
