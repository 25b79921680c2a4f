"""What a node knows of the other tasks of its job group. A client tells the head, and the head its workers."""

from __future__ import annotations

import json
import socket
import sys
import threading
from contextlib import suppress

from skyiac.runtime.directory import AgentDirectory, Settings, read_text, remove, write_durably
from skyiac.runtime.group.hosts import HostsFile
from skyiac.runtime.wire import Message

_UNKNOWN: Message = {"format": 1, "is_started": False, "hosts": {}, "primaries": []}
_REFRESH_SECONDS = 5
_RETRY_SECONDS = 1


class PeerFiles:
    """The stored peers, which the job wrapper reads too. `skyiac.client.peers.Peers` describes their fields."""

    def __init__(self, directory: AgentDirectory) -> None:
        self._peers = f"{directory.path}/peers.json"
        self._resolved = f"{directory.path}/peers.resolved"

    def read(self) -> Message:
        peers: Message = json.loads(text) if (text := read_text(self._peers)) else _UNKNOWN
        return peers

    def write(self, peers: Message) -> None:
        write_durably(self._peers, json.dumps(peers).encode())

    def are_resolved(self, peers: Message) -> bool:
        """Whether the hosts file has the first node of each task."""
        return not peers["hosts"] or read_text(self._resolved) == json.dumps(peers["hosts"])

    def set_resolved(self, peers: Message | None) -> None:
        if peers is None:
            remove(self._resolved)
        elif not self.are_resolved(peers):
            write_durably(self._resolved, json.dumps(peers["hosts"]).encode())


class PeerNames:
    """Keeps the node's hosts file up to date, in a thread, since a look-up can take seconds.

    A peer's address may itself be a name. That of a pod leads to another address whenever the pod is replaced.
    """

    def __init__(self, directory: AgentDirectory, settings: Settings) -> None:
        assert settings.group
        self._files = PeerFiles(directory)
        self._files.set_resolved(None)  # A boot or a new container may have brought a new hosts file.
        self._heads = {f"{task}-0.{settings.group['name']}" for task in settings.group["tasks"]}
        self._has_changed = threading.Event()
        self._last_known: dict[str, str] = {}
        self.peers = self._files.read()
        if settings.group["is_connected"]:
            threading.Thread(target=self._refresh, args=(HostsFile(directory, settings),), daemon=True).start()

    def update(self, peers: Message) -> bool:
        """Store the peers, and return whether they have changed."""
        if peers == self.peers:
            return False
        self._files.write(peers)
        self.peers = peers
        self._has_changed.set()
        return True

    def _refresh(self, hosts_file: HostsFile) -> None:
        problem = None
        while True:
            self._has_changed.clear()
            peers = self.peers
            found = {name: ip for name, address in peers["hosts"].items() if (ip := self._resolve(address))}
            try:
                hosts_file.update(found)
                if not self._heads.intersection(peers["hosts"]).difference(found):
                    self._files.set_resolved(peers)
            except OSError as error:
                if problem != (problem := str(error)):
                    print(f"the job group's host names are not up to date: {problem}", file=sys.stderr, flush=True)
            self._has_changed.wait(_REFRESH_SECONDS if len(found) == len(peers["hosts"]) else _RETRY_SECONDS)

    def _resolve(self, address: str) -> str | None:
        with suppress(OSError):
            self._last_known[address] = str(socket.getaddrinfo(address, None, type=socket.SOCK_STREAM)[0][4][0])
        return self._last_known.get(address)
