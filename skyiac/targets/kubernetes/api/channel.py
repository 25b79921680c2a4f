"""One command in a container, over the WebSocket protocol of `kubectl exec`.

The official client's own stream blocks in each direction in turn, and so deadlocks on a command that answers while it
reads. Here one event loop, on a thread of its own, moves both directions with back-pressure.
"""

import asyncio
import json
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from skyiac.remote.transport import Exit, Process, UnreachableError
from skyiac.targets.kubernetes.api import relay
from skyiac.targets.kubernetes.api.client import CONNECT_SECONDS, root_cause, status_in
from skyiac.targets.kubernetes.api.pod import Pod

# The API server translates version 5, and reports success for a command that it lost, as in a restart of the kubelet.
_PROTOCOL = Subprotocol("v4.channel.k8s.io")
_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE = (bytes([number]) for number in range(5))
_KUBELET_LACKS_IT = (HTTPStatus.NOT_FOUND, HTTPStatus.INTERNAL_SERVER_ERROR)  # The pod or the container, in plain text.
_CHUNK = 1 << 17
_KEPT_STDERR = 1 << 20
_KEEP_ALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPALIVE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}

# The server accepts the stream before it has found the container. A first byte of output proves that the command runs.
_ANNOUNCE = 'for proof in $0; do test -e "$proof" || exit; done; printf .; exec "$@"'


class NotStartedError(UnreachableError):
    """The API server answered, and the container did not."""


class Channel(Process):
    """A command in a container. The constructor returns once it has started; if that raises, it got no input."""

    def __init__(
        self,
        pod: Pod,
        argv: Sequence[str],
        *,
        terminal: bool = False,
        on_stderr: Callable[[bytes], object] | None = None,
    ) -> None:
        self._api = pod.api
        self._relayed = not terminal
        around = relay.command(pod.python) if self._relayed else []
        command = ["/bin/sh", "-c", _ANNOUNCE, " ".join(pod.proofs), *around, *argv]
        query = {
            "container": pod.container,
            "command": command,
            "stdin": 1,
            "stdout": 1,
            "tty" if terminal else "stderr": 1,
        }
        self._target = f"{pod.path}/exec?{urlencode(query, doseq=True)}"
        self._stderr = bytearray()
        self._on_stderr = on_stderr or self._keep_stderr
        self._status = bytearray()
        self._relayed_code: int | None = None
        self.stream, self._inner = socket.socketpair()
        self._inner.setblocking(False)

        opened: Future[ClientConnection] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(opened)), daemon=True)
        self._thread.start()
        try:
            self._link = opened.result()
        except BaseException:
            self.stream.close()
            raise

    def resize(self, columns: int, rows: int) -> None:
        message = _RESIZE + json.dumps({"Width": columns, "Height": rows}).encode()
        self._soon(lambda: asyncio.ensure_future(self._send(message)))

    def wait(self) -> Exit:
        self._thread.join()
        stderr = self._stderr.decode(errors="replace")
        if self._relayed_code is not None:
            return Exit(self._relayed_code, stderr)
        try:
            status = json.loads(self._status)
        except ValueError:
            raise self._api.unreachable("the stream to the pod was cut") from None
        return _exit_of(status, stderr)

    def close(self) -> None:
        self.stream.close()
        self._soon(self._link.transport.abort)
        self._thread.join()

    def _soon(self, action: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has ended, and the command with it.
            self._link.loop.call_soon_threadsafe(action)

    def _keep_stderr(self, data: bytes) -> None:
        self._stderr += data
        del self._stderr[:-_KEPT_STDERR]

    async def _serve(self, opened: "Future[ClientConnection]") -> None:
        with self._inner:
            try:
                self._link = await self._open()
            except Exception as error:
                opened.set_exception(error)
                return
            sending = None
            with suppress(ConnectionClosed, OSError):
                output = (await self._next_output())[1:]
                opened.set_result(self._link)
                sending = asyncio.create_task(self._send_input())
                await (self._receive_frames if self._relayed else self._receive_plain)(output)
            self._link.transport.abort()
            if sending:
                sending.cancel()
                await asyncio.wait([sending])
            else:
                reason = json.loads(self._status or b"{}").get("message", "the stream to the pod was cut")
                opened.set_exception(NotStartedError(reason))

    async def _open(self, *, renewed: bool = False) -> ClientConnection:
        login = self._api.login
        secure = login.server.startswith("https:")
        tls: dict[str, Any] = {"ssl": login.tls} if secure else {}
        if secure and login.tls_name:
            tls["server_hostname"] = login.tls_name
        try:
            link = await connect(
                "ws" + login.server.removeprefix("http") + self._target,
                subprotocols=[_PROTOCOL],
                additional_headers=login.headers,
                user_agent_header="skyiac",
                proxy=login.proxy,
                compression=None,
                open_timeout=3 * CONNECT_SECONDS,
                ping_timeout=None,  # Pings keep load balancers from closing it. A slow reader would miss the answers.
                close_timeout=0,
                max_size=None,
                **tls,
            )
        except InvalidStatus as error:
            status, body = error.response.status_code, error.response.body
            if status == HTTPStatus.UNAUTHORIZED and not renewed:
                self._api.forget_login()
                return await self._open(renewed=True)
            answer = status_in(body)
            if answer and status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                raise NotStartedError(str(answer.get("message"))) from None
            if not answer and status in _KUBELET_LACKS_IT:
                raise NotStartedError(body.decode(errors="replace").strip() or f"HTTP {status}") from None
            raise self._api.failure(status, body) from None
        except (OSError, asyncio.TimeoutError, WebSocketException) as error:
            raise self._api.unreachable(f"{login.server}: {root_cause(error)}") from None
        if connection := link.transport.get_extra_info("socket"):  # None if the server has hung up already.
            _keep_alive(connection)
        return link

    async def _receive_plain(self, output: bytes) -> None:
        while True:
            await self._link.loop.sock_sendall(self._inner, output)
            output = await self._next_output()

    async def _receive_frames(self, output: bytes) -> None:
        frames = relay.Frames()
        while True:
            for kind, content in frames.completed_by(output):
                if kind == relay.STDOUT:
                    await self._link.loop.sock_sendall(self._inner, content)
                elif kind == relay.STDERR:
                    self._on_stderr(content)
                elif kind == relay.EXIT:
                    self._relayed_code = content[0]
                    return
            output = await self._next_output()

    async def _next_output(self) -> bytes:
        while True:
            message = await self._link.recv(decode=False)
            channel, data = message[:1], message[1:]
            if channel == _STDOUT and data:
                return data
            if channel == _STDERR:
                self._on_stderr(data)
            elif channel == _STATUS:
                self._status += data

    async def _send_input(self) -> None:
        with suppress(OSError):
            while data := await self._link.loop.sock_recv(self._inner, _CHUNK):
                await self._send(_STDIN + (relay.input_piece(data) if self._relayed else data))
        if self._relayed:
            await self._send(_STDIN + relay.input_piece(b""))

    async def _send(self, message: bytes) -> None:
        with suppress(ConnectionClosed):
            await self._link.send(message)


def _keep_alive(connection: socket.socket) -> None:
    """Let the kernel notice a link that went dead. Systems differ in which of these options they have."""
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEP_ALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _exit_of(status: dict[str, Any], stderr: str) -> Exit:
    if status.get("status") == "Success":
        return Exit(0, stderr)
    for cause in status.get("details", {}).get("causes", ()):
        if cause.get("reason") == "ExitCode":
            return Exit(int(cause["message"]), stderr)
    raise UnreachableError(f"the pod did not run the command to its end: {status.get('message')}")
