"""Runs clients' commands on the machine that holds a cluster.

With `srun`, each would cost the site a job step, of which a job gets only 40,000.
"""

from __future__ import annotations

import asyncio
import json
import os
import signal
import socket
import ssl
import time
from contextlib import suppress

from skyiac.runtime import remote_exec
from skyiac.runtime.programs import login_home
from skyiac.runtime.slurm.cluster import Cluster


def listen() -> socket.socket:
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", 0), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("", 0))


def main(path: str, descriptor: str) -> None:
    """`slurm-server CLUSTER LISTENER`, which serves until its input ends."""

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, lambda: None)  # Clients are served while jobs have their grace period.
        loop.add_reader(0, os._exit, 0)
        await Server(Cluster(path)).start(socket.socket(fileno=int(descriptor)))
        await loop.create_future()

    asyncio.run(serve())


class Server:
    def __init__(self, cluster: Cluster) -> None:
        self.running: set[remote_exec.Link] = set()
        self.uninterruptible: set[remote_exec.Link] = set()
        """The commands that their clients would not repeat: all but a bridge that is in use."""
        self.used_at = time.monotonic()
        self._context = remote_exec.tls(ssl.PROTOCOL_TLS_SERVER, cluster.certificate)

    async def start(self, listener: socket.socket) -> None:
        await asyncio.start_server(self._serve, sock=listener, ssl=self._context)

    def before_command(self) -> None:
        pass

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = remote_exec.Link(reader, writer)
        self.running.add(link)
        self.uninterruptible.add(link)
        try:
            with suppress(EOFError, OSError):
                await self._run(link, json.loads((await link.receive())[1]))
        finally:
            self.running.remove(link)
            self.uninterruptible.discard(link)
            self.used_at = time.monotonic()
            link.close()

    async def _run(self, link: remote_exec.Link, argv: list[str]) -> None:
        def on_input() -> None:
            if zipapp_command(argv) == "bridge":
                self.uninterruptible.discard(link)

        self.before_command()
        # Through the shell, so that a program which is missing is an exit code.
        process = await remote_exec.start("/bin/sh", "-c", 'exec "$@"', "sh", *argv, cwd="/", env=environment())
        await link.send(remote_exec.COMMAND, b"")
        await remote_exec.supervise(link, process, on_input)


def environment() -> dict[str, str]:
    kept = {name: os.environ[name] for name in ("PATH", "LANG", "LD_LIBRARY_PATH") if name in os.environ}
    return {**kept, "HOME": login_home()}


def zipapp_command(argv: list[str]) -> str | None:
    """Which command of `skyiac.runtime.__main__` this is, if it is one."""
    return argv[4] if argv[4:] and argv[3].endswith("/agent.pyz") else None
