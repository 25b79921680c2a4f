"""Finds the record to read for a cluster that cannot be asked."""

from skyiac.client.agent import AgentInfo
from skyiac.deploy.clusters.agents import ask_agent
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.job_records.current import read_current, read_halted, read_stopped
from skyiac.deploy.job_records.saved_client import SavedClient
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind, StackId
from skyiac.state.job_catalog import Catalog, queue_of, reference
from skyiac.state.state import StackState
from skyiac.state.store import Store


def by_id(store: Store, name: str, prefix: str) -> SavedClient:
    catalog = Catalog.read(store.backend)
    if (entry := catalog.with_id(name, prefix)) is None:
        hint = f"`skyiac jobs {name}` lists the clusters of that name"
        raise catalog.failure or SkyiacError("unknown-cluster", f"there is no record of {name}@{prefix}", hint)
    saved = read_current(store, entry, None)
    return SavedClient(saved, f"{name}@{prefix}", f"cluster {name}@{prefix} ended at {saved.time_text}")


def instead_of(store: Store, name: str, failure: SkyiacError) -> SavedClient:
    """Returns the record of the cluster that has the name, or that had it last. Raises `failure` if there is none."""
    state, catalog = store.last_seen(StackId(Kind.CLUSTER, name)), Catalog.read(store.backend)
    if queue_of(state):
        return _of_existing(store, state, catalog, failure)
    if not (entries := catalog.named(name)):
        raise catalog.failure or failure
    saved = read_current(store, entries[-1], None)
    note = f"cluster {reference(name, saved.entry.queue)} ended at {saved.time_text}, and this is its record"
    return SavedClient(saved, name, note + f"; `skyiac jobs {name}` lists earlier ones" * (len(entries) > 1))


def _of_existing(store: Store, state: StackState, catalog: Catalog, failure: SkyiacError) -> SavedClient:
    name, entry = state.id.name, catalog.by_queue.get(queue_of(state))
    if failure.code == "cluster-stopped" and not state.is_stopped:  # It is the head that said so.
        agent = ask_agent(connection_of(store, state), quick=False)
        if isinstance(agent, AgentInfo) and agent.autostop:
            return SavedClient(read_halted(store, state, agent, entry), name, f"{state.id} is stopped")
    if state.is_stopped and (stopped := read_stopped(store, state, entry, quick=False)):
        return SavedClient(stopped, name, f"{state.id} is stopped")
    if entry is None:
        raise catalog.failure or failure
    saved = read_current(store, entry, state)
    note = f"{failure.message}, so this is its record of {saved.time_text}"
    return SavedClient(saved, name, note, is_complete=saved.is_complete(state, None))


def with_earlier(store: Store, name: str, error: SkyiacError) -> SkyiacError:
    """Returns the error about a job that a cluster lacks, with a hint if an earlier cluster had its name."""
    live = queue_of(store.last_seen(StackId(Kind.CLUSTER, name)))
    if all(entry.queue == live for entry in Catalog.read(store.backend).named(name)):
        return error
    hint = f"{error.hint}; `skyiac jobs {name}` lists those of earlier clusters of this name"
    return SkyiacError(error.code, error.message, hint)
