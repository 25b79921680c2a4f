"""The zipapp's commands that run in the foreground."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial

from skyiac.runtime import daemons, processes, wire
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.channel import Channel
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop
from skyiac.runtime.wire import AgentError

_RETRY = 0.2


def bridge(path: str) -> None:
    """Report whether the agent can be reached, and then connect stdin and stdout to its socket."""
    os.write(1, wire.BRIDGE_READY)
    try:
        agent = daemons.connect(AgentDirectory(path), "agent")
    except AgentError as failure:
        os.write(1, wire.encode(failure.reply))
        return
    os.write(1, wire.encode({}))

    def forward_stdin() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                agent.sendall(data)
        os._exit(0)

    threading.Thread(target=forward_stdin, daemon=True).start()
    with suppress(OSError):
        while data := agent.recv(1 << 18):
            while data:
                data = data[os.write(1, data) :]


def serve(path: str) -> None:
    """Keep the agent running, as a systemd service or a container's first process. SIGTERM shuts the node down."""
    from skyiac.runtime import shutdown_notice, teardown

    directory = AgentDirectory(path)
    loop = Loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.on_signal(number, loop.stop)
    loop.on_signal(signal.SIGCHLD, lambda: list(processes.reap()))
    directory.claim("serve")
    teardown.on_boot(directory)
    if directory.is_installed() and (directory.read_settings().idle or {}).get("wakes_at_boot"):
        AutostopState(directory).resume()
    keep_agent_running(loop, directory)
    loop.run()
    deadline = time.monotonic() + 28
    shutdown_notice.announce_shutdown(directory)
    _ask_daemons_to_end(directory)  # The jobs' grace and the hooks share the time that is left.
    try:
        teardown.on_shutdown(directory)
    finally:
        shut_down(directory, timeout=deadline - time.monotonic())


def keep_agent_running(loop: Loop, directory: AgentDirectory) -> None:
    again = partial(keep_agent_running, loop, directory)
    try:
        agent = daemons.connect(directory, "agent", is_service=True)
        Channel(loop, agent, lambda *_: None, lambda: loop.later(_RETRY, again))
    except (AgentError, OSError) as error:
        if directory.is_installed() and not AutostopState(directory).is_halted:
            print(error, file=sys.stderr)
        loop.later(1 if directory.is_installed() else _RETRY, again)


def shut_down(directory: AgentDirectory, timeout: float) -> list[int]:
    """End every process of the node, after giving its jobs `timeout` seconds. Returns the pids that survived."""
    deadline = time.monotonic() + timeout
    _ask_daemons_to_end(directory)
    while directory.holder("supervisor") and time.monotonic() < deadline:
        time.sleep(0.01)
    if not processes.HAS_PROC:
        processes.send(filter(None, map(directory.holder, ("supervisor", "agent"))), signal.SIGKILL)
    return processes.Marks(directory.path).kill_all(daemons=True, timeout=30)


def _ask_daemons_to_end(directory: AgentDirectory) -> None:
    processes.send(filter(None, map(directory.holder, ("supervisor", "agent"))), signal.SIGTERM)
