"""Finds the connection to a cluster's agent, without the engine while the cached connection is valid."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from skyiac.client.client import Client
from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.lifecycle.phase import Pending, Removed, Removing, phase_of
from skyiac.loader.project import load_project
from skyiac.remote.node import Node
from skyiac.remote.transport import UnreachableError
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.parents import children_last_seen
from skyiac.state.programs.view import WithPrograms, refuse_if_in_program
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import why_unusable
from skyiac.tokens import AGENT

_FORMAT = 1


@dataclass(frozen=True)
class Connection:
    name: str
    nodes: tuple[Node, ...]
    """The nodes, ordered by rank."""
    mounts: tuple[Mapping[str, str], ...]
    """For each node: the real path behind each absolute path that only its jobs see."""

    @classmethod
    def from_json(cls, name: str, data: Mapping[str, Any]) -> "Connection":
        """Parses the `connection` output of a `Cluster`."""
        binds = (settings.get("binds") or {} for settings in data["settings"])
        mounts = tuple({path: bind["source"] for path, bind in each.items()} for each in binds)
        return cls(name, tuple(map(Node.from_json, data["nodes"])), mounts)

    def client(self) -> Client:
        return Client(self.nodes[0], self.name or None, nodes=self.nodes, mounts=self.mounts)


def connect(cluster: str | Mapping[str, Any], *, directory: Path | str | None = None) -> Client:
    """Returns a client for a cluster's queue.

    `cluster` is a name, looked up in the backend that the config of `directory` selects, or the value of the
    `connection` output of a `Cluster` in your own Pulumi program.
    """
    if isinstance(cluster, str):
        return client_for(open_store(directory), cluster)
    return Connection.from_json("", cluster).client()


def open_store(directory: Path | str | None = None) -> Store:
    """Opens the backend that the config of `directory` selects."""
    context = OperationContext(Path(directory or ".").absolute())
    return Store(Backend.of(load_project(context.directory)), context)


def open_view(directory: Path | str | None = None) -> Store:
    """As `open_store`, for a command that changes no stack: it sees the clusters of Pulumi programs too."""
    return WithPrograms(open_store(directory))


def client_for(store: Store, name: str) -> Client:
    return find(name, store).client()


def find(name: str, store: Store | None = None) -> Connection:
    store, stack = WithPrograms(store or open_store()), StackId(Kind.CLUSTER, name)
    seen = store.last_seen(stack)
    known = None if seen.is_stopped or seen.queued else cached_connection(store, seen)
    # A mirror can be out of date: a teammate may have made the cluster anew.
    if known and not why_unusable(seen) and (store.backend.directory or _answers(known)):
        return known
    state = store.read(stack)
    if not state.exists:
        raise unknown_stack(store, stack)
    require_active(state)
    return connection_of(store, state)


def require_active(state: StackState) -> None:
    """Refuses a cluster that is queued, stopped or removed, and says what to do."""
    name = state.id.name
    match phase_of(state):
        case Pending():
            raise still_pending(state)
        case Removing() | Removed():
            hint = f"`skyiac jobs {name}` lists its jobs, and `skyiac up` brings it back"
            raise SkyiacError("cluster-gone", f"{state.id} has finished, and was removed", hint)
        case _ if state.is_stopped:
            raise SkyiacError("cluster-stopped", f"{state.id} is stopped", f"`skyiac start {name}` brings it back")


def still_pending(state: StackState) -> SkyiacError:
    name = state.id.name
    hint = f"`skyiac status {name}` says why, `skyiac logs {name}` waits for it, and `skyiac down {name}` deletes it"
    return SkyiacError("cluster-pending", f"{state.id} waits in the launch queue", hint)


def connection_of(store: Store, state: StackState) -> Connection:
    if problem := why_unusable(state):
        raise problem
    if known := cached_connection(store, state):
        return known
    if not state.outputs_of(AGENT):
        hint = f"run its `{'pulumi' if state.program else 'skyiac'} up` again to finish it"
        raise SkyiacError("cluster-not-ready", f"{state.id} has no agent yet", hint)
    if not (inputs := (WithPrograms(store) if state.program else store).reveal(state.id).inputs_of(AGENT)):
        raise SkyiacError("cluster-gone", f"{state.id} has just been deleted or stopped by another command")
    data = {"nodes": [inputs["head"], *inputs.get("workers", [])], "settings": inputs["settings"]}
    remember_connection(store, state, data)
    return Connection.from_json(state.id.name, data)


def remember_connection(store: Store, state: StackState, data: Mapping[str, Any]) -> None:
    kept = {"nodes": data["nodes"], "settings": [{"binds": settings.get("binds")} for settings in data["settings"]]}
    content = {"format": _FORMAT, "state": state.fingerprint, **kept}
    write_private(store.connection_file(state.id), json.dumps(content).encode())
    store.backend.remember()


def unknown_stack(store: Store, stack: StackId) -> SkyiacError:
    refuse_if_in_program(store, stack)
    children = children_last_seen(store, stack.name) if stack.kind is Kind.CLUSTER else []
    if members := [each.id.name for each in children if each.summary.group]:
        hint = f"name one of its clusters: {', '.join(members)}"
        return SkyiacError("is-group", f"{stack.name} is a job group, and this takes one cluster", hint)
    others = (backend for backend in Backend.used_here() if backend.url != store.backend.url)
    elsewhere = next(
        (other for other in others if stack.name in Store(other, store.context).names_last_seen(stack.kind)), None
    )
    if elsewhere:
        hint = f"there is one in {elsewhere}: run this from a directory whose config selects that backend"
    elif stack.kind is Kind.CLUSTER and _is_on_record(store, stack.name):
        hint = (
            f"it was deleted; `skyiac jobs {stack.name}` lists its jobs, and `skyiac logs {stack.name} JOB` reads one"
        )
    elif stack.kind is Kind.CLUSTER and (below := _on_record_below(store, stack.name)):
        hint = f"if it was a job group, `skyiac jobs {stack.name}` lists its jobs, and `skyiac logs {below}` reads one"
    elif nearest := get_close_matches(stack.name, store.names_last_seen(stack.kind), 1):
        hint = f"did you mean `{nearest[0]}`?"
    else:
        hint = f"`skyiac {'status' if stack.kind is Kind.CLUSTER else 'volumes ls'}` lists those that exist"
    return SkyiacError(f"unknown-{stack.kind.value}", f"there is no {stack}", hint)


def cached_connection(store: Store, state: StackState) -> Connection | None:
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        data = json.loads(store.connection_file(state.id).read_bytes())
        if data["format"] == _FORMAT and data["state"] == state.fingerprint:
            return Connection.from_json(state.id.name, data)
    return None


def _is_on_record(store: Store, name: str) -> bool:
    from skyiac.state.job_catalog import Catalog

    return bool(Catalog.read(store.backend).named(name))


def _on_record_below(store: Store, name: str) -> str | None:
    from skyiac.state.job_catalog import Catalog

    latest_first = (each.cluster for each in reversed(Catalog.read(store.backend).entries))
    return next((each for each in latest_first if each.startswith(f"{name}.")), None)


def _answers(connection: Connection) -> bool:
    from skyiac.client.install import probe

    try:
        return probe(connection.nodes[0]) is not None
    except UnreachableError:
        return False
