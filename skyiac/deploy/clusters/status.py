"""How clusters stand: what their stacks say, and whether their agents answer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from skyiac.client.agent import AgentInfo
from skyiac.client.status_report import StatusReport
from skyiac.deploy.clusters.agents import NOT_ASKED, Answer, ask_agents, should_answer
from skyiac.deploy.clusters.autostopped import autostops_among, stopped_price
from skyiac.engine.urns import ROOT
from skyiac.errors import SkyiacError
from skyiac.state.backend import Backend, Kind
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT, CLUSTER, RECORD

Status = Literal["INIT", "UP", "STOPPED", "GONE", "UNKNOWN"]

_AGENT_IS_DOWN = "the agent is not running; the next command restarts it"


@dataclass(frozen=True)
class ClusterStatus:
    name: str
    infra: str | None
    status: Status
    details: str | None
    num_nodes: int | None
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
    autostops = {} if refresh else autostops_among(states, answers)

    def describe(state: StackState) -> ClusterStatus:
        answer = answers.get(state.id.name)
        is_in_doubt = should_answer(state) and (not isinstance(answer, AgentInfo) or answer.rest is not None)
        is_asked = refresh and (is_in_doubt or state.has_leftovers or is_half_stopped(state))
        state, verdict = _ask_target(store, state, answer) if is_asked else (state, None)
        status = status_of(store, state, answer, verdict, autostop=autostops.get(state.id.name))
        return (
            _with_fresh_addresses(status, state) if status.status == "UP" and (refresh or fresh_addresses) else status
        )

    return store.context.in_parallel(describe, states) if refresh else list(map(describe, states))


def status_of(
    store: Store,
    state: StackState,
    answer: Answer,
    verdict: tuple[Status, str | None] | None = None,
    *,
    autostop: StatusReport | None = None,
) -> ClusterStatus:
    """`verdict` is the target's own, if it was asked. `autostop` is the mark of one that the state lacks as yet."""
    status, details = verdict or (_judge_halted(autostop) if autostop else _judge(state, answer))
    agent = answer if isinstance(answer, AgentInfo) else None
    if agent and (state.plan.get("stopped") or (agent.rest and not agent.pid)):
        agent = None  # Its counts are those from before it halted.
    placement, outputs = state.plan.get("placement", {}), state.outputs_of(CLUSTER)
    owner = state.record.owner if state.record else None
    return ClusterStatus(
        name=state.id.name,
        infra=infra_of(state),
        status=status,
        details=details,
        num_nodes=placement.get("num_nodes"),
        instance_type=placement.get("instance_type"),
        accelerators=placement.get("accelerators"),
        use_spot=placement.get("use_spot", False),
        hourly_cost=stopped_price(state) if autostop else state.plan.get("cost", {}).get("hourly"),
        autostop=state.plan.get("autostop"),
        head_ip=outputs.get("head_ip"),
        endpoints=outputs.get("endpoints") or {},
        agent_pid=(agent and agent.pid) or state.outputs_of(AGENT).get("pid"),
        jobs={each.value: count for each, count in agent.jobs.items()} if agent else None,
        unfinished_jobs=agent.unfinished_jobs if agent else None,
        workspace=workspace_of(state),
        project=owner.key if owner and owner.kind == "project" else None,
        made_by=state.made_by,
        made_at=state.outputs_of(RECORD).get("made_at"),
        backend=str(store.backend),
    )


def clusters_elsewhere(store: Store) -> dict[str, list[str]]:
    """The clusters last seen in each other backend that this machine has used: they bill all the same."""
    others = (backend for backend in Backend.used_here() if backend.url != store.backend.url)
    found = {str(backend): Store(backend, store.context).names_last_seen(Kind.CLUSTER) for backend in others}
    return {backend: names for backend, names in found.items() if names}


def infra_of(state: StackState) -> str | None:
    placement = state.plan.get("placement", {})
    return "/".join(placement[key] for key in ("cloud", "region", "zone") if placement.get(key)) or None


def workspace_of(state: StackState) -> str:
    return (state.record and state.record.workspace) or "default"


