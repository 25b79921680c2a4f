"""`slurm-login CLUSTER` holds a cluster on the login node while no allocation does, for as long as a client needs it.

Clients can so install the agent, send files, and submit, list or cancel jobs. The agent is offline, and runs nothing.
"""

from __future__ import annotations

import asyncio
import math
import os
import signal
import socket
import sys
import time
from contextlib import suppress

from skyiac.runtime import guest, processes
from skyiac.runtime.slurm import scratch, server
from skyiac.runtime.slurm.cluster import Cluster
from skyiac.runtime.slurm.tickets import HEARTBEAT_SECONDS, OwnTicket

_LINGER_SECONDS = 3
"""An `up` is a dozen commands, which then share one agent."""
_HANDOVER_SECONDS = 900
"""How long an allocation that has started is kept waiting for an upload."""
_TICK = 0.25


def main(path: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    cluster = Cluster(path)
    ticket = OwnTicket(cluster, {"host": socket.gethostname(), "pid": os.getpid()})
    if ticket.take(only_if_first=True):
        holder = _Holder(cluster, ticket)
        try:
            asyncio.run(holder.hold())
        finally:
            holder.release()


class _Holder(server.Server):
    def __init__(self, cluster: Cluster, ticket: OwnTicket) -> None:
        super().__init__(cluster)
        self._cluster = cluster
        self._ticket = ticket
        self._local = scratch.make("/tmp")
        self._ranks: set[int] = set()
        self._beat_at = time.monotonic()
        self._hand_over_by = math.inf

    async def hold(self) -> None:
        self.before_command()
        listener = server.listen()
        await self.start(listener)
        self._ticket.update(nodes=[{"host": socket.gethostname(), "port": listener.getsockname()[1]}])
        with open(os.devnull, "wb") as null:  # Tells whoever started us to go on.
            os.dup2(null.fileno(), 1)
            os.dup2(null.fileno(), 2)
        while not self._is_done():
            await asyncio.sleep(_TICK)
            if time.monotonic() > self._beat_at + HEARTBEAT_SECONDS:
                with suppress(OSError):
                    self.before_command()
        self.release()
        os._exit(0)  # At once, so that no other command is accepted.

    def before_command(self) -> None:
        offline = self._cluster.why_offline()
        if time.monotonic() > self._beat_at + HEARTBEAT_SECONDS:  # Here, since a slow Slurm holds up all else.
            self._beat_at = time.monotonic()
            with suppress(OSError):  # On a full disk.
                self._ticket.update(at=time.time())
        if self._ticket.position() is None:
            raise ConnectionAbortedError("another machine has taken the cluster")
        for rank in range(self._cluster.request.get("num_nodes", 0)):
            os.makedirs(local := f"{self._local}/{rank}", exist_ok=True)
            self._cluster.place(rank, {"local": local, "offline": offline})
            if rank not in self._ranks:
                self._ranks.add(rank)
                self._cluster.agent(rank).claim("serve")

    def release(self) -> None:
        for rank in self._ranks:
            processes.Marks(f"{self._cluster.node(rank)}/agent").kill_all(daemons=True, timeout=30)
        self._ticket.release()
        guest.remove_tree(self._local)

    def _is_done(self) -> bool:
        if (position := self._ticket.position()) is None:
            return True
        if position[1]:  # An allocation has started. The clients of bridges connect again, to it.
            self._hand_over_by = min(self._hand_over_by, time.monotonic() + _HANDOVER_SECONDS)
            return not self.uninterruptible or time.monotonic() > self._hand_over_by
        return not self.running and time.monotonic() > self.used_at + _LINGER_SECONDS
