"""The `ssh` on a job's PATH. It reaches the cluster's own pods, and leaves any other host to the image's ssh."""

from __future__ import annotations

import asyncio
import getopt
import os
import shutil
import socket
import ssl
import sys
import time
from contextlib import suppress
from typing import Sequence

from skyiac.runtime import remote_exec
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.pod.ssh_server import CERTIFICATE, PORT

_OPTIONS = "1246AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"  # OpenSSH's.
_ONLY_OPENSSH = {f"-{letter}" for letter in "fGNsVDJLOQRWw"}
_TOOLS = "/skyiac/run/bin"
_FAILED = 255
_CONNECT_S = 45  # CoreDNS keeps an answer, or the lack of one, for up to 30 s.


def main(agent_dir: str, *arguments: str) -> int:
    flags, host, command = parse(arguments)
    peers = [member.ip for member in AgentDirectory(agent_dir).read_settings().members]
    known = " ".join(os.environ.get(name, "") for name in ("SKYPILOT_NODE_IPS", "SKYPILOT_SETUP_NODE_IPS")).split()
    address = peer_address(host, peers, known) if host and _ONLY_OPENSSH.isdisjoint(flags) else None
    if address is None:
        others = os.pathsep.join(entry for entry in os.get_exec_path() if entry != _TOOLS)
        if real := shutil.which("ssh", path=others):
            os.execv(real, ["ssh", *arguments])
        return _fail("this image has no OpenSSH; skyiac's own ssh only runs commands on the cluster's pods")
    try:
        return asyncio.run(_run(address, command, has_input="-n" not in flags))
    except (EOFError, OSError, asyncio.TimeoutError) as error:
        return _fail(f"connection to {host}: {'closed' if isinstance(error, EOFError) else error}")


def parse(arguments: Sequence[str]) -> tuple[set[str], str | None, str]:
    """The flags, the host and the command. As in OpenSSH, options may stand on either side of the host."""
    try:
        before, rest = getopt.getopt(list(arguments), _OPTIONS)
        after, command = getopt.getopt(rest[1:], _OPTIONS)
    except getopt.GetoptError:
        return set(), None, ""
    return {flag for flag, _ in before + after}, rest[0].rpartition("@")[2] if rest else None, " ".join(command)


def peer_address(host: str, peers: Sequence[str], known: Sequence[str]) -> str | None:
    """The address of `host` if it is a peer, or else None.

    `peers` are names of the form `POD.SERVICE.NAMESPACE.svc`. `known` are their addresses as the head sees them,
    which DNS learns only some time after a pod has restarted.
    """
    if host in known:
        return host
    if host in ("localhost", "127.0.0.1"):
        return "127.0.0.1"
    for peer in peers:
        if f"{peer}.".startswith(f"{host}.") or host.startswith(f"{peer}."):
            return peer
    with suppress(OSError):
        address = str(socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)[0][4][0])
        for name in (peers[0].partition(".")[2], *peers):  # The Service's answer may be cut short, or out of date.
            with suppress(OSError):
                if any(found[4][0] == address for found in socket.getaddrinfo(name, None)):
                    return address
    return None


def _fail(message: str) -> int:
    print(f"ssh: {message}", file=sys.stderr)
    return _FAILED


async def _run(address: str, command: str, *, has_input: bool) -> int:
    link = await _connect(address)
    await link.send(remote_exec.COMMAND, os.fsencode(command))
    await remote_exec.attach(link, has_input=has_input)


async def _connect(address: str) -> remote_exec.Link:
    """Connect, and wait for a pod that has just started: its server and its name may both come after its agent."""
    context, deadline = remote_exec.tls(ssl.PROTOCOL_TLS_CLIENT, CERTIFICATE), time.monotonic() + _CONNECT_S
    while True:
        try:
            return remote_exec.Link(*await asyncio.wait_for(asyncio.open_connection(address, PORT, ssl=context), 30))
        except (OSError, asyncio.TimeoutError):
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.25)
