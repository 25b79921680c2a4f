"""Forwards a port of this machine to one that a node can reach, over any transport."""

import re
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from skyiac.client import zipapp
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node


class Route(NamedTuple):
    local_port: int
    """The port to listen on. 0 takes any free one."""
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Route":
        """Parse `PORT`, `LOCAL:PORT` or `LOCAL:HOST:PORT`."""
        parts = re.fullmatch(r"(?:(\d{1,5}):(?:\[?([^][]+)\]?:)?)?(\d{1,5})", text)
        route = parts and cls(int(parts[1] or parts[3]), parts[2] or "localhost", int(parts[3]))
        if not route or route.local_port > 65535 or not 0 < route.port <= 65535:
            raise SkyiacError(
                "usage", f"`{text}` is not a port to forward", "write PORT, LOCAL:PORT or LOCAL:HOST:PORT"
            )
        return route


class Forward(AbstractContextManager["Forward"]):
    """A forwarded port. It listens on loopback only, from its creation until it is closed."""

    def __init__(self, node: Node, route: Route, warn: Callable[[str], None]) -> None:
        self._node = node
        self._route = route
        self._warn = warn
        try:
            self._listener = socket.create_server(("127.0.0.1", route.local_port))
        except OSError as error:
            message = f"cannot listen on port {route.local_port} of this machine: {str(error.strerror).split(' (')[0]}"
            raise SkyiacError("port-in-use", message, f"choose another, as in `-L 0:{route.port}`") from None
        self.local_port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, caller: socket.socket) -> None:
        relay = zipapp.command(self._node, "relay", self._route.host, str(self._route.port))
        try:
            with caller, self._node.connect().spawn(relay) as process:
                threading.Thread(target=_pipe, args=[caller, process.stream], daemon=True).start()
                if _pipe(process.stream, caller) and (ended := process.wait()).code:
                    self._warn(f"on the node, {ended.stderr.strip()}")
        except SkyiacError as error:
            self._warn(error.message)


def _pipe(source: socket.socket, sink: socket.socket) -> bool:
    """Copy until either socket closes. Returns whether it was the source that ended."""
    data = b""
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
            data = b""
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
    return not data
