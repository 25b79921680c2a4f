"""Finds jobs whose logs or statuses are to be read: on their cluster, or else in its record."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from skyiac.client.client import Client
from skyiac.client.jobs import Job
from skyiac.client.selection import Selection
from skyiac.deploy.clusters.connection import client_for
from skyiac.errors import SkyiacError
from skyiac.remote.transport import UnreachableError
from skyiac.state.backend import Kind, StackId
from skyiac.state.store import Store
from skyiac.tokens import AGENT

if TYPE_CHECKING:
    from skyiac.deploy.job_records.saved_client import SavedClient

_OFF_OR_GONE = ("unknown-cluster", "cluster-gone", "cluster-stopped", "cluster-pending")


@contextmanager
def find_jobs(
    store: Store, cluster: str, selection: Selection
) -> Iterator[tuple["Client | SavedClient", Sequence[Job]]]:
    """`cluster` is `NAME` or `NAME@ID`. An empty selection means the latest job."""
    (name, _, prefix), last = cluster.partition("@"), None if selection else 1
    source: Client | SavedClient
    with ExitStack() as held:
        if prefix and not _live_id(store, name).startswith(prefix):
            from skyiac.deploy.job_records.fallback import by_id

            source = by_id(store, name, prefix)
            jobs = source.select(selection, last=last)
        else:
            try:
                source = held.enter_context(client_for(store, name))
                jobs = source.select(selection, last=last)
            except SkyiacError as error:
                source, jobs = _from_record(store, name, selection, error)
        if not (jobs or selection):
            raise SkyiacError("unknown-job", f"cluster {cluster} has no jobs", "`skyiac exec` submits one")
        yield source, jobs


def find_ended_jobs(
    store: Store, name: str, selection: Selection, error: SkyiacError
) -> tuple["SavedClient", list[Job]]:
    """Reads the record of a cluster that gave `error`. An empty selection means all jobs.

    Raises unless the record shows how they all ended. That of a deleted cluster may be of any earlier run.
    """
    if not (may_be_off(error) and store.last_seen(StackId(Kind.CLUSTER, name)).exists):
        raise error
    from skyiac.deploy.job_records.fallback import instead_of

    saved = instead_of(store, name, error)
    if not saved.is_complete and max((each[-1] for each in selection.ranges), default=math.inf) > saved.last_id:
        raise error
    jobs = saved.select(selection)
    if not (jobs and all(job.status.is_final for job in jobs)):
        raise error
    return saved, jobs


def may_be_off(error: SkyiacError) -> bool:
    return error.code in _OFF_OR_GONE or _is_silent(error)


def _is_silent(error: SkyiacError) -> bool:
    return isinstance(error, UnreachableError) or error.code == "agent-missing"


def _live_id(store: Store, name: str) -> str:
    return str(store.read(StackId(Kind.CLUSTER, name)).outputs_of(AGENT).get("database", ""))


def _from_record(store: Store, name: str, selection: Selection, error: SkyiacError) -> tuple["SavedClient", list[Job]]:
    may_run = _is_silent(error)
    if not (error.code in (*_OFF_OR_GONE, "unknown-job") or (may_run and selection.ranges)):
        raise error
    from skyiac.deploy.job_records.fallback import instead_of, with_earlier  # A running cluster needs none of it.

    if error.code == "unknown-job":
        raise with_earlier(store, name, error)
    saved = instead_of(store, name, error)
    # Of a cluster that may be running, only a job that had ended is known to be as the record has it.
    if may_run and max(each[-1] for each in selection.ranges) > saved.last_id:
        raise error
    jobs = saved.select(selection, last=None if selection else 1)
    if may_run and not all(job.status.is_final for job in jobs):
        raise error
    return saved, jobs
