"""Saves a cluster's queue to the store, and ends its record once the cluster is gone. Both can be repeated."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO

from skyiac.client.export import JobPage, Part, QueueFacts, export
from skyiac.compiler.model.records import RecordsConfig
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.job_records import retention
from skyiac.deploy.job_records.backup import back_up
from skyiac.deploy.job_records.cost import Prices
from skyiac.deploy.job_records.pages import Page
from skyiac.deploy.job_records.rows import listed
from skyiac.deploy.job_records.saved_queue import REPLACED, SavedQueue, forget_deleted
from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config
from skyiac.remote.node import Node
from skyiac.state import queue_backups
from skyiac.state.backend import Kind, StackId
from skyiac.state.context import Event
from skyiac.state.job_catalog import FOLDER, Catalog, Entry, Limits, entries_in, queue_of, reference
from skyiac.state.object_location import objects_of, own_store, shared_store
from skyiac.state.objects import DirectoryStore, ObjectStore, StoreError
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import RECORD

_GIB = 1 << 30
_MOST_RANGE_IDS = 100
_FRESH_SECONDS = 3600


def save(store: Store, state: StackState, head: Node | None = None, *, stopped_by: str | None = None) -> SavedQueue:
    """Saves the jobs and logs on the cluster's head. Its agent need not run."""
    head, limit = head or connection_of(store, state).nodes[0], log_limit_for(store, state)
    parts = export(head, limit, _secrets(store, state))
    facts = next(parts)
    saved = save_parts(store, state, chain([facts], parts), stopped_by=stopped_by)
    # The head may be about to go. Its backup is what a new one gets, and what its jobs' notifications are made from.
    with suppress(SkyiacError):
        notifies = isinstance(facts, QueueFacts) and facts.notifies and saved.unfinished
        if notifies or queue_backups.find(objects_of(store.backend), state):
            back_up(store, state, head, limit)
    return saved


def log_limit_for(store: Store, state: StackState) -> int:
    settings = _settings_for(store, state)
    return int(min(settings.max_log_size, settings.max_size) * _GIB)


def save_parts(store: Store, state: StackState, parts: Iterator[Part], *, stopped_by: str | None = None) -> SavedQueue:
    name, limits = state.id.name, _limits(_settings_for(store, state))
    facts, pages, blocks = next(parts), [], []
    assert isinstance(facts, QueueFacts)
    prices = Prices(state.record, facts.nodes)
    try:
        with tempfile.TemporaryFile() as logs:
            for part in parts:
                if isinstance(part, JobPage):
                    pages.append(_page(part, name, facts, prices))
                elif not isinstance(part, QueueFacts):
                    logs.write(part.data)
                    blocks.append((part.first_job, part.last_job, len(part.data)))
            logs.flush()
            stamp = _next_stamp(Catalog.read(store.backend), name, facts.queue)
            entry = Entry(name, facts.queue, stamp, stamp, limits, own_store(store.backend))
            saved = SavedQueue(
                store.backend, entry, facts.at, facts.has_autostopped, stopped_by, len(facts.nodes), blocks, pages
            )
            saved = _write(store, saved, logs)
    except OSError as error:
        message = f"cannot write to {tempfile.gettempdir()}: {error.strerror}"
        raise SkyiacError("store-failed", message, "free some space there, or set TMPDIR") from None
    _tidy(store, name)
    return saved


def find_saved(store: Store, state: StackState) -> SavedQueue | None:
    """Returns the record of the cluster's queue, if there is one that can be read."""
    with suppress(SkyiacError):
        if entry := Catalog.read(store.backend).by_queue.get(queue_of(state)):
            return SavedQueue.read(entry, store.backend)
    return None


def close(store: Store, saved: SavedQueue, reason: str) -> None:
    """Ends the unfinished jobs of a queue that is gone, and starts the record's time of retention.

    A reader makes up for a failure here: it ends the jobs of any queue that no stack has.
    """
    entry = saved.entry
    if reason == REPLACED and _was_restored(store, entry):
        return
    with suppress(StoreError):
        if not saved.last_id:
            entry.objects.delete(f"{FOLDER}/{entry.jobs_name}")
            return
        if saved.unfinished or time.time() - entry.saved_at > _FRESH_SECONDS:
            stamp = _next_stamp(Catalog.read(store.backend), entry.cluster, entry.queue)
            replace(saved.ended(reason), entry=replace(entry, stamp=stamp)).write()
            _tidy(store, entry.cluster)
    jobs = "its job is" if saved.last_id == 1 else f"its {saved.last_id:,} jobs are"
    message = f"{jobs} on record: `skyiac jobs {reference(entry.cluster, entry.queue)}`"
    store.context.on_event(Event("note", entry.cluster, message=message))


