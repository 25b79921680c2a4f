"""Turns changes of jobs into messages in the outbox, each exactly once.

A message is staged before its change is written, and its number is stored in the same record as the change. A restarted
agent thus releases the staged messages up to that number, and deletes the rest, whose changes will happen again.
"""

from __future__ import annotations

import os
import time
import zlib
from contextlib import suppress
from typing import Sequence

from skyiac.runtime import daemons
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.head.cipher import SecretsCipher
from skyiac.runtime.head.job import Job
from skyiac.runtime.head.launch_commands import task_id
from skyiac.runtime.head.listing import Listing
from skyiac.runtime.head.queue import Queue
from skyiac.runtime.head.spec import Spec
from skyiac.runtime.head.store import Store
from skyiac.runtime.loop import Loop, Timer
from skyiac.runtime.notifications.events import callback_statuses, sweep_event
from skyiac.runtime.notifications.outbox import CALLBACK_LANE, FORMAT, READY, SENDER, STAGED, UNSTORED, Outbox
from skyiac.runtime.ranges import ids_in, to_ranges
from skyiac.runtime.status import NOTIFY_URL, JobStatus
from skyiac.runtime.wire import Message, to_json

_LAST_NUMBER = "last message"
EDITS = "notifications by job"
"""The fact with what has replaced the `notify` and `event_callback` of jobs, and so of their retries."""
_MAX_EDITS = 100
_MAX_WAITING = 10_000
_MAX_UNSTORED = 8
_CHECK_DELAY = 0.5


