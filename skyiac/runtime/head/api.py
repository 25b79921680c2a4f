"""The head's API for clients. Every request is idempotent, since a client repeats one whose reply was lost."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Callable, Sequence

from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.head import repair
from skyiac.runtime.head.files_api import FilesApi
from skyiac.runtime.head.head import Head
from skyiac.runtime.head.job import CHANGING_FIELDS, Job
from skyiac.runtime.head.job_log import JobLog
from skyiac.runtime.head.launch_commands import task_id
from skyiac.runtime.head.overview import Overview
from skyiac.runtime.head.spec import Spec, check
from skyiac.runtime.head.store import Entry
from skyiac.runtime.loop import Loop, cancel
from skyiac.runtime.scheduler.reasons import Reasons, describe, shortage
from skyiac.runtime.scheduler.resources import Demand
from skyiac.runtime.server import Call, Handler
from skyiac.runtime.status import FINAL, JobStatus
from skyiac.runtime.wire import AgentError, Message, to_json

_MAX_JOBS = 100_000
_PAGE_SIZE = 1000
_PAGE_SOURCE_BYTES = 1 << 20
_MAX_POLL_SECONDS = 20


class Api:
    def __init__(self, loop: Loop, directory: AgentDirectory, head: Head) -> None:
        self._loop = loop
        self._directory = directory
        self._head = head
        self._queue = head.queue
        self._store = head.store
        self._describe_demand = lru_cache(maxsize=64)(self._describe_if_feasible)
        self.handlers: dict[str, Handler] = {
            "submit": self._submit,
            "list": self._list,
            "wait": self._wait,
            "logs": self._logs,
            "cancel": self._cancel,
            "reprioritize": self._reprioritize,
            "set-secrets": self._set_secrets,
            "info": self._info,
            **Overview(head.queue, head.store).handlers,
            **FilesApi(loop, head).handlers,
            "spec": self._spec,
            "task-ids": self._task_ids,
            "keep-awake": self._keep_alive,
        }

    def _submit(self, call: Call) -> Message:
        request = call.request
        key, specs, copies = request["key"], request["specs"], request.get("num_jobs", 1)
        check("key", key)
        check("num_jobs", copies)
        ids = self._store.find_submission(key)
        if ids is None:
            self._head.autostop.refuse_if_halting()
            if not 0 < len(specs) * copies <= _MAX_JOBS:
                raise AgentError("invalid-job", f"one submission holds from 1 to {_MAX_JOBS:,} jobs")
            superseded, after = self._supersede(request.get("supersedes", ()), request.get("cancel_running", False))
            entries: list[Entry] = []
            for index, spec in enumerate(specs):
                entries.append(entries[-1] if index and spec == specs[index - 1] else self._entry(spec, after))
            ids = self._queue.submit(key, entries, copies, chain=bool(request.get("chain")), superseded=superseded)
            if version := entries[-1].spec.version:
                self._head.versions.make_latest(version)
                if "version" in specs[-1]:
                    self._head.versions.end_lease(version)
        return {"first": ids.start, "count": len(ids)}

    def _supersede(self, job_ids: Sequence[int], cancel_running: bool) -> tuple[list[int], list[int]]:
        """Of a task's earlier jobs, the ids to cancel, and the ids whose end the new job must wait for."""
        superseded: list[int] = []
        after: set[int] = set()
        for job in filter(None, map(self._queue.unfinished.get, job_ids)):
            has_run = job.attempts > (1 if job.attempt and not self._queue.runner.attempts[job.id].has_run else 0)
            if cancel_running or not has_run:
                superseded.append(job.id)
            after.update(self._queue.predecessors.get(job.id, ()), [job.id] if has_run else ())
        return superseded, sorted(after)

    def _entry(self, submitted: Message, after: list[int]) -> Entry:
        for field, value in submitted.items():
            check(field, value)
        body = {name: value for name, value in submitted.items() if name in Spec._fields}
        if after:
            body["after"] = after
        body.setdefault("version", self._head.versions.default_for(submitted["user"]) or "")
        version = self._head.versions.get(body["version"]) if body["version"] else None
        spec = Spec(**body)
        demand = self._queue.demand_of(spec)
        label = {"name": submitted.get("name"), "resources": self._describe_demand(demand), "num_nodes": demand.nodes}
        if version and version.parts:
            label.update(code=version.code, commit=version.commit)
        return Entry(
            spec=spec,
            user=submitted["user"].encode(errors="replace").decode(),
            body=to_json(body),
            label=to_json(label),
            source=to_json({name: submitted[name] for name in ("entrypoint", "yaml") if name in submitted}),
            encrypted_secrets=self._encrypt(submitted["secrets"]) if submitted.get("secrets") else None,
            demand=demand,
            priority=submitted.get("priority", 500),
        )

    def _describe_if_feasible(self, demand: Demand) -> str:
        capacities = [member.capacity for member in self._head.members]
        if lack := shortage(demand, capacities, "on the cluster"):
            largest = max(capacities, key=lambda capacity: (len(capacity.kinds), capacity.cpus, capacity.memory))
            devices = "".join(f"{largest.kinds.count(kind)} {kind} + " for kind in sorted(set(largest.kinds)))
            has = devices + describe(Demand(largest.cpus, largest.memory))
            nodes = "its one node has" if len(capacities) == 1 else f"the largest of its {len(capacities)} nodes has"
            raise AgentError("never-fits", f"the job could never start: it {lack}", f"ask for less; {nodes} {has}")
        return describe(demand) if demand.nodes == 1 else f"{demand.nodes} x ({describe(demand)})"

    def _encrypt(self, secrets: Message) -> bytes:
        try:
            return self._head.cipher.encrypt(secrets)
        except OSError as error:
            raise AgentError("disk-full", f"the head cannot store secrets: {error}") from error

    def _list(self, call: Call) -> Message:
        """One page of jobs. `looked_at` is the number of requested ids that the page covers."""
        request = call.request
        ids = self._check_ids(request["ids"][:_PAGE_SIZE])
        pattern, statuses, unfinished = request.get("name"), request.get("statuses"), self._queue.unfinished
        candidates = ids
        if statuses is not None and FINAL.isdisjoint(statuses):  # Then memory can tell which rows to read.
            candidates = [job.id for job in map(unfinished.get, ids) if job and self._status(job) in statuses]
        reasons = Reasons(self._queue.snapshot, self._queue.clock.now())
        page: list[Message] = []
        source_bytes = 0
        for row in self._store.describe(candidates, with_source=request.get("source", False)):
            if job := unfinished.get(row["id"]) or self._store.changed.get(row["id"]):
                row.update({name: getattr(job, name) for name in CHANGING_FIELDS})
                row.update(status=self._status(job), details=self._details(job, reasons))
            if (statuses is None or row["status"] in statuses) and fnmatchcase(row["name"] or "", pattern or "*"):
                page.append(row)
                source_bytes += len(row.get("yaml", "")) + len(row.get("entrypoint", ""))
                if source_bytes > _PAGE_SOURCE_BYTES and ids.count(row["id"]) == 1:
                    ids = ids[: ids.index(row["id"]) + 1]
                    break
        reply = {"jobs": page, "looked_at": len(ids), "last_id": self._store.last_id}
        return {**reply, "warnings": self._warnings()} if request.get("warnings") else reply

    def _warnings(self) -> list[str]:
        full = [f"{self._store.problem}, so no job starts until there is room"] if self._store.problem else []
        return full + repair.warnings(self._directory) + self._head.checkouts.all_notes(take=False)

    def _status(self, job: Job) -> JobStatus:
        return JobStatus.STARTING if job.attempt and self._queue.runner.attempts[job.id].is_starting else job.status

    def _details(self, job: Job, reasons: Reasons) -> str | None:
        if job.ended_at:
            return job.details
        if job.attempt:
            attempt = self._queue.runner.attempts[job.id]
            locations = (f"runs in {each}" for each in attempt.directories.values())
            now = (
                f"{silent.display_name} is not answering"
                if (silent := attempt.unresponsive_member())
                else next(locations, None)
            )
        elif job.id in self._queue.predecessors:
            now = f"waits for job {min(self._queue.predecessors[job.id])}, of an earlier version of the task, to end"
        elif self._queue.waits_for_chain(job):
            now = f"waits for job {job.id - 1} to succeed"
        else:
            now = self._head.blocker() or reasons.of(job.position, job.demand)
        return "; ".join(filter(None, (job.details, now))) or None

    def _wait(self, call: Call) -> None:
        """Reply when all the jobs have ended, or with `done` false after `timeout`."""
        ids = list(self._check_ids(call.request["ids"]))

        def poll_once() -> int | None:
            while ids and ids[-1] not in self._queue.unfinished:
                ids.pop()
            if not ids:
                call.reply({"done": True})
            return ids[-1] if ids else None

        self._poll(call, poll_once, lambda: call.reply({"done": False}))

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

    def _cancel(self, call: Call) -> Message:
        """Cancel jobs, latest first, so that each job of a chain is recorded as cancelled by the user."""
        asked = self._queue.unfinished if call.request.get("all") else self._check_ids(call.request["ids"])
        ids = sorted({job_id for job_id in asked if job_id in self._queue.unfinished})
        if user := call.request.get("user"):
            check("user", user)
        for job_id in reversed(ids):
            self._queue.cancel(job_id, f"cancelled by {user}" if user else None)
        return {"ids": ids}

    def _reprioritize(self, call: Call) -> Message:
        (job_id,) = self._check_ids([call.request["id"]])
        check("priority", call.request["priority"])
        if job_id not in self._queue.unfinished:
            raise AgentError("job-ended", f"job {job_id} has ended, so its priority no longer matters")
        self._queue.reprioritize(self._queue.unfinished[job_id], call.request["priority"])
        return {}

    def _set_secrets(self, call: Call) -> Message:
        check("secrets", call.request["secrets"])
        if ids := [job_id for job_id in self._check_ids(call.request["ids"]) if job_id in self._queue.unfinished]:
            self._store.replace_secrets(ids, self._encrypt(call.request["secrets"]))
        return {}

    def _spec(self, call: Call) -> Message:
        (job_id,) = self._check_ids([call.request["id"]])
        job = self._queue.unfinished.get(job_id)
        fields = self._store.stored(job.spec_id).spec._asdict() if job else {}
        return {"spec": {name: value for name, value in fields.items() if value is not None}}

    def _task_ids(self, call: Call) -> Message:
        cluster = self._head.settings.cluster_info["cluster_name"]
        rows = self._store.describe(self._check_ids(call.request["ids"]), with_source=False)
        return {"task_ids": [task_id(cluster, row["id"], row["submitted_at"]) for row in rows]}

    def _keep_alive(self, call: Call) -> Message:
        self._head.autostop.keep_alive(float(call.request["seconds"]))
        return {}

    def _info(self, _: Call) -> Message:
        self._store.write()
        joined = [member.is_joined for member in self._head.members]
        return {
            **self._head.settings.describe(joined),
            **self._store.summary(),
            **self._head.autostop.state.describe(),
            "pid": os.getpid(),
            "port": self._head.port,
        }

    def _check_ids(self, ids: Sequence[Any]) -> Sequence[int]:
        last = self._store.last_id
        for job_id in ids:
            if type(job_id) is not int or not 0 < job_id <= last:
                there_are = {0: "it has no jobs", 1: "its one job is 1"}.get(last, f"its jobs are 1 to {last}")
                cluster = self._head.settings.cluster_info["cluster_name"]
                raise AgentError("unknown-job", f"cluster {cluster} has no job {job_id}", there_are)
        return ids
