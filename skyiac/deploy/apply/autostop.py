"""`skyiac autostop`: the plan that a cluster has, applied with another autostop."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from skyiac.client.agent import AgentInfo
from skyiac.client.client import Client
from skyiac.compiler.autostop import with_autostop
from skyiac.compiler.diagnostics import Diagnostics, Span
from skyiac.compiler.plan import AutostopPlan, Plan
from skyiac.deploy.apply.power import Switch, own_clusters
from skyiac.deploy.apply.stored_update import desired_from_state, propose_stored
from skyiac.deploy.changes import Loss
from skyiac.deploy.clusters.agents import ask_agents
from skyiac.deploy.clusters.connection import connection_of, still_pending
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.state import StackState
from skyiac.state.store import Store


@contextmanager
def prepare_autostop(
    patterns: Sequence[str], autostop: AutostopPlan | None, context: OperationContext
) -> Iterator[Switch]:
    """Locks the stacks, and yields a proposal that sets their autostop. None cancels it."""
    with own_clusters(patterns, context, "autostop") as (store, states, locks, notes):
        answers, diagnostics, plans = ask_agents(store, states), Diagnostics(), []
        for state in states:
            if state.queued:
                raise still_pending(state)
            agent = answers.get(state.id.name)
            if not (state.is_complete and isinstance(agent, AgentInfo)) or agent.autostop:
                hint = (
                    "autostop can be set only on a running cluster; `skyiac status --refresh` shows this one's status"
                )
                raise SkyiacError("cluster-not-ready", f"{state.id} does not answer", hint)
            if state.summary.ends_with_job:
                hint = "`up -i MINUTES` sets how soon"
                what = "in a job group, whose members" if state.summary.group else "a pipeline, whose stages"
                raise SkyiacError("is-pipeline", f"{state.id} is {what} are always removed", hint)
            plans.append(with_autostop(state.cluster_plan, autostop, Span(origin=str(state.id)), diagnostics))
        diagnostics.raise_errors()
        desired_stacks = [_desired(store, state, plan) for state, plan in zip(states, plans, strict=True)]
        proposal = propose_stored(store, desired_stacks, states, locks)
        for each in proposal.stacks:
            _refuse_other_changes(each)
        yield Switch(replace(proposal, diagnostics=tuple(diagnostics)), notes)


def _refuse_other_changes(proposed: StackProposal) -> None:
    for change in proposed.preview.changes:
        has_other_loss = change.loss not in (None, Loss.AUTODOWN, Loss.AUTOSTOP_SCRATCH, Loss.TIME_LIMIT)
        if has_other_loss or change.op == "replace" or (change.op == "create" and proposed.has_missing_resources):
            message = f"setting autostop on cluster {change.stack} would also {change.op} {change.name}"
            raise SkyiacError("needs-up", message, "run its `skyiac up` first")


def _desired(store: Store, state: StackState, plan: Plan) -> DesiredStack:
    """Returns the stack with `plan`. The fallbacks get its autostop too, or a failover would drop it."""
    desired = desired_from_state(store, state, plan)
    fallbacks = [
        with_autostop(each, plan.autostop, Span(), Diagnostics()).to_json() for each in desired.record.fallback_plans()
    ]
    return replace(desired, record=replace(desired.record, fallbacks=fallbacks))


def release_autostop(store: Store, names: Sequence[str]) -> None:
    """Lets autostop fire again. An apply defers it for a while, in case more work follows."""

    def release(name: str) -> None:
        state = store.last_seen(StackId(Kind.CLUSTER, name))
        if state.record and (state.summary.autostop or state.summary.ends_with_job):
            with suppress(SkyiacError), Client(connection_of(store, state).nodes[0]) as client:
                if client.info().is_autostop_deferred:  # Else the time that it has been idle would start again.
                    client.defer_autostop(0)

    store.context.in_parallel(release, names)
