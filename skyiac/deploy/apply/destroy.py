"""Deletes stacks: `down`, `volumes delete`, `volumes forget` and `--prune`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from skyiac.client.agent import AgentInfo
from skyiac.compiler.plan import parse_plan
from skyiac.compiler.wording import summarise
from skyiac.deploy.changes import Change, Preview, StackPreview
from skyiac.deploy.clusters.agents import Answer, ask_agents, should_answer
from skyiac.deploy.clusters.connection import unknown_stack
from skyiac.deploy.costs.spend import note_end
from skyiac.deploy.preview.losses import RESULTS, loss_from
from skyiac.deploy.preview.step_collector import Relay
from skyiac.errors import SkyiacError
from skyiac.loader.project import load_project
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.cloud_errors import explained_by
from skyiac.state.context import OperationContext
from skyiac.state.local_paths import require_deletable
from skyiac.state.locks import Locks
from skyiac.state.lost_secrets import drop_secrets, needs_secrets
from skyiac.state.ownership import describe_owner, is_own
from skyiac.state.selection import is_glob, select
from skyiac.state.state import StackState, is_bookkeeping
from skyiac.state.store import Store
from skyiac.state.volumes import refuse_if_in_use, refuse_if_mounted
from skyiac.tokens import AGENT, BUCKET, RECORD


@dataclass(frozen=True)
class Removal:
    state: StackState
    preview: StackPreview


@dataclass(frozen=True)
class Teardown:
    store: Store
    removals: tuple[Removal, ...]
    notes: tuple[str, ...]
    """Patterns that matched nothing, and others' stacks that a glob passed over."""
    locks: Locks
    has_key: bool = True
    """Whether the stacks' secrets can be read."""

    @property
    def preview(self) -> Preview:
        return Preview(tuple(removal.preview for removal in self.removals))

    def carry_out(self) -> None:
        _refuse_volumes_in_use(self.store, [each.state for each in self.removals])  # Again: a question takes time.
        self.store.context.in_parallel(lambda each: self._destroy(each.state), self.removals)

    def _destroy(self, state: StackState) -> None:
        if not self.has_key:
            require_deletable(state)
            state = drop_secrets(self.store, state, self.locks[state.id])
        destroy(self.store, state, self.locks)

    def forget(self) -> None:
        """Remove the stacks, and leave what they made."""
        for state in (removal.state for removal in self.removals):
            stack = self.store.stack(state.id, self.locks[state.id])
            note_end(self.store, state)
            stack.remove()
            self.store.drop(state.id)


@contextmanager
def prepare_teardown(
    kind: Kind, patterns: Sequence[str], context: OperationContext, *, has_key: bool = True
) -> Iterator[Teardown]:
    """The stacks are locked for as long as it is open. A glob matches only one's own, and a name anyone's.

    Without `has_key`, nothing is decrypted.
    """
    if not patterns:
        raise SkyiacError("usage", f"no {kind.value} is named", "give a name, or `*` for all of yours")
    project = load_project(context.directory)
    backend = Backend.of(project)
    store = Store(backend if has_key else backend.without_key(), context)
    selection = select(store, kind, patterns, globs_match=lambda state: is_own(state, project, store.backend))
    notes = [_explain_no_match(store, kind, pattern) for pattern in selection.unmatched]
    notes += [f"{state.id} is left: it belongs to {describe_owner(state)}" for state in selection.passed_over]
    with ExitStack() as held:
        locks = Locks(store, held)
        states = [state for chosen in selection.states if (state := locks.read(chosen.id, recover=has_key)).exists]
        if states and has_key:
            backend.passphrase()  # If it is lost, that is said before the question.
        notes += [
            f"{state.id} belongs to {describe_owner(state)}"
            for state in states
            if not is_own(state, project, store.backend)
        ]
        _refuse_volumes_in_use(store, states)
        removals = plan_removals(store, states) if has_key else map(_plan_removal_without_key, states)
        yield Teardown(store, tuple(removals), tuple(notes), locks, has_key)


def _refuse_volumes_in_use(store: Store, states: Sequence[StackState]) -> None:
    if volumes := [state for state in states if state.id.kind is Kind.VOLUME]:
        clusters = [state.plan for state in store.read_all(Kind.CLUSTER)]
        for volume in volumes:
            refuse_if_in_use(volume, clusters)
            refuse_if_mounted(volume)