class Announcer:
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
        self.outbox = Outbox(directory)
        self._loop = loop
        self._directory = directory
        self._cluster = settings.cluster_info["cluster_name"]
        self._store = store
        self._listing = listing
        self._cipher = cipher
        self._statuses: dict[int, JobStatus] = {}
        """The last status of each unfinished job that has started."""
        self._quiet: set[int] = set()
        """Those of them that ask for nothing, so that their specs need not be read again."""
        self._last_inherited = store.last_id
        self._last_ended: tuple[Job, Sequence[str]] | None = None
        self._staged: dict[str, Message] = {}
        self._waiting = len(self.outbox.names(READY))
        self._check: Timer | None = None
        self._unstored: list[float] = []
        for name in self.outbox.names(STAGED):
            message = self.outbox.read(name, STAGED)
            if message and message["number"] <= store.facts.get(_LAST_NUMBER, 0):
                self._staged[name] = message
            else:
                self.outbox.remove(name, STAGED)
        queue.on_change.append(self._on_change)
        queue.on_sweep_end.append(self._on_sweep_end)
        loop.later(0, self._release)

    def edit(self, job: Job, asked: Message) -> None:
        job_id, spec = job.id, self._spec_of(job)
        if spec == spec._replace(**asked):
            return
        edits = {**self._store.facts.get(EDITS, {}), str(job_id): asked}
        self._store.set_fact(EDITS, {key: edits[key] for key in sorted(edits, key=int)[-_MAX_EDITS:]})
        self._quiet.discard(job_id)

    def _on_change(self, job: Job) -> None:
        if job.status == JobStatus.PENDING and not job.attempts:  # It was deferred, and goes on waiting for its start.
            return
        before, self._statuses[job.id] = self._statuses.get(job.id), job.status
        self._last_ended = None
        if job.id not in self._quiet:
            self._announce(job, before)
        if job.ended_at:
            del self._statuses[job.id]
            self._quiet.discard(job.id)

    def _spec_of(self, job: Job) -> Spec:
        edits, job_id = self._store.facts.get(EDITS, {}), job.id
        while edits and job_id and str(job_id) not in edits:
            job_id = self._store.read(job_id, "retry_of")["retry_of"]
        return self._store.stored(job.spec_id).spec._replace(**edits.get(str(job_id), {}))

    def _announce(self, job: Job, before: JobStatus | None) -> None:
        spec = self._spec_of(job)
        events = () if spec.terminal else spec.notify or ()
        if not (events or spec.event_callback):
            self._quiet.add(job.id)
            return
        if before is None:
            is_inherited = job.attempts and job.id <= self._last_inherited
            before = JobStatus(self._store.read(job.id, "status")["status"]) if is_inherited else JobStatus.PENDING
        statuses = callback_statuses(before, job.status, job.attempts)
        if spec.event_callback and statuses:
            self._stage_callback(job, spec, statuses)
        if job.sweep:
            self._last_ended = job, events
        elif event := next((status.lower() for status in statuses if status.lower() in events), None):
            self._stage_webhook(job, f"job {job.id}", {"event": event})

    def _on_sweep_end(self, sweep: int) -> None:
        if self._last_ended and self._last_ended[1]:
            job, events = self._last_ended
            self._stage_webhook(job, f"sweep {sweep}", {"sweep": sweep, "events": events})

    def _stage_webhook(self, job: Job, subject: str, fields: Message) -> None:
        title = f"the notification of {subject}"
        if url := self._secrets(job).get(NOTIFY_URL):
            lane = f"url{zlib.crc32(url.encode()) & 0xFFFF}"
            self._stage(lane, {NOTIFY_URL: url}, {"title": title, "job": job.id, "key": os.urandom(16).hex(), **fields})
        else:
            self.outbox.set_problem(self._next_name("url"), f"{title} was not sent: its {NOTIFY_URL} is gone")

    def _stage_callback(self, job: Job, spec: Spec, statuses: Sequence[str]) -> None:
        if self._waiting >= _MAX_WAITING:
            self._drop()
            return
        row = self._store.read(job.id, "label", "submitted_at", "params")
        own_id = spec.envs.get("SKYPILOT_TASK_ID") or task_id(self._cluster, job.id, row["submitted_at"])
        message = {
            "title": f"the event_callback of job {job.id}",
            "script": spec.event_callback,
            "statuses": statuses,
            "envs": {**spec.envs, **dict(zip(spec.grid, row["params"] or ()))},
            "variables": {
                "JOB_ID": str(job.id),
                "TASK_ID": "0",
                "TASK_NAME": row["label"]["name"] or "",
                "CLUSTER_NAME": self._cluster,
                "EVENT_TYPE": "Spot",
                "SKYPILOT_TASK_ID": own_id,
                "SKYPILOT_TASK_IDS": own_id,
            },
            "log": f"sky_logs/managed_job_event/jobs-callback-{job.id}.log",
        }
        secrets = {name: value for name, value in self._secrets(job).items() if name != NOTIFY_URL}
        self._stage(f"{CALLBACK_LANE}{job.id}", secrets, message)

    def _secrets(self, job: Job) -> dict[str, str]:
        with suppress(OSError, ValueError):
            if encrypted := self._store.encrypted_secrets(job.id):
                return self._cipher.decrypt(encrypted)
        return {}

    def _stage(self, lane: str, secrets: dict[str, str], fields: Message) -> None:
        if self._waiting >= _MAX_WAITING:
            self._drop()
            return
        name = self._next_name(lane)
        message = {"format": FORMAT, "number": self._store.facts[_LAST_NUMBER], "at": time.time(), **fields}
        message["secrets"] = self._cipher.encrypt(secrets).hex() if secrets else None
        with suppress(OSError):  # On a full disk it is kept in memory.
            self.outbox.stage(name, message)
        if not self._staged:
            self._loop.later(0, self._release)
        self._staged[name] = message
        self._waiting += 1

    def _next_name(self, lane: str) -> str:
        self._store.set_fact(_LAST_NUMBER, number := self._store.facts.get(_LAST_NUMBER, 0) + 1)
        return f"{number:012}.{lane}"

    def _drop(self) -> None:
        if self._waiting == _MAX_WAITING:
            self._waiting += 1  # It is said once, until the outbox is counted again.
            text = f"notifications or callbacks were dropped, since {_MAX_WAITING:,} were waiting"
            self.outbox.set_problem(self._next_name("dropped"), text)

    def _release(self) -> None:
        self._store.write()
        staged, self._staged = self._staged, {}
        for name, message in staged.items():
            if not ("script" in message or self._complete(message)):
                self.outbox.remove(name, STAGED)
                continue
            try:
                self.outbox.stage(name, message)
                self.outbox.release(name)
            except OSError:
                self.outbox.remove(name, STAGED)
                self._send_unstored(name, message)
        self._look_after_sender()

    def _complete(self, message: Message) -> bool:
        """Add the job's row, and its sweep's counts. False if that sweep's outcome is of no interest."""
        job_id = message["job"]
        if "sweep" in message:
            summary = message["summary"] = self._listing.sweep(message["sweep"], with_ids=True)
            message["event"], ranges = sweep_event(summary["counts"], message["events"]), summary.pop("ids")
            standing = set(ids_in(ranges)) - self._store.retried_failures(ranges).keys()
            job_id = self._store.first_unsuccessful(to_ranges(standing)) or job_id
        (message["row"],) = self._listing.rows([job_id])
        return message["event"] is not None

    def _send_unstored(self, name: str, message: Message) -> None:
        """Hand a message to a sender of its own. A job that has filled the disk is one to hear about."""
        self._unstored = [at for at in self._unstored if abs(time.time() - at) < 60]
        if len(self._unstored) < _MAX_UNSTORED:
            self._unstored.append(time.time())
            with suppress(OSError):
                daemons.spawn(self._directory, SENDER, env={UNSTORED: to_json([name, message])})

    def _look_after_sender(self) -> None:
        """Keep a sender running for as long as a message waits: one may be killed, or end just as a message comes."""

        def again() -> None:
            self._check = None
            self._waiting = len(self.outbox.names(READY)) + len(self._staged)
            self._look_after_sender()

        if self._waiting and self._check is None and not self._directory.is_offline:
            self.outbox.start_sender()
            self._check = self._loop.later(_CHECK_DELAY, again)
