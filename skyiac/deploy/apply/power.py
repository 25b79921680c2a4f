"""`stop` and `start`: the plan that a cluster has, applied with its nodes off or on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from skyiac.client.agent import AgentInfo
from skyiac.client.status_report import StatusReport
from skyiac.compiler.targets import target_named
from skyiac.components.targets import resources_for
from skyiac.deploy.apply.stored_update import desired_from_state, propose_stored
from skyiac.deploy.changes import Loss
from skyiac.deploy.clusters.agents import ask_agents
from skyiac.deploy.clusters.autostopped import find_autostops
from skyiac.deploy.clusters.connection import still_pending, unknown_stack
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.proposal import Proposal
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import Answer
from skyiac.loader.project import load_project
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.locks import Locks
from skyiac.state.ownership import describe_other_owner, select_own
from skyiac.state.parents import service_refusal
from skyiac.state.selection import is_glob
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT, RECORD


@dataclass(frozen=True)
class Switch:
    proposal: Proposal
    notes: tuple[str, ...]
    """Patterns that matched nothing, and others' stacks that a glob passed over."""


@contextmanager
def prepare_switch(patterns: Sequence[str], context: OperationContext, *, stop: bool) -> Iterator[Switch]:
    with own_clusters(patterns, context, "stop" if stop else "start") as (store, states, locks, notes):
        # Only a cluster that existed before it was queued can be stopped, which withdraws its launch.
        queued = [each for each in states if each.queued and not (stop and each.outputs_of(AGENT))]
        if named := next((each for each in queued if each.id.name in patterns), None):
            raise still_pending(named)
        notes += tuple(f"{each.id} is left: it waits in the launch queue" for each in queued)
        states = [each for each in states if each not in queued]
        notes += tuple(f"{each.id} is taken out of the launch queue" for each in states if each.queued)
        autostops = find_autostops(store, states)
        desired_stacks = [
            _with_autostop_time(autostops.get(state.id.name), desired_after_switch(store, state, stop=stop))
            for state in states
        ]
        proposal = propose_stored(store, desired_stacks, states, locks)
        answers = ask_agents(store, states) if stop else {}
        for each in proposal.stacks:
            # Autostopped nodes may count as deleted, though their data is still there.
            allowed = ("update", "create") if each.state.required_record.rest and not stop else ("update",)
            changes = (one for one in each.preview.changes if one.loss is not Loss.SCRATCH)  # That is for the guard.
            if extra := next((one for one in changes if one.op not in allowed or one.loss), None):
                what = "stop" if stop else "start"
                message = f"{each.state.id} cannot simply {what}: that would also {extra.op} {extra.name}"
                raise SkyiacError("needs-up", message, f"run `skyiac up {each.desired.record.file}`, or `skyiac down`")
        stacks = tuple(
            replace(each, preview=replace(each.preview, notes=tuple(_notes(answers.get(each.state.id.name)))))
            for each in proposal.stacks
        )
        yield Switch(replace(proposal, stacks=stacks).with_limits(), notes)


@contextmanager
def own_clusters(
    patterns: Sequence[str], context: OperationContext, command: Literal["stop", "start", "autostop"]
) -> Iterator[tuple[Store, list[StackState], Locks, tuple[str, ...]]]:
    """Locks and yields the matching clusters. A glob matches only the user's own, and a name anyone's.

    A job group's name matches its members that have not ended. A service is refused by name, and left by a glob.
    """
    project = load_project(context.directory)
    store = Store(Backend.of(project), context)
    selection = select_own(store, Kind.CLUSTER, patterns, project)
    if name := next((pattern for pattern in selection.unmatched if not is_glob(pattern)), None):
        raise unknown_stack(store, StackId(Kind.CLUSTER, name))
    notes = [f"no cluster of yours matches `{pattern}`" for pattern in selection.unmatched]
    notes += [
        f"{each.id} is left: it belongs to {describe_other_owner(each, project)}" for each in selection.passed_over
    ]
    chosen = []
    for state in selection.states:
        is_named = state.id.name in patterns
        if refusal := _refusal_for_service(state, command):
            if is_named:
                raise refusal
            notes += [f"{state.id.name} is left: it is a service"] * state.is_front
        elif state.parent and state.is_removed and not is_named:
            notes.append(f"{state.id} is left: its task has ended")
        else:
            chosen.append(state)
    with ExitStack() as held:
        locks = Locks(store, held)
        yield store, [locks.read(state.id) for state in chosen], locks, tuple(notes)


def _refusal_for_service(state: StackState, command: str) -> SkyiacError | None:
    if command == "start":
        hint = "the controller replaces a replica that is off, and the service's `skyiac up` repairs {service}"
        return None if state.is_front and state.is_stopped else service_refusal(state, "needs no `start`", hint)
    refusal = "cannot be stopped" if command == "stop" else "has no autostop"
    hint = "`replica_policy.min_replicas: 0` removes idle replicas, and `skyiac down {service}` deletes the service"
    return service_refusal(state, refusal, hint)


def desired_after_switch(store: Store, state: StackState, *, stop: bool) -> DesiredStack:
    if state.is_removed:
        hint = f"`skyiac up {state.required_record.file}` brings it back"
        raise SkyiacError("cluster-gone", f"{state.id} has finished, and was removed", hint)
    if state.record is None or not state.outputs_of(AGENT):
        hint = f"run its `skyiac up` again, or `skyiac down {state.id.name}`"
        raise SkyiacError("cluster-not-ready", f"{state.id} was never finished", hint)
    plan = state.cluster_plan
    # Whatever can stop itself can be started, and to withdraw its queued restart switches nothing off.
    needs_no_switch = state.queued and state.is_stopped if stop else plan.autostop
    if (why := target_named(plan.placement.cloud).why_not_stoppable(plan)) and not needs_no_switch:
        hint = f"`skyiac down {state.id.name}` deletes it" if stop else "`skyiac up` repairs a broken cluster"
        raise SkyiacError("cannot-stop", f"{state.id} cannot be stopped or started: {why}", hint)
    desired = desired_from_state(store, state, plan.switched(stopped=stop))
    return replace(desired, only=tuple(nodes_and_record(state)) if stop else ())


def _with_autostop_time(autostop: StatusReport | None, desired: DesiredStack) -> DesiredStack:
    return replace(desired, record=replace(desired.record, autostopped_at=autostop.at)) if autostop else desired


def nodes_and_record(state: StackState) -> Iterator[str]:
    """Yields the URNs that a stop updates. Nothing else can be reached once the nodes are off."""
    target = resources_for(state.cloud or "")
    for each in state.resources:
        kind = each.type
        if kind == RECORD or target.is_switch(kind) or target.is_node(kind, each.inputs):
            yield each.urn


def _notes(answer: Answer) -> Iterator[str]:
    if isinstance(answer, AgentInfo) and (count := answer.unfinished_jobs):
        yield f"{count} unfinished job{'s are' if count > 1 else ' is'} interrupted, and run again after `skyiac start`"
