"""Notices that a job group's primary tasks are gone, so that no other task bills for ever without a controller."""

from __future__ import annotations

import os
import socket
import threading
import time
from contextlib import suppress

from skyiac.runtime.autostop_state import STALL_LEASES
from skyiac.runtime.directory import AgentDirectory, Settings, write_durably
from skyiac.runtime.group.peers import PeerNames
from skyiac.runtime.loop import clock

_DISCARD_PORT = 9
"""Nothing need listen there: a refusal shows that the node is on, and leaves no line in anybody's log."""
_CONNECT_SECONDS = 5
_UNSEEN_LEASES = 2880
"""How long a task that cannot probe the primaries goes on with no word of them: a day, by default."""


class PrimaryWatcher:
    """Probes the head of each primary task, which autodown turns off soon after its job has ended."""

    def __init__(self, directory: AgentDirectory, settings: Settings, names: PeerNames) -> None:
        assert settings.group
        self._names = names
        self._proof = f"{directory.path}/primaries.seen"
        """Exists once a primary has answered. Until then, silence may be a firewall's."""
        self._is_connected = settings.group["is_connected"]
        self._lease, self._delay = settings.lease, settings.group["termination_delay"]
        self._needed_at = clock()
        threading.Thread(target=self._watch, args=(settings.lease,), daemon=True).start()

    @property
    def are_gone(self) -> bool:
        peers = self._names.peers
        can_tell = self._is_connected and (not peers["primaries"] or os.path.exists(self._proof))
        return can_tell and self._are_silent_for(STALL_LEASES)

    @property
    def are_presumed_gone(self) -> bool:
        """Whether neither a probe nor a controller has told of them for so long that the bill must end."""
        return self._are_silent_for(_UNSEEN_LEASES)

    def _are_silent_for(self, leases: int) -> bool:
        return bool(self._names.peers["is_started"] and clock() - self._needed_at > leases * self._lease + self._delay)

    def note_needed(self) -> None:
        self._needed_at = clock()

    def _watch(self, interval: float) -> None:
        while True:
            if any(map(_is_on, self._names.peers["primaries"])):
                self.note_needed()
                with suppress(OSError):
                    if not os.path.exists(self._proof):
                        write_durably(self._proof, b"")
            time.sleep(interval)


def _is_on(address: str) -> bool:
    try:
        socket.create_connection((address, _DISCARD_PORT), _CONNECT_SECONDS).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return True
