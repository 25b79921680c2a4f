"""The job of a replica's gateway. Its command is `service-gateway AGENT_DIR PORT SERVER_PORT`.

It imports all its modules at its start, since an upgrade replaces the zipapp under it.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial

from skyiac.runtime import processes, wire
from skyiac.runtime.channel import accept_from
from skyiac.runtime.loop import Loop
from skyiac.runtime.service import caddy_config, files, probes
from skyiac.runtime.service.caddy import Caddy, CaddyError
from skyiac.runtime.service.files import Identity

IDENTITY_VARIABLE = "SKYIAC_GATEWAY_IDENTITY"


def main(agent_dir: str, port: str, server_port: str) -> None:
    try:
        _serve(agent_dir, int(port), int(server_port), os.environ.get(IDENTITY_VARIABLE, ""))
    except (CaddyError, ValueError) as error:
        sys.exit(f"skyiac: the gateway failed: {error}")


def _serve(agent_dir: str, port: int, server_port: int, first_identity: str) -> None:
    processes.allow_many_files()
    directory = files.GatewayDirectory(agent_dir)
    directory.create()
    caddy = Caddy(agent_dir, directory.path, "", port)

    def load() -> None:
        identity = Identity.parse((files.load(directory.identity) or {}).get("identity", first_identity))
        caddy.load(partial(caddy_config.gateway, server_port, identity))

    def reload(stream: socket.socket) -> None:
        with suppress(OSError), stream:
            stream.settimeout(probes.CHECK_TIMEOUT)
            wire.receive(stream)
            try:
                load()
            except (CaddyError, ValueError) as error:
                stream.sendall(wire.encode({"problem": str(error)}))
            else:
                stream.sendall(wire.encode({"problem": None}))

    def answer_check(stream: socket.socket) -> None:
        with suppress(OSError), stream:
            stream.settimeout(probes.CHECK_TIMEOUT)
            stream.recv(1 << 16)
            status = 200 if probes.listens("localhost", server_port) else caddy_config.SERVER_DOWN
            stream.sendall(b"HTTP/1.1 %d \r\nContent-Length: 0\r\n\r\n" % status)

    loop = Loop()
    loop.on_signal(signal.SIGTERM, loop.stop)
    loop.on_signal(signal.SIGCHLD, lambda: loop.later(0, load))
    accept_from(loop, wire.listen(f"{directory.path}/{caddy_config.CHECK_SOCKET}"), answer_check)
    accept_from(loop, wire.listen(directory.socket), reload)
    load()
    print(f"skyiac: the gateway passes port {port} to port {server_port}", flush=True)
    loop.run()
    caddy.close()
    caddy.wait()