def plan_removals(store: Store, states: Sequence[StackState], pruned_from: str | None = None) -> list[Removal]:
    answers = ask_agents(store, states)
    reasons = (f"no file in {pruned_from} names it, and --prune is given",) if pruned_from else ()
    return [Removal(state, _preview(state, answers.get(state.id.name), reasons)) for state in states]


def _plan_removal_without_key(state: StackState) -> Removal:
    answer = SkyiacError("no-passphrase", "that takes the passphrase") if should_answer(state) else None
    preview = _preview(state, answer, ())
    left = [each for each in state.resources if each.type == BUCKET and needs_secrets(each, state)]
    names = {each.name for each in left}
    notes = [
        f"the bucket {each.inputs['url']} is left, since its keys cannot be read: delete it yourself"
        for each in left
        if not each.inputs.get("persistent", True)
    ]
    changes = tuple(change for change in preview.changes if change.name not in names)
    return Removal(state, replace(preview, changes=changes, notes=(*preview.notes, *notes)))


def destroy(store: Store, state: StackState, locks: Locks) -> None:
    require_deletable(state)
    stack = store.stack_of(state, locks[state.id])  # First, since it refuses an unsupported engine.
    tombstone = _tombstone(store, state.id)
    tombstone.parent.mkdir(parents=True, exist_ok=True)
    tombstone.write_text(state.record.run if state.record else "")
    note_end(store, state)
    with explained_by(state.cloud):
        stack.destroy(Relay(store.context, state.id.name))
    store.drop(state.id)
    tombstone.write_text("")  # A failover makes the stack again, with the same run.
    note_end(store, state)


def is_being_deleted(store: Store, state: StackState) -> bool:
    """Whether a `down` was begun since the stack's last change."""
    tombstone = _tombstone(store, state.id)
    has_begun = state.record is not None and tombstone.exists() and tombstone.read_text() == state.record.run
    return has_begun or (state.is_complete and not state.is_removed and not state.outputs_of(AGENT))


def has_run_jobs(state: StackState, answer: Answer) -> bool:
    """An agent that cannot be asked may have."""
    return answer.ever_started if isinstance(answer, AgentInfo) else bool(state.outputs_of(AGENT))


def _preview(state: StackState, answer: Answer, reasons: tuple[str, ...]) -> StackPreview:
    made = [resource for resource in state.resources if not is_bookkeeping(resource.type)]
    records = [resource for resource in state.resources if resource.type == RECORD]
    changes = []
    for resource in made or records:  # A cluster that removed itself has only its record left.
        loss = loss_from(state, resource.type, "delete", (), resource.inputs)
        if loss == RESULTS and not has_run_jobs(state, answer):
            loss = None
        changes.append(Change(state.id.name, "delete", resource.type, resource.name, reasons, loss))
    notes = []
    if isinstance(answer, AgentInfo) and (count := answer.unfinished_jobs):
        notes.append(f"{count} unfinished job{'s are' if count > 1 else ' is'} ended")
    elif isinstance(answer, SkyiacError):
        notes.append(f"jobs may be running; the agent could not be asked: {answer.message}")
    if state.plan.get("borrowed"):
        notes.append("it was borrowed, so it is only forgotten: its data stays")
    plan = parse_plan(state.plan) if state.plan else None
    summary, cost = (summarise(plan), plan.cost.hourly) if plan else ("nothing was made", 0)
    return StackPreview(state.id.name, state.id.kind.value, None, summary, tuple(changes), cost, 0, tuple(notes))


def _explain_no_match(store: Store, kind: Kind, pattern: str) -> str:
    """A name that never existed is a mistake. One that did may be a `down` that is run again after an interruption."""
    if is_glob(pattern):
        return f"no {kind.value} of yours matches `{pattern}`"
    stack = StackId(kind, pattern)
    if not _tombstone(store, stack).exists():
        raise unknown_stack(store, stack)
    return f"there is no {stack}: it was deleted already"


def _tombstone(store: Store, stack: StackId) -> Path:
    return store.backend.metadata_dir / "deleted" / f"{stack.kind.value}-{stack.name}"
