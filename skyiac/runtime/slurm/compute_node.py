"""`slurm-node CLUSTER` is the batch script's task on each node. The agent and all jobs are its descendants.

The head's takes the cluster's ticket, and decides when the allocation ends.
"""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from typing import Callable, TypeVar

# Nothing is imported late, since an `up` may replace the zipapp.
from skyiac.runtime import (
    containers,
    foreground,
    guest,
    processes,
    programs,
    teardown,
    user_scripts,  # noqa: F401
)
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import remove
from skyiac.runtime.loop import Loop
from skyiac.runtime.shutdown_notice import announce_shutdown
from skyiac.runtime.slurm import grant, scratch, server, tickets
from skyiac.runtime.slurm.cluster import Cluster, read_json, write_json
from skyiac.runtime.slurm.lifetime import Lifetime
from skyiac.runtime.wire import AgentError, Message

_Found = TypeVar("_Found")

_TICK = 1
_START_POLL = 0.1
_START_SECONDS = 3600
_MAX_MISSES = 3
"""NFS may leave a file out of a listing while it is replaced."""
_BROADCAST_DELAY = 0.5
"""Time for Slurm's own SIGTERM to reach the jobs, if it is sent to them, so that they get no second one."""


def main(path: str) -> str | None:
    cluster = Cluster(Cluster(path).request.get("path", path))  # As clients name it, which may be through a symlink.
    with ExitStack() as stack:
        try:
            _Node(cluster, stack).run()
        except (AgentError, OSError) as error:
            reason = f"failed on {socket.gethostname()}: {error}"
            cluster.record_end(os.environ["SLURM_JOB_ID"], reason)
            return f"skyiac: {reason}"
    return None


class _Node:
    def __init__(self, cluster: Cluster, stack: ExitStack) -> None:
        self._cluster = cluster
        self._request = cluster.request
        self._stack = stack
        self._rank = int(os.environ["SLURM_PROCID"])
        self._start: Message = {
            "job": os.environ["SLURM_JOB_ID"],
            "restarts": int(os.environ.get("SLURM_RESTART_COUNT", "0")),
        }
        self._agent_dir = cluster.agent(self._rank).path
        self._loop = Loop()
        self._is_leaving = self._has_run_hooks = False
        self._misses = 0

    def run(self) -> None:
        if not self._request:
            return
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        processes.adopt_orphans()  # Or some sites would lose sight of them, and never end them.
        local = scratch.make(self._request["tmpdir"])
        self._stack.callback(guest.remove_tree, local)
        self._unpack_image(local)
        listener = server.listen()
        nodes = self._meet({**grant.of_node(os.environ, self._request), "port": listener.getsockname()[1]})
        self._stack.callback(processes.Marks(self._agent_dir).kill_all, daemons=True, timeout=30)
        self._cluster.place(self._rank, {"local": local, **grant.placement(nodes, os.environ, self._request)})
        self._agent = self._cluster.agent(self._rank)
        self._agent.claim("serve")
        teardown.on_boot(self._agent)
        if not self._start["restarts"]:
            AutostopState(self._agent).record_activity()  # The wait in Slurm's queue was not idle time.
        self._start_server(listener)
        self._lifetime = None if self._rank else Lifetime(self._cluster, self._agent, self._start, self._leave)
        self._loop.on_signal(signal.SIGTERM, lambda: self._loop.later(_BROADCAST_DELAY, self._on_notice))
        self._loop.on_signal(signal.SIGCHLD, lambda: list(processes.reap()))
        foreground.keep_agent_running(self._loop, self._agent)
        self._tick()
        self._loop.run()

    def _unpack_image(self, local: str) -> None:
        if container := self._request["container"]:
            done = programs.run(containers.unpack_command(container, local))
            if done.returncode:
                raise AgentError("bad-image", f"the image cannot be unpacked: {programs.last_line(done.stderr)}")

    def _meet(self, own: Message) -> list[Message]:
        """Wait until all nodes have started and the allocation holds the cluster. Returns each node's facts."""
        prefix = "{}/{job}.{restarts}".format(self._cluster.starts, **self._start)
        if self._rank:
            write_json(f"{prefix}.{self._rank}", own)
            return list(_wait_for("the head", lambda: self._own_ticket().get("nodes")))
        names = [f"{prefix}.{rank}" for rank in range(1, int(os.environ["SLURM_JOB_NUM_NODES"]))]
        expected = set(map(os.path.basename, names))
        _wait_for("the other nodes", lambda: expected <= set(os.listdir(self._cluster.starts)))
        nodes = [own, *map(read_json, names)]
        for name in names:
            remove(name)
        self._ticket, reaper = tickets.OwnTicket(self._cluster, self._start), tickets.Reaper(self._cluster)
        self._stack.callback(self._ticket.release)
        _wait_for("a ticket", lambda: self._ticket.take(only_if_first=False))

        def is_first() -> bool:
            if (position := self._ticket.position()) is None:
                raise AgentError("ticket-lost", "the cluster was deleted")
            for earlier in position[0][:1]:
                with suppress(AgentError):  # Slurm does not answer.
                    reaper.remove_if_dead(earlier)
                if earlier.is_allocation and reaper.state == "RUNNING":
                    sys.exit(f"skyiac: Slurm job {earlier.content['job']} runs this cluster already")
            return not position[0]

        _wait_for("the cluster's last holder", is_first)
        self._ticket.update(nodes=nodes)
        return nodes

    def _own_ticket(self) -> Message:
        found = (each.content for each in tickets.all_of(self._cluster) if self._start.items() <= each.content.items())
        return next(found, {})

    def _start_server(self, listener: socket.socket) -> None:
        argv = [sys.executable, "-I", "-S", self._cluster.zipapp, "slurm-server", self._cluster.path]
        with listener:
            process = subprocess.Popen(
                [*argv, str(listener.fileno())], stdin=subprocess.PIPE, pass_fds=[listener.fileno()]
            )
        assert process.stdin
        self._stack.callback(lambda: processes.send(processes.with_descendants([process.pid]), signal.SIGKILL))

    def _tick(self) -> None:
        self._loop.later(_TICK, self._tick)
        self._step()

    def _step(self) -> None:
        with suppress(OSError):  # The filesystem's trouble must not end the jobs.
            ticket = self._own_ticket()
            self._misses = 0 if ticket else self._misses + 1
            if self._rank and (why := ticket.get("leaving")):
                self._leave(why)
            is_over = self._misses >= _MAX_MISSES or (self._lifetime and self._lifetime.step())
            if self._is_leaving and not self._has_run_hooks:
                self._has_run_hooks = True
                teardown.on_shutdown(self._agent)
            if is_over:
                self._loop.stop()

    def _on_notice(self) -> None:
        if self._lifetime:
            self._lifetime.on_notice()
            self._step()

    def _leave(self, why: str) -> None:
        """Stop the jobs, with their grace period."""
        announce_shutdown(self._agent, why)
        if self._lifetime and not self._is_leaving:
            with suppress(OSError):
                self._ticket.update(leaving=why)
        self._is_leaving = True


def _wait_for(what: str, find: Callable[[], _Found | None]) -> _Found:
    pause, deadline = _START_POLL, time.monotonic() + _START_SECONDS
    while not (found := find()):
        if time.monotonic() > deadline:
            raise AgentError("allocation-stuck", f"it waited for {what} for {_START_SECONDS // 60} minutes")
        time.sleep(pause)
        pause = min(pause * 1.2, _TICK)
    return found
