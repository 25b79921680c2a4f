"""The commands that stay attached to whoever ran them."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from contextlib import suppress

from skyiac.runtime import daemons, processes, wire
from skyiac.runtime.channel import Channel
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop
from skyiac.runtime.rest import Rest
from skyiac.runtime.wire import RefusalError

_RETRY = 0.2


def bridge(path: str) -> None:
    """Say whether the agent can be reached, and then join stdin and stdout to its socket."""
    os.write(1, wire.BRIDGE_READY)
    try:
        agent = daemons.reach(AgentDirectory(path), "agent")
    except RefusalError as refusal:
        os.write(1, wire.encode(refusal.reply))
        return
    os.write(1, wire.encode({}))

    def carry_requests() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                agent.sendall(data)
        os._exit(0)

    threading.Thread(target=carry_requests, daemon=True).start()
    with suppress(OSError):
        while data := agent.recv(1 << 18):
            while data:
                data = data[os.write(1, data) :]


def serve(path: str) -> None:
    """Keep the agent running, as a systemd service or a container's first process. SIGTERM shuts the node down."""
    directory = AgentDirectory(path)
    loop = Loop()

    def keep_running() -> None:
        try:
            agent = daemons.reach(directory, "agent", is_service=True)
            Channel(loop, agent, lambda *_: None, lambda: loop.later(_RETRY, keep_running))
        except (RefusalError, OSError) as error:
            if directory.is_installed() and not Rest(directory).is_halted:
                print(error, file=sys.stderr)
            loop.later(1 if directory.is_installed() else _RETRY, keep_running)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.on_signal(number, loop.stop)
    loop.on_signal(signal.SIGCHLD, lambda: list(processes.reap()))
    directory.claim("serve")
    if directory.is_installed() and (directory.read_settings().idle or {}).get("wakes_at_boot"):
        Rest(directory).wake()
    keep_running()
    loop.run()
    shut_down(directory, patience=28)


def shut_down(directory: AgentDirectory, patience: float) -> list[int]:
    """End every process of the node, after giving its jobs `patience` seconds. Gives those that would not end."""
    deadline = time.monotonic() + patience
    processes.send(filter(None, map(directory.holder, ("supervisor", "agent"))), signal.SIGTERM)
    while directory.holder("supervisor") and time.monotonic() < deadline:
        time.sleep(0.01)
    if not processes.HAS_PROC:
        processes.send(filter(None, map(directory.holder, ("supervisor", "agent"))), signal.SIGKILL)
    return processes.Marks(directory.path).kill_all(daemons=True, patience=30)
