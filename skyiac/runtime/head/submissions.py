"""The head's API for new jobs: it checks a request in full, and gives the queue one `Submission`."""

from __future__ import annotations

import time
from functools import lru_cache
from typing import Any, Callable, Iterable, Sequence

from skyiac.runtime.head.dependencies import has_cycle
from skyiac.runtime.head.head import Head
from skyiac.runtime.head.job import Job, NewJob
from skyiac.runtime.head.notifier import share_webhook
from skyiac.runtime.head.spec import Spec, check
from skyiac.runtime.head.store import Entry, Submission
from skyiac.runtime.ranges import Ranges, ids_in, to_ranges
from skyiac.runtime.scheduler.reasons import describe, shortage
from skyiac.runtime.scheduler.resources import Demand
from skyiac.runtime.server import Call
from skyiac.runtime.wire import MAX_JOBS, AgentError, Message, to_json

_SECRETS_KEPT_SECONDS = 7 * 86400
_EXPIRY_CHECK_SECONDS = 3600


class Submissions:
    def __init__(self, head: Head) -> None:
        self._head = head
        self._queue = head.queue
        self._store = head.store
        self.describe_demand = lru_cache(maxsize=64)(self._describe_if_feasible)
        self._next_expiry_check = 0.0

    def submit(self, call: Call) -> Message:
        return self.once(call.request, self._submit)

    def once(self, request: Message, submit: Callable[[Message], range]) -> Message:
        """Reply with the jobs of the request's key, which `submit` makes unless the key was seen before."""
        check("key", request["key"])
        ids = self._store.find_submission(request["key"])
        if ids is None:
            self._head.autostop.refuse_if_halting()
            self._head.refuse_if_stopped()
            if (now := time.time()) > self._next_expiry_check:
                self._next_expiry_check = now + _EXPIRY_CHECK_SECONDS
                self._store.delete_secrets(ended_before=now - _SECRETS_KEPT_SECONDS)
            ids = submit(request)
        return {"first": ids.start, "count": len(ids)}

    def entry(self, body: Message, name: str | None, user: str, source: Message, num_jobs: int) -> Entry:
        """A checked spec, ready to be stored. It is refused if the cluster could never hold it."""
        spec = Spec(**body)
        version = self._head.versions.get(spec.version) if spec.version else None
        demand = self._queue.demand_of(spec)
        label: Message = {"name": name, "resources": self.describe_demand(demand), "num_nodes": demand.nodes}
        if version and version.parts:
            label.update(code=version.code, commit=version.commit)
        if spec.after_success or spec.after_end:
            label["after"] = to_ranges(ids_in([*spec.after_success, *spec.after_end]))
        label.update((field, body[field]) for field in ("grid", "terminal") if field in body)
        user = user.encode(errors="replace").decode()
        return Entry(spec, demand, user, to_json(body), to_json(label), to_json(source), num_jobs)

    def with_retries(self, ranges: Ranges) -> set[int]:
        """These jobs, with each that failed replaced by its latest retry."""
        ids = set(ids_in(ranges))
        while retries := self._store.retried_failures(ranges):
            ids = ids - retries.keys() | set(retries.values())
            ranges = to_ranges(retries.values())
        return ids

    def encrypt(self, secrets: Message) -> bytes:
        try:
            self._head.secret_digests.add(secrets.values())
            return self._head.cipher.encrypt(secrets)
        except OSError as error:
            raise AgentError("disk-full", f"the head cannot store secrets: {error}") from error

    def _submit(self, request: Message) -> range:
        specs, copies, rows = request["specs"], request.get("num_jobs", 1), request.get("grid")
        check("num_jobs", copies)
        ranks = copies * (1 if rows is None else len(rows))
        if not 0 < len(specs) * ranks <= MAX_JOBS:
            raise AgentError("invalid-job", f"one submission holds from 1 to {MAX_JOBS:,} jobs")
        is_sweep = ranks > 1 or rows or "max_parallel" in specs[0]
        if is_sweep and specs[1:]:
            specs = share_webhook(specs)
        earlier = [job_id for job_id in request.get("supersedes", ()) if 0 < job_id <= self._store.last_id]
        superseded, after = self._supersede(earlier, request.get("cancel_running", False))
        parts: list[tuple[Entry, bytes | None]] = []
        for index, spec in enumerate(specs):
            parts.append(parts[-1] if index and spec == specs[index - 1] else self._prepare(spec, after, ranks))
        _check_grid([entry.spec for entry, _ in parts], rows)
        graph = _graph(specs, chain=bool(request.get("chain")))

        first = self._store.last_id + 1
        sweep = first if is_sweep else None
        jobs, secrets = [], {}
        for rank in range(ranks):
            start = first + rank * len(specs)
            for index, (entry, encrypted) in enumerate(parts):
                job = Job(start + index, first + index, entry.demand, specs[index].get("priority", 500), sweep, rank)
                awaited = to_ranges(start + other for other in graph[index]) if graph[index] else None
                jobs.append(NewJob(job, awaited, rows[rank // copies] if rows else None))
                if encrypted:
                    secrets[job.id] = encrypted
        entries = {first + index: entry for index, (entry, _) in enumerate(parts)}
        ids = self._queue.submit(Submission(request["key"], entries, jobs, secrets, superseded, earlier))
        if version := parts[-1][0].spec.version:
            self._head.versions.make_latest(version)
            if "version" in specs[-1]:
                self._head.versions.end_lease(version)
        return ids

    def _supersede(self, job_ids: Sequence[int], cancel_running: bool) -> tuple[list[int], list[int]]:
        """Of a task's earlier jobs, the ids to cancel, and the ids whose end the new job must wait for."""
        superseded: list[int] = []
        after: set[int] = set()
        for job in filter(None, map(self._queue.unfinished.get, job_ids)):
            has_run = job.attempts > (1 if job.attempt and not self._queue.runner.attempts[job.id].has_run else 0)
            if cancel_running or not has_run:
                superseded.append(job.id)
            earlier = self._queue.unfinished.keys() & self._store.stored(job.spec_id).spec.after
            after.update(earlier, [job.id] if has_run else ())
        return superseded, sorted(after)

    def _prepare(self, submitted: Message, after: list[int], ranks: int) -> tuple[Entry, bytes | None]:
        for field, value in submitted.items():
            check(field, value)
        submitted = self._head.notifier.accept(submitted)
        body = {name: value for name, value in submitted.items() if name in Spec._fields}
        if after:
            body["after"] = after
        for field in body.keys() & {"after_success", "after_end"}:
            self._head.check_ids([end for span in body[field] for end in span])
            body[field] = to_ranges(self.with_retries(body[field]))
        if secrets := submitted.get("secrets"):
            body["secret_names"] = sorted(secrets)
        body.setdefault("version", self._head.versions.default_for(submitted["user"]) or "")
        source: Message = {name: submitted[name] for name in ("entrypoint", "yaml") if name in submitted}
        entry = self.entry(body, submitted.get("name"), submitted["user"], source, ranks)
        return entry, self.encrypt(secrets) if secrets else None

    def _describe_if_feasible(self, demand: Demand) -> str:
        capacities = [member.capacity for member in self._head.members]
        capacities += self._head.scaling.spare if self._head.scaling else []
        if lack := shortage(demand, capacities, "on the cluster"):
            largest = max(capacities, key=lambda capacity: (len(capacity.kinds), capacity.cpus, capacity.memory))
            devices = "".join(f"{largest.kinds.count(kind)} {kind} + " for kind in sorted(set(largest.kinds)))
            has = devices + describe(Demand(largest.cpus, largest.memory))
            nodes = "its one node has" if len(capacities) == 1 else f"the largest of its {len(capacities)} nodes has"
            raise AgentError("never-fits", f"the job could never start: it {lack}", f"ask for less; {nodes} {has}")
        return describe(demand) if demand.nodes == 1 else f"{demand.nodes} x ({describe(demand)})"


def _graph(specs: Sequence[Message], *, chain: bool) -> list[Sequence[int]]:
    """For each spec, the places of those that it depends on."""
    graph = [spec.get("depends_on", (index - 1,) if chain and index else ()) for index, spec in enumerate(specs)]
    is_given = any("depends_on" in spec for spec in specs)
    if is_given and (any(other >= len(specs) for each in graph for other in each) or has_cycle(graph)):
        raise AgentError("invalid-job", "the jobs' `depends_on` must name other jobs of the submission, with no cycle")
    return graph


def _check_grid(specs: Sequence[Spec], rows: Sequence[Any] | None) -> None:
    names = specs[0].grid
    if any(spec.grid != names for spec in specs) or bool(names) != bool(rows):
        raise AgentError("invalid-job", "a grid needs variables, and the same ones for all its jobs")
    for row in rows or ():
        if not isinstance(row, list) or len(row) != len(names):
            raise AgentError("invalid-job", "each row of a grid must have a value for each of its variables")
        check("params", dict(zip(names, row)))
    refuse_secrets_in_grid((name for spec in specs for name in spec.secret_names), names)


def refuse_secrets_in_grid(secret_names: Iterable[str], grid: Sequence[str]) -> None:
    if hidden := next((name for name in secret_names if name in grid), None):
        hint = "a grid's values are stored and shown in clear"
        raise AgentError("invalid-job", f"{hidden} is both a secret and a variable of the grid", hint)