def _was_restored(store: Store, entry: Entry) -> bool:
    """Whether the cluster's new head has the jobs of this record. Its first backup then deletes the record."""
    with suppress(SkyiacError):
        state = store.last_seen(StackId(Kind.CLUSTER, entry.cluster))
        if (backup := queue_backups.find(objects_of(store.backend), state)) and backup.queue == entry.queue:
            back_up(store, state, connection_of(store, state).nodes[0], log_limit_for(store, state))
            return entry.queue not in Catalog.read(store.backend).by_queue
    return False


def _page(part: JobPage, cluster: str, facts: QueueFacts, prices: Prices) -> Page:
    jobs, sources, has_long_lists = [], [], False
    for row in part.rows:
        source, after = part.sources[row["source"]], row.get("after") or ()
        # Written out, a sweep that waits for another would take the product of their sizes.
        if sum(last - first for first, last in after) > _MOST_RANGE_IDS:
            source, row, has_long_lists = json.dumps(json.loads(source) | {"after": after}), row | {"after": ()}, True
        jobs.append(listed(row, cluster, facts.queue, prices.cost_of(row, facts.at)))
        sources.append(source)
    return Page.of(jobs, sources, has_long_lists=has_long_lists)


def _write(store: Store, saved: SavedQueue, logs: IO[bytes]) -> SavedQueue:
    """Writes to the shared store, or else to this machine's: a store that fails must not keep nodes billing."""

    def write_to(objects: ObjectStore) -> SavedQueue:
        placed = replace(saved, entry=replace(saved.entry, objects=objects))
        if placed.blocks:
            objects.put(f"{FOLDER}/{placed.entry.logs_name}", logs)
        placed.write()
        return placed

    why = "this kind of backend has no place for them, and `state.store` names none"
    try:
        if shared := shared_store(store.backend):
            return write_to(shared)
    except SkyiacError as error:
        why = f"{error.message}; the next save tries again"
    placed = write_to(own_store(store.backend))
    _warn(store, saved.entry.cluster, f"its jobs and logs are saved on this machine only, since {why}")
    return placed


def _tidy(store: Store, cluster: str) -> None:
    def find_in_use() -> set[str | None]:
        return set(map(queue_of, store.read_all(Kind.CLUSTER)))

    own, settings = own_store(store.backend), _settings_in(store.context.directory)
    try:
        if shared := shared_store(store.backend):
            with suppress(StoreError):  # `_write` has said so.
                _move(own, shared)
        # With a config that cannot be read, the defaults might delete what it means to keep.
        if settings:
            for objects in filter(None, (own, shared)):
                retention.enforce(objects, find_in_use, time.time(), _limits(settings))
        forget_deleted(store.backend)
    except SkyiacError as error:
        _warn(store, cluster, f"old records were not deleted: {error.message}")


def _move(own: DirectoryStore, shared: ObjectStore) -> None:
    for entry in entries_in(own, own.names(FOLDER)):
        keys = [f"{FOLDER}/{name}" for name in (entry.logs_name, entry.jobs_name)]
        for key in keys:
            with suppress(FileNotFoundError), (own.root / key).open("rb") as file:
                shared.put(key, file)
        for key in reversed(keys):
            own.delete(key)


def _next_stamp(catalog: Catalog, cluster: str, queue: str) -> int:
    """Returns the time, but later than any record that this one follows: teammates' clocks differ."""
    earlier = (entry.stamp for entry in catalog.entries if entry.cluster == cluster or entry.queue == queue)
    return max(time.time_ns() // 1_000_000, max(earlier, default=0) + 1)


def _secrets(store: Store, state: StackState) -> list[str]:
    if not state.submitted.get("secrets"):
        return []
    return [value for value in store.reveal(state.id).submitted["secrets"].values() if isinstance(value, str)]


def _settings_for(store: Store, state: StackState) -> RecordsConfig:
    """Returns the wider of the limits here and where the cluster was made: `down` is run from any directory."""
    directories = {store.context.directory, Path(state.outputs_of(RECORD).get("made_in", store.context.directory))}
    found = list(filter(None, map(_settings_in, directories))) or [RecordsConfig.model_construct()]
    widest = {name: max(getattr(each, name) for each in found) for name in RecordsConfig.model_fields}
    return RecordsConfig.model_construct(**widest)


def _settings_in(directory: Path) -> RecordsConfig | None:
    with suppress(SkyiacError, OSError):
        return load_config(directory).records if directory.is_dir() else None
    return None


def _limits(settings: RecordsConfig) -> Limits:
    return Limits(settings.retention_days, int(settings.max_size * _GIB))


def _warn(store: Store, cluster: str, message: str) -> None:
    store.context.on_event(Event("warning", cluster, message=message))
