"""`slurm-exec CLUSTER RANK MODE ARGV...` runs on the login node, and passes a command to whoever holds the cluster.

With the mode `piped`, a message first tells the client whether the command has started. The other modes are `attached`
and `terminal`.
"""

from __future__ import annotations

import asyncio
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from typing import NoReturn

from skyiac.runtime import remote_exec, wire
from skyiac.runtime.programs import last_line
from skyiac.runtime.slurm import server, tickets
from skyiac.runtime.slurm.cluster import Cluster
from skyiac.runtime.slurm.greeting import FAILED, GREETING, LOST
from skyiac.runtime.slurm.tickets import Ticket
from skyiac.runtime.wire import AgentError

_NEEDS_NODE = ("relay", "shell", "terminal")
"""What must never run on the login node."""
_CONNECT_SECONDS = 4
_WAIT_SECONDS = 55
_RETRY = 0.1
_BLOCKED_SECONDS = 600
"""How long `srun` is used once the allocation's port did not answer."""


def main(path: str, rank: str, mode: str, *argv: str) -> int:
    try:
        asyncio.run(_Entry(Cluster(path), int(rank), mode, list(argv)).run())
    except AgentError as failure:
        error = failure.reply["error"]
        if mode == "piped":
            os.write(1, GREETING + wire.encode(failure.reply))
        else:
            print("skyiac:", "; ".join(filter(None, (error["message"], error["hint"]))), file=sys.stderr)
    except (EOFError, OSError):
        print(LOST, file=sys.stderr)
    return FAILED


class _Entry:
    def __init__(self, cluster: Cluster, rank: int, mode: str, argv: list[str]) -> None:
        self._cluster = cluster
        self._rank = rank
        self._mode = mode
        self._argv = argv
        self._needs_node = mode != "piped" or server.zipapp_command(argv) in _NEEDS_NODE
        self._reaper = tickets.Reaper(cluster)
        self._blocked = f"{cluster.path}/port-blocked"

    async def run(self) -> None:
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            if self._rank >= self._cluster.request.get("num_nodes", 0):
                raise AgentError("unreachable", f"there is no node {self._rank} in {self._cluster.path}")
            line = tickets.all_of(self._cluster)
            if self._needs_node and not any(ticket.is_allocation for ticket in line):
                offline = self._cluster.why_offline()
                hint = "try again once it runs" if offline["is_pending"] else "`skyiac up` brings the cluster back"
                raise AgentError("not-running", offline["reason"], hint)
            if line:
                await self._try(line[0])
                await asyncio.sleep(_RETRY)
            else:
                self._hold_here()
        raise AgentError("unreachable", self._why_silent())

    async def _try(self, holder: Ticket) -> None:
        """Hand the command over, and exit with it. This returns only if the holder does not take it."""
        nodes = holder.content.get("nodes")
        if not nodes or (self._needs_node and not holder.is_allocation):
            self._reaper.remove_if_dead(holder)
            return
        node = nodes[self._rank if holder.is_allocation else 0]
        is_direct = not holder.is_allocation or not (self._mode == "terminal" or self._is_blocked())
        problem = await self._run_directly(node) if is_direct else None
        self._reaper.remove_if_dead(holder)
        if holder.is_allocation and self._reaper.state == "RUNNING" and holder in tickets.all_of(self._cluster):
            if problem:  # As behind a firewall.
                with suppress(OSError), open(self._blocked, "w"):
                    os.utime(self._blocked)
            if problem or not is_direct:
                self._run_as_step(holder.content["job"], node["name"])

    async def _run_directly(self, node: wire.Message) -> Exception | None:
        """Returns why the port cannot be reached, or None if it was reached and then closed."""
        host = "localhost" if node["host"] == socket.gethostname() else node["host"]
        context = remote_exec.tls(ssl.PROTOCOL_TLS_CLIENT, self._cluster.certificate)
        try:
            connecting = asyncio.open_connection(host, node["port"], ssl=context)
            link = remote_exec.Link(*await asyncio.wait_for(connecting, _CONNECT_SECONDS))
        except (OSError, asyncio.TimeoutError) as error:
            return error
        try:
            await link.send(remote_exec.COMMAND, json.dumps(self._argv).encode())
            await link.receive()
        except (EOFError, OSError):
            link.close()
            return None
        self._greet()
        return await remote_exec.attach(link, has_input=True)

    def _run_as_step(self, job: str, node: str) -> NoReturn:
        options = [f"--jobid={job}", f"--nodelist={node}", "--nodes=1", "--ntasks=1", "--overlap", "--whole"]
        options += ["--quiet", "--export=ALL", "--chdir=/", "--pty" if self._mode == "terminal" else "--unbuffered"]
        self._greet()
        os.execvpe("srun", ["srun", *options, *self._argv], {**server.environment(), **self._cluster.slurm.env})

    def _hold_here(self) -> None:
        argv = [sys.executable, "-I", "-S", self._cluster.zipapp, "slurm-login", self._cluster.path]
        holder = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        assert holder.stdout
        if (said := holder.stdout.read().decode(errors="replace")) and holder.wait():
            raise AgentError("node-error", f"{self._cluster.path} cannot be opened: {last_line(said)}")

    def _greet(self) -> None:
        if self._mode == "piped":
            os.write(1, GREETING + wire.encode({}))

    def _is_blocked(self) -> bool:
        return os.path.exists(self._blocked) and time.time() < os.path.getmtime(self._blocked) + _BLOCKED_SECONDS

    def _why_silent(self) -> str:
        holder = next(iter(tickets.all_of(self._cluster)), None)
        if holder and holder.is_allocation:
            return f"Slurm job {holder.content['job']} is {(self._reaper.state or 'gone').lower()}, and does not answer"
        return (
            f"the cluster is in use on {holder.content['host'] if holder else 'another machine'}, which does not answer"
        )
