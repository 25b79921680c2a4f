"""`stop` and `start`: the plan that a cluster has, applied with its nodes off or on."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from skyiac.client.agent import AgentInfo
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.plan import Plan
from skyiac.compiler.targets import target_named
from skyiac.components.targets import resources_for
from skyiac.deploy.answers import Answer, ask_agents
from skyiac.deploy.backend import Backend, Kind, StackId
from skyiac.deploy.caller import Caller
from skyiac.deploy.clusters import unknown_stack
from skyiac.deploy.locks import Locks
from skyiac.deploy.ownership import describe_owner, is_own
from skyiac.deploy.proposal import Proposal, StackProposal, preview_all
from skyiac.deploy.rollout import Rollout
from skyiac.deploy.selection import is_glob, select
from skyiac.deploy.sources import Sources
from skyiac.deploy.state import StackState
from skyiac.deploy.store import Store
from skyiac.errors import SkyiacError
from skyiac.loader.project import load_project
from skyiac.tokens import AGENT, JOB, RECORD


@dataclass(frozen=True)
class Switch:
    proposal: Proposal
    notes: tuple[str, ...]
    """Patterns that matched nothing, and others' stacks that a glob passed over."""


@contextmanager
def prepare_switch(patterns: Sequence[str], caller: Caller, *, stop: bool) -> Iterator[Switch]:
    """The stacks are locked for as long as it is open. A glob matches only one's own, and a name anyone's."""
    project = load_project(caller.directory)
    store = Store(Backend.of(project), caller)
    selection = select(store, Kind.CLUSTER, patterns, globs_match=lambda state: is_own(state, project, store.backend))
    if name := next((pattern for pattern in selection.unmatched if not is_glob(pattern)), None):
        raise unknown_stack(store, StackId(Kind.CLUSTER, name))
    notes = [f"no cluster of yours matches `{pattern}`" for pattern in selection.unmatched]
    notes += [f"{state.id} is left: it belongs to {describe_owner(state)}" for state in selection.passed_over]
    with ExitStack() as held:
        locks = Locks(store, held)
        states = [locks.read(state.id) for state in selection.states]
        stacks = propose_switch(store, states, locks, stop=stop)
        yield Switch(Proposal(store, Sources("", False, project, ()), stacks, locks), tuple(notes))


def propose_switch(
    store: Store, states: Sequence[StackState], locks: Locks, *, stop: bool
) -> tuple[StackProposal, ...]:
    rollouts = [_rollout(store, state, stop=stop) for state in states]
    compiled = {each.stack: Compiled(each.plan, {}, ()) for each in rollouts}  # type: ignore[type-var]
    answers = ask_agents(store, states) if stop else {}
    stacks = preview_all(store, rollouts, {state.id: state for state in states}, compiled, locks)
    for each in stacks:
        if beyond := next((change for change in each.preview.changes if change.op != "update"), None):
            message = f"{each.state.id} needs more than a {'stop' if stop else 'start'}: to {beyond.op} {beyond.name}"
            raise SkyiacError("needs-up", message, f"run `skyiac up {each.rollout.record.file}`, or `skyiac down`")
    return tuple(
        replace(each, preview=replace(each.preview, notes=tuple(_notes(answers.get(each.state.id.name)))))
        for each in stacks
    )


def _rollout(store: Store, state: StackState, *, stop: bool) -> Rollout:
    if state.record is None or not state.outputs_of(AGENT):
        hint = f"run its `skyiac up` again, or `skyiac down {state.id.name}`"
        raise SkyiacError("cluster-not-ready", f"{state.id} was never finished", hint)
    plan = Plan.model_validate(state.plan)
    if why := target_named(plan.placement.cloud).why_not_stoppable(plan):
        hint = f"`skyiac down {state.id.name}` ends it" if stop else "`skyiac up` repairs a cluster that is not well"
        raise SkyiacError("cannot-stop", f"{state.id} is never stopped or started: {why}", hint)
    plan, job = plan.switched(stopped=stop), state.inputs_of(JOB)
    return Rollout(
        stack=state.id,
        stored_as=state.id,
        record=replace(state.record, run=secrets.token_hex(8), plan=plan.to_json()),
        plan=plan,
        mounted=tuple(_volumes(store, plan)),
        secrets=store.reveal(state.id).inputs_of(JOB)["secrets"] if plan.secrets else {},
        yaml=job.get("yaml") or "",
        reruns=int(job.get("reruns", 0)),
        only=tuple(_nodes_and_record(state)) if stop else (),
        directory=Path(state.outputs_of(RECORD)["made_in"]),
    )


def _volumes(store: Store, plan: Plan) -> Iterator[StackId]:
    mounted = {mount.volume for mount in plan.mounts}
    volumes = store.read_all(Kind.VOLUME) if mounted else []
    return (state.id for state in volumes if state.plan.get("physical_name") in mounted)


def _nodes_and_record(state: StackState) -> Iterator[str]:
    """Nothing else can be reached once the nodes are off."""
    target = resources_for(state.cloud or "")
    for each in state.resources:
        if each["type"] == RECORD or target.is_node(each["type"], each.get("inputs", {})):
            yield each["urn"]


def _notes(answer: Answer) -> Iterator[str]:
    if isinstance(answer, AgentInfo) and (count := answer.unfinished_jobs):
        yield f"{count} unfinished job{'s are' if count > 1 else ' is'} interrupted, and run again after `skyiac start`"
