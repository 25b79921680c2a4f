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
from skyiac.runtime.service import caddy_config, probes
from skyiac.runtime.service.caddy import Caddy, CaddyError
from skyiac.runtime.service.files import Identity

IDENTITY_VARIABLE = "SKYIAC_GATEWAY_IDENTITY"


def main(agent_dir: str, port: str, server_port: str) -> None:
    try:
        _serve(agent_dir, int(port), int(server_port), Identity.parse(os.environ.get(IDENTITY_VARIABLE, "")))
    except (CaddyError, ValueError) as error:
        sys.exit(f"skyiac: the gateway failed: {error}")


def _serve(agent_dir: str, port: int, server_port: int, identity: Identity) -> None:
    processes.allow_many_files()
    directory = f"{agent_dir}/gateway"
    os.makedirs(directory, 0o700, exist_ok=True)
    caddy = Caddy(agent_dir, directory, "", port)
    config = partial(caddy_config.gateway, server_port, identity)

    def answer_check(stream: socket.socket) -> None:
        with suppress(OSError), stream:
            stream.settimeout(probes.CHECK_TIMEOUT)
            stream.recv(1 << 16)
            status = 200 if probes.listens("localhost", server_port) else caddy_config.SERVER_DOWN
            stream.sendall(b"HTTP/1.1 %d \r\nContent-Length: 0\r\n\r\n" % status)

    loop = Loop()
    loop.on_signal(signal.SIGTERM, loop.stop)
    loop.on_signal(signal.SIGCHLD, lambda: loop.later(0, lambda: caddy.load(config)))
    accept_from(loop, wire.listen(f"{directory}/{caddy_config.CHECK_SOCKET}"), answer_check)
    caddy.load(config)
    print(f"skyiac: the gateway passes port {port} to port {server_port}", flush=True)
    loop.run()
    caddy.close()
    caddy.wait()
