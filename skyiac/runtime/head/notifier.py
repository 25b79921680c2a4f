"""Notifications of jobs' events."""

from __future__ import annotations

from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.head.cipher import SecretsCipher
from skyiac.runtime.head.listing import Listing
from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.store import Store
from skyiac.runtime.loop import Loop
from skyiac.runtime.server import Handler
from skyiac.runtime.wire import Message


class Notifier:
    def __init__(
        self,
        loop: Loop,
        directory: AgentDirectory,
        settings: Settings,
        queue: Queue,
        store: Store,
        listing: Listing,
        cipher: SecretsCipher,
    ) -> None:
        self.handlers: dict[str, Handler] = {}

    def warnings(self) -> list[str]:
        return []

    def accept(self, submitted: Message) -> Message:
        return submitted
