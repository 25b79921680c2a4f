"""The agent's process. It is crash-only: there is no clean shutdown, and every start is a recovery."""

from __future__ import annotations

import os
import signal
from functools import partial
from typing import Callable

from skyiac.runtime import daemons, processes, wire
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.broadcast import Broadcast
from skyiac.runtime.channel import accept_from
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop
from skyiac.runtime.server import Call, Connection, Handler
from skyiac.runtime.shutdown_notice import SHUTTING_DOWN, PreemptionWatcher


def main(path: str) -> None:
    directory = AgentDirectory(path)
    if daemons.daemonize(directory, "agent") is None:
        return
    settings = directory.read_settings()
    loop = Loop()
    loop.on_signal(signal.SIGTERM, loop.stop)
    loop.on_signal(signal.SIGCHLD, lambda: list(processes.reap()))
    handlers: dict[str, Handler] = {"ping": lambda _: {"pid": os.getpid(), "stamp": settings.stamp}}
    on_leaving: Callable[[str], object]
    if settings.rank == 0:
        from skyiac.runtime.head.api import Api
        from skyiac.runtime.head.head import Head

        head = Head(loop, directory, settings)
        handlers.update(Api(loop, directory, head).handlers)
        if head.executor:
            handlers["started"] = head.executor.on_task_started
        on_leaving = partial(head.on_leaving, head.members[0])
    else:
        from skyiac.runtime.worker import Worker

        worker = Worker(loop, directory, settings)
        handlers.update(
            problem=worker.get_problem, lease=worker.executor.get_lease, started=worker.executor.on_task_started
        )
        on_leaving = worker.on_leaving

    def on_shutdown(call: Call) -> wire.Message:
        is_autostop = AutostopState(directory).report is not None
        on_leaving(call.request.get("why") or SHUTTING_DOWN + " (autostop)" * is_autostop)
        return {}

    handlers["shutting-down"] = on_shutdown
    if directory.is_shared:
        Broadcast(loop, on_broadcast=lambda: None, on_own=loop.stop)  # The node's first process says what is up.
        _end_with_service(loop, directory)
    PreemptionWatcher(loop, directory, settings, on_leaving).start()
    accept_from(loop, wire.listen(directory.socket("agent")), partial(Connection, loop, handlers))
    loop.run()


def _end_with_service(loop: Loop, directory: AgentDirectory) -> None:
    """End every process once the one that holds a shared directory is gone, since another machine may take over."""
    if directory.holder("serve") is None:
        processes.Marks(directory.path).kill_all(daemons=True, timeout=5)
        loop.stop()
    loop.later(1, lambda: _end_with_service(loop, directory))
