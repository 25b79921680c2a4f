"""The agent's process. It is crash-only: there is no clean shutdown, and every start is a recovery."""

from __future__ import annotations

import os
import signal
from functools import partial

from skyiac.runtime import daemons, processes, wire
from skyiac.runtime.channel import accept_from
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.loop import Loop
from skyiac.runtime.server import Connection, Handler


def main(path: str) -> None:
    directory = AgentDirectory(path)
    if daemons.daemonize(directory, "agent") is None:
        return
    settings = directory.read_settings()
    loop = Loop()
    loop.on_signal(signal.SIGTERM, loop.stop)
    loop.on_signal(signal.SIGCHLD, lambda: list(processes.reap()))
    handlers: dict[str, Handler] = {"ping": lambda _: {"pid": os.getpid(), "stamp": settings.stamp}}
    if settings.rank == 0:
        from skyiac.runtime.head.api import Api
        from skyiac.runtime.head.head import Head

        head = Head(loop, directory, settings)
        handlers.update(Api(loop, directory, head).handlers, started=head.executor.on_task_started)
    else:
        from skyiac.runtime.worker import Worker

        worker = Worker(loop, directory, settings)
        handlers.update(
            problem=worker.get_problem, lease=worker.executor.get_lease, started=worker.executor.on_task_started
        )
    accept_from(loop, wire.listen(directory.socket("agent")), partial(Connection, loop, handlers))
    loop.run()