def unfinished_attempts(state: StackState) -> int:
    """Of `watch`, to launch it. The count outlasts a success, and must not make an unfinished `down` look like one."""
    record = state.record
    return record.attempts if record and state.outputs_of(ROOT).get("applied") != record.run else 0


def is_half_stopped(state: StackState) -> bool:
    """Whether autostop has fired, and the stop that makes sure of every node has not finished."""
    return state.record is not None and state.record.rest == "stop" and not state.is_complete


def _judge(state: StackState, answer: Answer) -> tuple[Status, str | None]:
    if state.record and state.record.rest and state.is_complete:
        outcome = f"; its job {state.record.outcome}" if state.record.outcome else ""
        return "GONE" if state.is_removed else "STOPPED", f"{_describe_rest(state)}{outcome}"
    if is_half_stopped(state):
        return "UNKNOWN", "it was idle, but some of its nodes may still run; --refresh stops them"
    if attempts := unfinished_attempts(state):
        return "INIT", f"`watch` is launching it (attempt {attempts})"
    if not state.is_complete or not state.outputs_of(AGENT):
        return "INIT", "its last `up` or `down` has not finished"
    if state.plan.get("stopped"):
        return "STOPPED", "only its disks bill"
    if answer is None:
        return "UNKNOWN", "the agent is not on its node; --refresh asks the target"
    if isinstance(answer, AgentInfo) and answer.rest:
        is_halting = "it was idle, and is halting; --refresh brings the state in line"
        return ("UP", is_halting) if answer.pid else _judge_halted(answer.rest)
    if isinstance(answer, AgentInfo):
        return "UP", _describe_absent(answer) if answer.pid else _AGENT_IS_DOWN
    if answer.code == "agent-stopped":
        return "UP", _AGENT_IS_DOWN
    return "UP" if answer is NOT_ASKED else "UNKNOWN", answer.message


def _judge_halted(mark: StatusReport) -> tuple[Status, str]:
    details = "it was idle, and has halted; --refresh brings the state in line"
    return "GONE" if mark.state == "down" else "STOPPED", details


def _describe_absent(agent: AgentInfo) -> str | None:
    absent = sum(not node.joined for node in agent.nodes)
    return f"{absent} of its {len(agent.nodes)} nodes cannot be reached by the head" if absent else None


def _describe_rest(state: StackState) -> str:
    if stages := state.plan.get("stages"):
        return f"stage {state.plan['stage'] + 1} of {len(stages)} has given up its cluster"
    return f"it was idle, and was {'removed' if state.is_removed else 'stopped'}"


def _with_fresh_addresses(status: ClusterStatus, state: StackState) -> ClusterStatus:
    from skyiac.compiler.plan import Plan  # Loads pydantic.
    from skyiac.loader.targets import discovery_for

    plan = Plan.model_validate(state.plan)
    with suppress(SkyiacError):
        if addresses := discovery_for(plan.placement.cloud).addresses(plan):
            return replace(status, head_ip=addresses.head_ip, endpoints=addresses.endpoints)
    return status


def _ask_target(store: Store, state: StackState, answer: Answer) -> tuple[StackState, tuple[Status, str] | None]:
    """Gives the state too, which is brought in line with a cluster that has halted itself."""
    from skyiac.deploy.apply.resting import finish_settling, settle  # These load Pulumi's SDK.
    from skyiac.deploy.clusters.sighting import sight

    try:
        if state.has_leftovers or is_half_stopped(state):
            return finish_settling(store, state), None
        sighting = sight(store, state, answer)
        if sighting.rest and state.is_complete:
            return settle(store, state, sighting.rest), None
    except SkyiacError as error:
        return state, ("UNKNOWN", error.message)
    if sighting.is_gone:
        return state, ("GONE", "its nodes were deleted outside skyiac")
    if not (state.is_complete and sighting.fates):
        return state, None
    fates = sighting.describe_fates()
    return state, ("STOPPED", fates) if sighting.is_off else ("UNKNOWN", f"{fates}; its other nodes run, and bill")
