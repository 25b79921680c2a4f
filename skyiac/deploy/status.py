"""How clusters stand: what their stacks say, and whether their agents answer."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from skyiac.client.agent import AgentInfo
from skyiac.client.install import probe
from skyiac.deploy.backend import Backend, Kind
from skyiac.deploy.clusters import Connection, connection_of
from skyiac.deploy.state import StackState
from skyiac.deploy.store import Store
from skyiac.errors import SkyiacError
from skyiac.tokens import AGENT, CLUSTER, RECORD

Status = Literal["INIT", "UP", "STOPPED", "GONE", "UNKNOWN"]
Answer = AgentInfo | SkyiacError | None
"""What an agent said, why it could not be asked, or None if it is not on its node."""

_PATIENCE_SECONDS = 15


@dataclass(frozen=True)
class ClusterStatus:
    name: str
    infra: str | None
    status: Status
    details: str | None
    num_nodes: int | None
    accelerators: dict[str, float] | None
    hourly_cost: float | None
    head_ip: str | None
    endpoints: dict[str, str]
    agent_pid: int | None
    unfinished_jobs: int | None
    project: str | None
    made_by: str | None
    made_at: str | None
    backend: str


def cluster_statuses(
    store: Store, states: Sequence[StackState], *, refresh: bool = False, fresh_addresses: bool = False
) -> list[ClusterStatus]:
    """With `refresh`, the engine asks the target about each cluster whose agent does not answer."""
    answers = ask_agents(store, states)

    def describe(state: StackState) -> ClusterStatus:
        answer = answers.get(state.id.name)
        status, details = _judge(state, answer)
        if refresh and state.outputs_of(AGENT) and not isinstance(answer, AgentInfo):
            status, details = _ask_target(store, state) or (status, details)
        described = _describe(store, state, status, details, answer if isinstance(answer, AgentInfo) else None)
        return _with_fresh_addresses(described, state) if status == "UP" and (refresh or fresh_addresses) else described

    return store.caller.in_parallel(describe, states) if refresh else list(map(describe, states))


def ask_agents(store: Store, states: Sequence[StackState]) -> dict[str, Answer]:
    """By name, for the clusters that have an agent. One that is slow to answer holds up none of the others."""
    installed = [state for state in states if state.outputs_of(AGENT)]
    connections = store.caller.in_parallel(lambda state: connection_of(store, state), installed)
    silence = SkyiacError("unreachable", f"no answer in {_PATIENCE_SECONDS} s")
    answers: dict[str, Answer] = {connection.name: silence for connection in connections}

    def ask(connection: Connection) -> None:
        try:
            answers[connection.name] = probe(connection.nodes[0])
        except SkyiacError as error:
            answers[connection.name] = error

    threads = [threading.Thread(target=ask, args=(connection,), daemon=True) for connection in connections]
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return dict(answers)


def clusters_elsewhere(store: Store) -> dict[str, list[str]]:
    """The clusters last seen in each other backend that this machine has used: they bill all the same."""
    others = (backend for backend in Backend.used_here() if backend.url != store.backend.url)
    found = {str(backend): Store(backend, store.caller).names_last_seen(Kind.CLUSTER) for backend in others}
    return {backend: names for backend, names in found.items() if names}


def _judge(state: StackState, answer: Answer) -> tuple[Status, str | None]:
    if not state.is_complete or not state.outputs_of(AGENT):
        return "INIT", "its last `up` or `down` has not finished"
    if isinstance(answer, SkyiacError):
        return "UNKNOWN", answer.message
    if answer is None:
        return "UNKNOWN", "the agent is not on its node; --refresh asks the target"
    return "UP", None if answer.pid else "the agent is not running; the next command restarts it"


def _with_fresh_addresses(status: ClusterStatus, state: StackState) -> ClusterStatus:
    from skyiac.compiler.plan import Plan  # Loads pydantic.
    from skyiac.loader.targets import discovery_for

    plan = Plan.model_validate(state.plan)
    if ask := getattr(discovery_for(plan.placement.cloud), "addresses", None):
        with suppress(SkyiacError):
            head_ip, endpoints = ask(plan)
            return replace(status, head_ip=head_ip, endpoints=endpoints)
    return status


def _ask_target(store: Store, state: StackState) -> tuple[Status, str] | None:
    from skyiac.deploy.drift import nodes_are_gone  # Loads Pulumi's SDK.

    try:
        return ("GONE", "its nodes were deleted outside skyiac") if nodes_are_gone(store, state) else None
    except SkyiacError as error:
        return "UNKNOWN", error.message


def _describe(
    store: Store, state: StackState, status: Status, details: str | None, agent: AgentInfo | None
) -> ClusterStatus:
    placement, outputs = state.plan.get("placement", {}), state.outputs_of(CLUSTER)
    owner = state.record.owner if state.record else None
    return ClusterStatus(
        name=state.id.name,
        infra=infra_of(state),
        status=status,
        details=details,
        num_nodes=placement.get("num_nodes"),
        accelerators=placement.get("accelerators"),
        hourly_cost=state.plan.get("cost", {}).get("hourly"),
        head_ip=outputs.get("head_ip"),
        endpoints=outputs.get("endpoints") or {},
        agent_pid=(agent and agent.pid) or state.outputs_of(AGENT).get("pid"),
        unfinished_jobs=agent.unfinished_jobs if agent else None,
        project=owner.key if owner and owner.kind == "project" else None,
        made_by=state.made_by,
        made_at=state.outputs_of(RECORD).get("made_at"),
        backend=str(store.backend),
    )


def infra_of(state: StackState) -> str | None:
    placement = state.plan.get("placement", {})
    return "/".join(placement[key] for key in ("cloud", "region", "zone") if placement.get(key)) or None
