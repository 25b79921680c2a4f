"""The head's part in a job group: it passes the peers on to its workers, and tells autostop when it is not needed."""

from __future__ import annotations

from typing import Sequence

from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.group.barrier import GROUP_VARIABLE
from skyiac.runtime.group.peers import PeerNames
from skyiac.runtime.group.primaries import PrimaryWatcher
from skyiac.runtime.head.autostop import Autostop
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.store import Store
from skyiac.runtime.loop import Loop
from skyiac.runtime.server import Call, Handler
from skyiac.runtime.wire import AgentError, Message


class GroupMember:
    def __init__(
        self,
        loop: Loop,
        directory: AgentDirectory,
        settings: Settings,
        queue: Queue,
        store: Store,
        workers: Sequence[Member],
        autostop: Autostop,
    ) -> None:
        group = settings.group
        assert group
        self.handlers: dict[str, Handler] = {"peers": lambda _: self._names.peers, "set-peers": self._set_peers}
        self._loop = loop
        self._queue = queue
        self._store = store
        self._workers = workers
        self._autostop = autostop
        self._names = PeerNames(directory, settings)
        self._primaries: PrimaryWatcher | None = None
        # A shared host stays on when its node has gone, and bills nothing.
        if not group["shares_host"] and group["task"] not in group["primaries"]:
            self._primaries = PrimaryWatcher(directory, settings, self._names)
            autostop.is_abandoned = self._is_abandoned
            self._check_every(settings.lease)

    def inform(self, worker: Member) -> None:
        worker.send({"op": "peers", "peers": self._names.peers})

    def _set_peers(self, call: Call) -> Message:
        try:
            has_changed = self._names.update(call.request["peers"])
        except OSError as error:
            raise AgentError("node-error", f"the job group's addresses cannot be stored: {error.strerror}") from None
        for worker in self._workers if has_changed else ():
            self.inform(worker)
        if self._primaries and call.request["is_needed"]:
            self._primaries.note_needed()
        return {}

    def _is_abandoned(self) -> bool:
        """Whether the primaries are gone, and nobody has given the cluster other work."""
        assert self._primaries
        specs = (self._store.stored(job.spec_id).spec for job in self._queue.unfinished.values())
        if self._primaries.are_gone:
            return all(GROUP_VARIABLE in each.envs for each in specs)
        is_late = self._primaries.are_presumed_gone  # A guess, which a task's own time limit overrides.
        return is_late and all(GROUP_VARIABLE in each.envs and not each.max_runtime for each in specs)

    def _check_every(self, seconds: float) -> None:
        if self._is_abandoned():
            self._autostop.check_soon()
        self._loop.later(seconds, lambda: self._check_every(seconds))
