"""What running jobs use."""

from __future__ import annotations

from typing import Sequence

from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.store import Store
from skyiac.runtime.loop import Loop
from skyiac.runtime.server import Handler
from skyiac.runtime.wire import Message


class UsageMonitor:
    def __init__(
        self,
        loop: Loop,
        directory: AgentDirectory,
        settings: Settings,
        queue: Queue,
        store: Store,
        members: Sequence[Member],
    ) -> None:
        self.handlers: dict[str, Handler] = {}

    def on_event(self, member: Member, event: Message) -> None:
        """Take a node's sample."""

    def on_tick(self) -> None:
        """Called at the end of each turn, before its changes are written."""
