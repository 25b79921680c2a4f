"""The head's API for uploads. The content itself goes to `skyiac.runtime.files.upload`."""

from __future__ import annotations

from contextlib import suppress

from skyiac.runtime.head.head import Head
from skyiac.runtime.head.spec import check
from skyiac.runtime.loop import Loop, cancel
from skyiac.runtime.server import Call, Handler
from skyiac.runtime.wire import AgentError, Message

_MAX_POLL_SECONDS = 20


class FilesApi:
    def __init__(self, loop: Loop, head: Head) -> None:
        self._loop = loop
        self._head = head
        self._versions = head.versions
        self.handlers: dict[str, Handler] = {
            "default-version": self._default_version,
            "add-version": self._add_version,
            "await-files": self._await_files,
            "needed-versions": lambda _: {"versions": sorted(self._versions.needed())},
        }

    def _default_version(self, call: Call) -> Message:
        """The parts of the version that this user's next job would get."""
        for member in self._head.members if call.request.get("is_sending") else ():
            if member.is_joined:
                member.send({"op": "expect-check-out"})
        queue = self._head.queue
        reply: Message = {"parts": [], "has_unfinished_jobs": bool(queue.unfinished)}
        reply["job_awaiting_setup"] = queue.job_awaiting_setup()
        if version_id := self._versions.default_for(call.request["user"]):
            with suppress(AgentError):
                reply["parts"] = self._versions.get(version_id).parts
        return reply

    def _add_version(self, call: Call) -> Message:
        request = call.request
        check("user", request["user"])
        check("version", request["version"])
        self._versions.register(
            request["version"], request["user"], is_for_all=request["is_for_all"], legacy=request["earlier"]
        )
        if request["earlier"]:
            self._head.queue.assign_legacy_version()
        self._head.checkouts.sync_version(request["version"])
        return {}

    def _await_files(self, call: Call) -> None:
        """Reply once the last version is synced as far as running jobs allow, or with `done` false after a timeout."""
        checkouts = self._head.checkouts
        timer = self._loop.later(_MAX_POLL_SECONDS, lambda: call.reply({"done": False}))

        def poll_once() -> None:
            if call.is_open and not checkouts.is_syncing_for_client:
                call.reply({"done": True, "notes": checkouts.all_notes(take=True), "problem": checkouts.problem})

        def stop_watching() -> None:
            cancel(timer)
            checkouts.watchers.discard(poll_once)

        call.on_end = stop_watching
        checkouts.watchers.add(poll_once)
        poll_once()
