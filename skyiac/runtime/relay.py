"""`relay HOST PORT` joins stdin and stdout to a TCP port, which forwards it over any transport."""

from __future__ import annotations

import os
import socket
import threading
from contextlib import suppress


def main(host: str, port: str) -> str | None:
    try:
        server = socket.create_connection((host, int(port)), timeout=30)
    except OSError as error:
        return f"{host}:{port}: {error.strerror or error}"
    server.settimeout(None)

    def forward_stdin() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)

    threading.Thread(target=forward_stdin, daemon=True).start()
    with suppress(OSError):
        while data := server.recv(1 << 16):
            while data:
                data = data[os.write(1, data) :]
    return None
