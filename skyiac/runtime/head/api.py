"""The head's API for clients. Every request is idempotent, since a client repeats one whose reply was lost."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from typing import Callable

from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.head import repair
from skyiac.runtime.head.backups import Backups
from skyiac.runtime.head.files_api import FilesApi
from skyiac.runtime.head.head import Head
from skyiac.runtime.head.job_log import JobLog
from skyiac.runtime.head.launch_commands import task_id
from skyiac.runtime.head.overview import Overview
from skyiac.runtime.head.retries import Retries
from skyiac.runtime.head.spec import check
from skyiac.runtime.head.submissions import Submissions
from skyiac.runtime.loop import Loop, cancel
from skyiac.runtime.ranges import ids_in
from skyiac.runtime.server import Call, Handler
from skyiac.runtime.status import FINAL
from skyiac.runtime.wire import AgentError, Message

_PAGE_SIZE = 500
"""An idle agent keeps the memory that its largest page took."""
_PAGE_BYTES = 1 << 20
_MAX_POLL_SECONDS = 20


class Api:
    def __init__(self, loop: Loop, directory: AgentDirectory, head: Head) -> None:
        self._loop = loop
        self._directory = directory
        self._head = head
        self._queue = head.queue
        self._store = head.store
        self._listing = head.listing
        self._check_ids = head.check_ids
        self._submissions = Submissions(head)
        self.handlers: dict[str, Handler] = {
            "submit": self._submissions.submit,
            **Retries(head, self._submissions).handlers,
            **Backups(head, self._submissions).handlers,
            "list": self._list,
            "sweep": self._sweep,
            "count": self._count,
            "wait": self._wait,
            "logs": self._logs,
            "cancel": self._cancel,
            "reprioritize": self._reprioritize,
            "set-secrets": self._set_secrets,
            "info": self._info,
            "load": self._load,
            **Overview(head.queue, head.store).handlers,
            **FilesApi(loop, head).handlers,
            **head.usage.handlers,
            **head.notifier.handlers,
            **(head.group.handlers if head.group else {}),
            "hold-terminal": head.queue.terminals.hold,
            "spec": self._spec,
            "task-ids": self._task_ids,
            "keep-awake": self._keep_alive,
            "admit-workers": self._admit_workers,
            "hold-resize": self._hold_resize,
        }

    def _list(self, call: Call) -> Message:
        """One page of jobs. `looked_at` is the number of requested ids that the page covers."""
        request = call.request
        ids = self._check_ids(request["ids"][:_PAGE_SIZE])
        pattern, statuses, unfinished = request.get("name"), request.get("statuses"), self._queue.unfinished
        candidates = ids
        if statuses is not None and FINAL.isdisjoint(statuses):  # Then memory can tell which rows to read.
            live = filter(None, map(unfinished.get, ids))
            candidates = [job.id for job in live if self._listing.status(job) in statuses]
        page: list[Message] = []
        size = 0
        for row in self._listing.rows(candidates, with_source=request.get("source", False)):
            has_status = statuses is None or row["status"] in statuses
            if has_status and (not pattern or fnmatchcase(row["name"] or "", pattern)):
                page.append(row)
                size += len(row.get("yaml", "")) + len(row.get("entrypoint", "")) + 16 * len(row.get("after", ()))
                size += sum(map(len, row["sweep"]["params"].values())) if row["sweep"] else 0
                if size > _PAGE_BYTES and ids.count(row["id"]) == 1:
                    ids = ids[: ids.index(row["id"]) + 1]
                    break
        reply = {"jobs": page, "looked_at": len(ids), "last_id": self._store.last_id}
        return {**reply, "warnings": self._warnings()} if request.get("warnings") else reply

    def _warnings(self) -> list[str]:
        full = [f"{self._store.problem}, so no job starts until there is room"] if self._store.problem else []
        notes = self._head.checkouts.all_notes(take=False) + self._head.notifier.warnings()
        return full + repair.warnings(self._directory) + notes

    def _sweep(self, call: Call) -> Message:
        return self._listing.sweep(call.request["id"], with_ids=True)

    def _wait(self, call: Call) -> None:
        """Reply when all the jobs have ended, or with `done` false after `timeout`."""
        self._await(call, list(self._check_ids(call.request["ids"])), lambda done: call.reply({"done": done}))

    def _count(self, call: Call) -> None:
        """Reply with the number of jobs in each status, when all have ended or after `timeout`."""
        ranges = call.request["ranges"]
        self._check_ids([end for span in ranges for end in span])
        self._await(call, list(ids_in(ranges)), lambda _: call.reply({"counts": self._store.count_statuses(ranges)}))

    def _await(self, call: Call, ids: list[int], reply: Callable[[bool], object]) -> None:
        def poll_once() -> int | None:
            while ids and ids[-1] not in self._queue.unfinished:
                ids.pop()
            if not ids:
                reply(True)
            return ids[-1] if ids else None

        self._poll(call, poll_once, lambda: reply(False))

    def _logs(self, call: Call) -> None:
        """Reply when there is output beyond `offsets`, when the job has ended, or with nothing after `timeout`."""
        request = call.request
        (job_id,) = self._check_ids([request["id"]])
        directory, rank = f"{self._directory.logs}/{job_id}", request.get("rank")
        offsets = JobLog(directory, rank).tail(request["tail"]) if "tail" in request else request["offsets"]

        def poll_once(*, must_reply: bool = False) -> int | None:
            log = JobLog(directory, rank)
            sizes = log.sizes()  # Before the read, so that bytes which it then misses are known to be lost.
            chunks, has_ended = log.read(offsets), job_id not in self._queue.unfinished
            if not (chunks or has_ended or must_reply):
                return job_id
            reply = {
                "offsets": offsets,
                "chunks": [(stream, offset, len(data)) for stream, offset, data in chunks],
                "sizes": sizes,
                "has_ended": has_ended,
                "cluster_nodes": len(self._head.members),
                "database_id": self._store.facts["database_id"],
            }
            call.reply(reply, b"".join(data for _, _, data in chunks))
            return None

        self._poll(call, poll_once, lambda: poll_once(must_reply=True))

    def _poll(self, call: Call, poll_once: Callable[[], int | None], on_timeout: Callable[[], object]) -> None:
        """Run a long poll. `poll_once` either replies, or returns the id of the job whose next change it waits for."""
        watchers, watched = self._queue.watchers, 0
        timer = self._loop.later(min(call.request.get("timeout", 0), _MAX_POLL_SECONDS), on_timeout)

        def poll_and_watch() -> None:
            nonlocal watched
            if call.is_open and (watched := poll_once() or 0):
                watchers.setdefault(watched, set()).add(poll_and_watch)

        def stop_watching() -> None:
            cancel(timer)
            watchers.get(watched, set()).discard(poll_and_watch)

        call.on_end = stop_watching
        poll_and_watch()
        if call.is_open and call.request.get("timeout"):
            self._head.refuse_if_stopped()

    def _cancel(self, call: Call) -> Message:
        asked = self._queue.unfinished if call.request.get("all") else self._check_ids(call.request["ids"])
        ids = sorted({job_id for job_id in asked if job_id in self._queue.unfinished})
        if owner := call.request.get("owner"):
            ids = [each for each in ids if self._store.stored(self._queue.unfinished[each].spec_id).user == owner]
        if user := call.request.get("user"):
            check("user", user)
        # Latest first, which is the cheap end of the scheduler's lists.
        self._queue.cancel(ids[::-1], f"cancelled by {user}" if user else None, user)
        return {"ids": ids}

    def _reprioritize(self, call: Call) -> Message:
        """Change one job, by `id`, or those of `ids` that have not ended."""
        request = call.request
        ids = self._check_ids(request["ids"] if "ids" in request else [request["id"]])
        check("priority", request["priority"])
        jobs = list(filter(None, map(self._queue.unfinished.get, dict.fromkeys(ids))))
        if not jobs and "ids" not in request:
            raise AgentError("job-ended", f"job {ids[0]} has ended, so its priority no longer matters")
        self._queue.reprioritize(jobs, request["priority"])
        return {"ids": [job.id for job in jobs]}

    def _set_secrets(self, call: Call) -> Message:
        check("secrets", call.request["secrets"])
        asked = self._check_ids(call.request["ids"])
        if ids := [job_id for job_id in asked if job_id in self._queue.unfinished or job_id == self._store.setup_job]:
            self._store.replace_secrets(ids, self._submissions.encrypt(call.request["secrets"]))
        return {}

    def _spec(self, call: Call) -> Message:
        (job_id,) = self._check_ids([call.request["id"]])
        job = self._queue.unfinished.get(job_id)
        fields = self._store.stored(job.spec_id).spec._asdict() if job else {}
        return {"spec": {name: value for name, value in fields.items() if value is not None}}

    def _task_ids(self, call: Call) -> Message:
        cluster = self._head.settings.cluster_info["cluster_name"]
        rows = self._listing.rows(self._check_ids(call.request["ids"]))
        return {"task_ids": [task_id(cluster, row["id"], row["submitted_at"]) for row in rows]}

    def _keep_alive(self, call: Call) -> Message:
        self._head.autostop.keep_alive(float(call.request["seconds"]))
        return {}

    def _admit_workers(self, _: Call) -> Message:
        if self._head.scaling:
            self._head.scaling.admit_workers()
        return {}

    def _hold_resize(self, call: Call) -> Message:
        self._head.autostop.refuse_if_halting()
        if self._head.scaling is None:
            raise AgentError("not-a-pool", "the cluster is no pool", "run its `skyiac up` again to finish it")
        return self._head.scaling.hold(call)

    def _load(self, _: Call) -> Message:
        """What must be known to end the nodes at a fixed time."""
        attempts, unfinished = self._queue.runner.attempts.values(), len(self._queue.unfinished)
        return {
            "running": len(attempts),
            "grace": max((attempt.spec.grace for attempt in attempts), default=0),
            "unfinished": unfinished,
            "ended": self._store.last_id - unfinished,
        }

    def _info(self, _: Call) -> Message:
        self._store.write()
        joined = [member.is_joined for member in self._head.members]
        return {
            **self._head.settings.describe(joined),
            **self._store.summary(),
            **self._head.autostop.state.describe(),
            "pid": None if self._directory.is_offline else os.getpid(),
            "offline": self._directory.why_offline(),
            "port": self._head.port,
            "position": self._store.position,
            "pool": self._head.scaling and self._head.scaling.describe(),
        }
