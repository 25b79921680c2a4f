"""How clusters stand: what their stacks say, and whether their agents answer."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from skyiac.client.agent import AgentInfo
from skyiac.client.status_report import StatusReport
from skyiac.deploy.clusters.agents import NO_ANSWER, ask_agents, should_answer
from skyiac.deploy.clusters.autostopped import autostops_among, stopped_price
from skyiac.deploy.clusters.deadline import QUICK_SECONDS, work_until
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Cause, FinishShutdown, Remove, Stop
from skyiac.lifecycle.decide import decide
from skyiac.lifecycle.observation import NOT_ASKED, Answer, Observation, is_serving
from skyiac.lifecycle.phase import Incomplete, Launching, Removing, Stopping, phase_of
from skyiac.lifecycle.status import Status, describe, describe_in_program
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT, CLUSTER, RECORD


@dataclass(frozen=True)
class ClusterStatus:
    name: str
    kind: Literal["cluster", "service", "pipeline", "group"]
    parent: str | None
    """The service or job group that it belongs to."""
    infra: str | None
    status: Status
    details: str | None
    num_nodes: int | None
    pool: dict[str, Any] | None
    """The `min_nodes`, `max_nodes` and `max_hourly_cost` of a pool."""
    instance_type: str | None
    accelerators: dict[str, float] | None
    use_spot: bool
    hourly_cost: float | None
    autostop: dict[str, Any] | None
    head_ip: str | None
    endpoints: dict[str, str]
    agent_pid: int | None
    jobs: dict[str, int] | None
    """How many have each status. None if the agent did not say."""
    unfinished_jobs: int | None
    environment: str
    workspace: str
    project: str | None
    made_by: str | None
    made_at: str | None
    backend: str


def cluster_statuses(
    store: Store, states: Sequence[StackState], *, refresh: bool = False, fresh_addresses: bool = False
) -> list[ClusterStatus]:
    """With `refresh`, the engine asks the target about each cluster whose agent does not answer."""
    answers = ask_agents(store, states, quick=not refresh, lenient=True)
    autostops = autostops_among([state for state in states if state.program or not refresh], answers)

    def look_up(state: StackState) -> ClusterStatus:
        answer = answers.get(state.id.name, NOT_ASKED)
        observation = quick_observation(answer, autostops.get(state.id.name))
        if refresh and state.record and not state.program:
            state, observation = _refresh(store, state, answer)
        status = status_of(store, state, observation)
        is_wanted = status.status == "UP" and (refresh or fresh_addresses)
        return _with_fresh_addresses(status, state) if is_wanted else status

    statuses = store.context.in_parallel(look_up, states) if refresh else list(map(look_up, states))
    waiting = [index for index, state in enumerate(states) if _lacks_nodes(state, answers.get(state.id.name))]

    def explain(index: int) -> None:
        statuses[index] = _with_reason(statuses[index], states[index])

    work_until(QUICK_SECONDS, explain, waiting)
    return _with_places_in_queue(store, states, statuses)


def quick_observation(answer: Answer, autostop: StatusReport | None) -> Observation:
    """`autostop` is from `autostops_among`, which reads a report and does not ask how the nodes are."""
    if autostop and autostop.missing_workers:
        return Observation(answer, report=autostop)
    return Observation(answer, autostop=autostop) if autostop else Observation.of_agent(answer)


def status_of(store: Store, state: StackState, observation: Observation) -> ClusterStatus:
    plan, outputs = state.record.summary if state.record else None, state.outputs_of(CLUSTER)
    status, details = describe(plan, phase_of(state), observation)
    if state.program:
        status, details = describe_in_program(str(state.program), plan, status, details, observation)
    agent = observation.agent if isinstance(observation.agent, AgentInfo) else None
    has_stalled = observation.stall is not None and status == "STOPPED"
    has_autostopped = has_stalled or (observation.autostop is not None and status != "UP")
    if state.is_stopped or has_autostopped:
        agent = None  # Its counts are those from before it stopped.
    owner = state.record.owner if state.record else None
    return ClusterStatus(
        name=state.id.name,
        kind="service" if state.is_front else "pipeline" if plan and plan.stage else "cluster",
        parent=state.parent,
        infra=plan.infra if plan else None,
        status=status,
        details=details,
        num_nodes=plan.num_nodes if plan else None,
        pool=plan.pool.bounds() if plan and plan.pool else None,
        instance_type=plan.instance_type if plan else None,
        accelerators=plan.accelerators if plan else None,
        use_spot=plan is not None and plan.use_spot,
        hourly_cost=stopped_price(state) if has_autostopped else plan.hourly if plan else None,
        autostop=asdict(plan.autostop) if plan and plan.autostop else None,
        head_ip=outputs.get("head_ip"),
        endpoints=outputs.get("endpoints") or {},
        agent_pid=(agent and agent.pid) or state.outputs_of(AGENT).get("pid"),
        jobs={each.value: count for each, count in agent.jobs.items()} if agent else None,
        unfinished_jobs=agent.unfinished_jobs if agent else None,
        environment=state.environment,
        workspace=workspace_of(state),
        project=owner.key if owner and owner.kind == "project" else None,
        made_by=state.made_by,
        made_at=state.outputs_of(RECORD).get("made_at"),
        backend=str(store.backend),
    )


def total_cost(clusters: Iterable[ClusterStatus]) -> float | None:
    """Returns None if any part is unknown, so that no sum passes for the whole."""
    rates = [each.hourly_cost for each in clusters]
    return None if None in rates else round(sum(filter(None, rates)), 6)


def clusters_elsewhere(store: Store) -> dict[str, list[str]]:
    """The clusters last seen in each other backend that this machine has used: they bill all the same."""
    others = (backend for backend in Backend.used_here() if backend.url != store.backend.url)
    found = {str(backend): _not_moved(Store(backend, store.context), store) for backend in others}
    return {backend: names for backend, names in found.items() if names}


def _not_moved(other: Store, store: Store) -> list[str]:
    """A teammate may have moved them here since the other backend was last seen."""
    names = other.names_last_seen(Kind.CLUSTER)
    for name in set(names).intersection(store.names_last_seen(Kind.CLUSTER)):
        with suppress(SkyiacError):
            there, here = (each.last_seen(StackId(Kind.CLUSTER, name)).record for each in (other, store))
            if there and here and there.label == here.label:
                names.remove(name)
    return names


def workspace_of(state: StackState) -> str:
    return (state.record and state.record.workspace) or "default"


def _refresh(store: Store, state: StackState, answer: Answer) -> tuple[StackState, Observation]:
    """Records an autostop that has fired, and finishes it. Any other action is left to the controller."""
    observation, phase = Observation.of_agent(answer), phase_of(state)
    if not isinstance(phase, Stopping | Removing) and (not should_answer(state) or is_serving(answer)):
        return state, observation
    from skyiac.controller.execute import execute  # These load Pulumi's SDK.
    from skyiac.deploy.clusters.observe import observe_after

    if should_answer(state):
        observation = observe_after(store, state, answer)
    match action := decide(state.summary, phase, observation, time.time()):
        case Stop(Cause.AUTOSTOP) | Remove(Cause.AUTOSTOP) | FinishShutdown():
            try:
                return execute(store, state, action), Observation()
            except SkyiacError as error:
                explained = SkyiacError(error.code, "; ".join(filter(None, (error.message, error.hint))))
                return state, Observation(answer, nodes=explained if error.code == "would-lose-data" else error)
    return state, observation


def _with_places_in_queue(
    store: Store, states: Sequence[StackState], statuses: Sequence[ClusterStatus]
) -> list[ClusterStatus]:
    if not any(each.status == "PENDING" for each in statuses):
        return list(statuses)
    from skyiac.deploy.launch_queue.reasons import current_reasons  # Loads pydantic.

    reasons = current_reasons(store, states)
    return [replace(each, details=reasons.get(each.name, each.details)) for each in statuses]


def _lacks_nodes(state: StackState, answer: Answer) -> bool:
    if isinstance(answer, AgentInfo):
        return not all(node.joined for node in answer.nodes)
    if isinstance(answer, SkyiacError) and answer.code == NO_ANSWER:
        return True
    return state.record is not None and isinstance(phase_of(state), Incomplete | Launching)


def _with_reason(status: ClusterStatus, state: StackState) -> ClusterStatus:
    from skyiac.loader.targets import discovery_for  # Loads pydantic.

    with suppress(SkyiacError):
        if reason := discovery_for(state.summary.cloud).why_waiting(state.cluster_plan):
            return replace(status, details="; ".join(filter(None, (status.details, reason))))
    return status


def _with_fresh_addresses(status: ClusterStatus, state: StackState) -> ClusterStatus:
    from skyiac.loader.targets import discovery_for  # Loads pydantic.

    with suppress(SkyiacError):
        if addresses := discovery_for(state.summary.cloud).addresses(state.cluster_plan):
            return replace(status, head_ip=addresses.head_ip, endpoints=addresses.endpoints)
    return status
