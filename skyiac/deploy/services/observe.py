"""Observes a service: it asks the front, and each replica of which the front cannot say that it is ready."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from skyiac.client.client import Client
from skyiac.client.jobs import Job, JobStatus
from skyiac.client.service import front as front_client
from skyiac.client.service.messages import FrontReport
from skyiac.deploy.clusters.connection import connection_of
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import NOT_ASKED, Nodes
from skyiac.lifecycle.phase import Launching, Pending, Stopped, Up, phase_of
from skyiac.lifecycle.service.model import ClusterState, Replica, Rollout, Service
from skyiac.state.replicas import ReplicaNotes, is_service_deleted, read_notes, replicas_of
from skyiac.state.service_summary import Template
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.tombstones import is_being_deleted
from skyiac.tokens import CLUSTER

_IN_RECORD = ("is_proven", "has_previous", "failure")


@dataclass(frozen=True)
class ServiceView:
    front: StackState
    service: Service
    report: FrontReport | None
    """None if the front could not be asked."""
    states: Mapping[int, StackState]
    """The replicas' stacks, by id."""
    notes: ReplicaNotes
    is_being_deleted: bool = False


def observe_service(
    store: Store, front: StackState, *, asks_targets: bool = True, answering: Collection[str] | None = None
) -> ServiceView:
    """Without `asks_targets` no engine asks why a replica is silent, and it is `UNKNOWN`.

    `answering` names the only clusters to ask, for a caller that has just asked their agents.
    """
    may_ask = isinstance(phase_of(front), Up) if answering is None else front.id.name in answering
    notes, report = read_notes(store, front), _ask_front(store, front) if may_ask else None
    rollout = _rollout_of(front, notes)
    states = replicas_of(store, front, rollout.last_id)

    def observe(number: int) -> Replica:
        replica = _as_recorded(store, number, states[number], notes)
        health = report.replicas.get(number) if report and not report.problem else None
        if replica.state is not ClusterState.RUNNING or (health and health.is_ready):
            return replica
        if answering is not None and states[number].id.name not in answering:
            return replace(replica, state=ClusterState.UNKNOWN)
        return _ask_replica(store, states[number], replica, asks_target=asks_targets)

    assert front.summary.service
    replicas = tuple(store.context.in_parallel(observe, list(states)))
    is_deleted = is_service_deleted(store, front, notes)
    return ServiceView(front, Service(front.summary.service, rollout, replicas), report, states, notes, is_deleted)


def counters_of(rollout: Rollout) -> dict[str, object]:
    """Returns the part of a rollout that is kept in the notes, as JSON."""
    fields = {name: value for name, value in asdict(rollout).items() if name not in _IN_RECORD}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items()}


def endpoint_of(front: StackState, addresses: Mapping[str, str] | None = None) -> str | None:
    """`addresses` are those of the front's ports, if its target has just been asked for them."""
    service = front.summary.service
    assert service
    address = addresses.get(str(service.port)) if addresses else _address(front, service.port)
    if address is None or "://" in address:  # An ingress gives a URL.
        return address
    return f"{'https' if service.has_tls else 'http'}://{address}"


def address_of(replica: StackState) -> str | None:
    return _address(replica, replica.summary.replica.port) if replica.record and replica.summary.replica else None


def _address(state: StackState, port: int) -> str | None:
    address: str | None = (state.outputs_of(CLUSTER).get("endpoints") or {}).get(str(port))
    return address


def _ask_front(store: Store, front: StackState) -> FrontReport | None:
    with suppress(SkyiacError):  # The front's own round says why.
        return front_client.report(connection_of(store, front).nodes[0])
    store.context.interrupt.check()
    return None


def _rollout_of(front: StackState, notes: ReplicaNotes) -> Rollout:
    record = front.required_record.required_service
    counters: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in notes.counters.items()
        if name in Rollout.__dataclass_fields__
    }
    rollout = Rollout(**{"version": record.version, **counters})
    if rollout.version != record.version:  # Another version's failures must not delay this one.
        rollout = replace(rollout, version=record.version, failures=0, failed_at=0)
    return replace(rollout, is_proven=record.is_proven, has_previous=bool(record.previous), failure=record.failure)


def _as_recorded(store: Store, number: int, state: StackState, notes: ReplicaNotes) -> Replica:
    if state.record is None or state.summary.replica is None:
        return Replica(number, 0, Template(""), ClusterState.DELETING)
    place, phase = Template.of(state.record.plan["placement"]), phase_of(state)
    replica = Replica(number, state.summary.replica.version, place, ClusterState.DELETING)
    if number in notes.removing or is_being_deleted(store.backend, state):
        return replace(replica, detail=notes.removing.get(number))
    match phase:
        case Pending(is_given_up=True):
            return replace(replica, state=ClusterState.FAILED_PROVISION, detail=phase.reason)
        case Pending(is_begun=False):
            return replace(replica, state=ClusterState.PENDING, detail=phase.reason or None)
        case Pending() | Launching():
            return replace(replica, state=ClusterState.LAUNCHING)
        case Up():
            return replace(replica, state=ClusterState.RUNNING, has_address=address_of(state) is not None)
        case Stopped():
            return replace(replica, state=ClusterState.PREEMPTED, detail="it was stopped")
    return replica


def _ask_replica(store: Store, state: StackState, replica: Replica, *, asks_target: bool) -> Replica:
    try:
        with Client(connection_of(store, state).nodes[0], state.id.name) as client:
            server, agent = client.job(state.own_jobs[-1]), client.info()
        replica = _with_server(replica, server)
        if all(node.joined for node in agent.nodes):
            return replica
    except SkyiacError as error:
        store.context.interrupt.check()
        replica = replace(replica, state=ClusterState.UNKNOWN, detail=error.message)
    if asks_target:
        from skyiac.deploy.clusters.observe import observe_after  # It loads the engine, which `status` does without.

        if isinstance(nodes := observe_after(store, state, NOT_ASKED).nodes, Nodes) and nodes.not_running:
            return replace(replica, state=ClusterState.PREEMPTED, detail=str(nodes))
    return replica


def _with_server(replica: Replica, server: Job) -> Replica:
    if server.status.is_final:
        return replace(replica, state=ClusterState.FAILED, detail=server.details or f"its server is {server.status}")
    if server.status is JobStatus.SETTING_UP or server.started_at is None:
        return replace(replica, state=ClusterState.SETTING_UP, detail=server.details)
    restarts = server.attempts - (server.status in (JobStatus.STARTING, JobStatus.RUNNING))
    running_for = time.time() - server.started_at.timestamp()
    return replace(replica, restarts=restarts, running_for=running_for, detail=server.details)
