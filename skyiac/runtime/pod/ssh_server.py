"""Runs what the cluster's other pods ask for by `ssh`. Unlike sshd, it needs no package, no root and no user name."""

from __future__ import annotations

import asyncio
import os
import ssl
from contextlib import suppress

from skyiac.runtime import remote_exec
from skyiac.runtime.launch import toolbox_in

PORT = 19022
CERTIFICATE = "/skyiac/keys/peers.pem"


def main() -> None:
    asyncio.run(_listen())


async def _listen() -> None:
    context = remote_exec.tls(ssl.PROTOCOL_TLS_SERVER, CERTIFICATE)
    server = await asyncio.start_server(_serve, port=PORT, ssl=context, backlog=1024)
    await server.serve_forever()


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    link = remote_exec.Link(reader, writer)
    with suppress(EOFError, OSError):
        _, command = await link.receive()
        caller = "{} {} 22".format(*writer.get_extra_info("peername"))
        path = toolbox_in(os.environ["HOME"]).extend(os.environ["PATH"])
        process = await remote_exec.start(
            "bash",
            *(["-c", os.fsdecode(command)] if command else ["-s"]),
            cwd=os.environ["HOME"],
            # With the last two, bash reads .bashrc as under sshd.
            env={**os.environ, "PATH": path, "SSH_CLIENT": caller, "SHLVL": "0"},
        )
        await remote_exec.supervise(link, process)
    link.close()
