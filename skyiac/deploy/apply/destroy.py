"""Deletes stacks: `down`, `volumes delete`, `volumes forget` and `--prune`."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from skyiac.deploy.apply.history import recorded_removal
from skyiac.deploy.apply.preserve import MayLose, UnsavedError, preserve, report_loss
from skyiac.deploy.apply.removal_order import replicas_first
from skyiac.deploy.apply.saved_plan_policy import require_reason_to_delete
from skyiac.deploy.apply.stored_update import write_record
from skyiac.deploy.apply.switch import switch_off
from skyiac.deploy.changes import Preview
from skyiac.deploy.clusters.connection import unknown_stack
from skyiac.deploy.costs.spend import save_final_spend
from skyiac.deploy.job_records.outlook import (
    Halted,
    Outlook,
    Readable,
    Silent,
    bills_until_deleted,
    can_switch_off,
    outlook_for,
)
from skyiac.deploy.job_records.save import close
from skyiac.deploy.job_records.saved_queue import DELETED
from skyiac.deploy.leftovers import clear_after_deletion
from skyiac.deploy.preview.removal import Removal, is_disposable, plan_removal_without_key, plan_removals
from skyiac.deploy.preview.service_removal import is_replica_among, lock_with_replicas, service_of
from skyiac.deploy.steps import EventRelay
from skyiac.errors import SkyiacError
from skyiac.lifecycle.records import SAVE_RETRY_SECONDS
from skyiac.loader.project import load_project
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.cloud_errors import explained_by
from skyiac.state.context import OperationContext
from skyiac.state.history.recording import recorded
from skyiac.state.history.redaction import redactor
from skyiac.state.locks import Locks
from skyiac.state.lost_secrets import drop_secrets
from skyiac.state.ownership import describe_other_owner, is_own, select_own
from skyiac.state.replicas import is_replica_of
from skyiac.state.selection import is_glob
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import require_deletable
from skyiac.state.tombstones import note_deleted, note_deleting, was_ever_deleted
from skyiac.state.volumes import cluster_summaries, refuse_if_in_use, refuse_if_mounted


@dataclass(frozen=True)
class Teardown:
    store: Store
    kind: Kind
    removals: tuple[Removal, ...]
    notes: tuple[str, ...]
    """Patterns that matched nothing, and others' stacks that a glob passed over."""
    locks: Locks
    has_key: bool = True
    """Whether the stacks' secrets can be read."""

    @property
    def preview(self) -> Preview:
        return Preview(tuple(removal.preview for removal in self.removals))

    @property
    def names(self) -> dict[str, int]:
        """What is deleted, as the user names it, each with the number of its replicas or members."""
        states, names = [removal.state for removal in self.removals], dict[str, int]()
        fronts = {state.id.name for state in states if state.is_front}
        for state in states:
            if is_replica_among(state, fronts):
                parent: str | None = service_of(state)
            else:
                parent = None if state.is_replica or _others_in_group(self.store, state, states) else state.parent
            names[parent or state.id.name] = names.get(parent or state.id.name, 0) + bool(parent)
        return names

    def destroy_all(self, allow_loss: Collection[str] = (), ask: MayLose | None = None) -> None:
        """A cluster whose jobs cannot be saved is kept, unless `allow_loss` names it or `ask` agrees."""
        _refuse_volumes_in_use(self.store, [each.state for each in self.removals])  # Again, after the confirmation.
        command = "down" if self.kind is Kind.CLUSTER else "volumes delete"
        with recorded_removal(self.store, command, self.removals) as store:
            replace(self, store=store)._destroy_all(allow_loss, ask)

    def _destroy_all(self, allow_loss: Collection[str], ask: MayLose | None) -> None:
        def destroy_or_keep(removal: Removal) -> UnsavedError | None:
            def may_lose(problem: str) -> bool:
                state = removal.state
                is_allowed = is_disposable(state) or state.id.name in allow_loss or state.parent in allow_loss
                return is_allowed or (ask is not None and ask(problem))

            try:
                self._destroy(removal, may_lose)
            except UnsavedError as error:
                return error
            return None

        if kept := list(filter(None, replicas_first(self.store, self.removals, destroy_or_keep))):
            hint = kept[0].hint if len(kept) == 1 else "try again, or give them up with `--allow-loss NAME` for each"
            raise SkyiacError(kept[0].code, "\n".join(each.message for each in kept), hint)

    def _destroy(self, removal: Removal, may_lose: MayLose) -> None:
        state = removal.state
        if not self.has_key:
            require_deletable(state)
            state = drop_secrets(self.store, state, self.locks[state.id])
        save_and_destroy(self.store, state, self.locks, removal.outlook, may_lose)
        if group := state.record and state.summary.group:
            note_deleted(self.store.backend, StackId(Kind.CLUSTER, group.name))  # So that the `down` can be repeated.

    def forget(self) -> None:
        """Remove the stacks, and leave what they made."""
        command = "down --forget" if self.kind is Kind.CLUSTER else "volumes forget"
        with recorded_removal(self.store, command, self.removals, deletes_resources=False) as store:
            for state in sorted((removal.state for removal in self.removals), key=lambda each: each.is_front):
                stack = store.stack(state.id, self.locks[state.id])
                save_final_spend(store, state)
                stack.remove()
                store.drop(state.id)
                clear_after_deletion(store, state)


@contextmanager
def prepare_teardown(
    kind: Kind, patterns: Sequence[str], context: OperationContext, *, has_key: bool = True, saves_jobs: bool = True
) -> Iterator[Teardown]:
    """Locks the stacks, and yields their teardown. A glob matches only the user's own, and a name anyone's.

    Without `has_key`, nothing is decrypted.
    """
    if not patterns:
        raise SkyiacError("usage", f"no {kind.value} is named", "give a name, or `*` for all of yours")
    project = load_project(context.directory)
    backend = Backend.of(project)
    store = Store(backend if has_key else backend.without_key(), context)
    selection = select_own(store, kind, patterns, project)
    notes = [_explain_no_match(store, kind, pattern) for pattern in selection.unmatched]
    notes += [
        f"{each.id} is left: it belongs to {describe_other_owner(each, project)}" for each in selection.passed_over
    ]
    with ExitStack() as held:
        locks = Locks(store, held)
        states = lock_with_replicas(store, locks, selection.states, recover=has_key)
        require_reason_to_delete(store, states)
        if states and has_key:
            backend.passphrase()  # If it is lost, that is said before the question.
        notes += [
            f"{state.id} belongs to {describe_other_owner(state, project)}"
            for state in states
            if not (state.is_replica or is_own(state, project, store))
        ]
        notes += _what_is_left(store, states)
        _refuse_volumes_in_use(store, states)
        if has_key:
            removals = plan_removals(store, states, saves_jobs=saves_jobs)
        else:
            removals = [plan_removal_without_key(store, state) for state in states]
        yield Teardown(store, kind, tuple(removals), tuple(notes), locks, has_key)


def _what_is_left(store: Store, states: Sequence[StackState]) -> Iterator[str]:
    """Yields a note for each replica or member that is deleted without the rest."""
    names = {state.id.name for state in states}
    for state in states:
        name, parent = state.id.name, state.parent
        if parent is None or parent in names:
            continue
        if state.is_replica and is_replica_of(state, store.read(StackId(Kind.CLUSTER, parent))):
            yield f"{name} is a replica, so its service replaces it; `skyiac down {parent}` deletes the service"
        elif _others_in_group(store, state, states):
            yield f"{name} is one task of a job group; `skyiac down {parent}` deletes them all"


def _others_in_group(store: Store, member: StackState, states: Sequence[StackState]) -> bool:
    """Whether it is in a job group that has members besides `states`."""
    if not (group := member.record and member.summary.group):
        return False
    others = {f"{group.name}.{task}" for task in group.tasks} - {state.id.name for state in states}
    return any(store.last_seen(StackId(Kind.CLUSTER, name)).exists for name in others)


def _refuse_volumes_in_use(store: Store, states: Sequence[StackState]) -> None:
    if volumes := [state for state in states if state.id.kind is Kind.VOLUME]:
        clusters = cluster_summaries(store)
        for volume in volumes:
            refuse_if_in_use(volume, clusters)
            refuse_if_mounted(volume)


def save_and_destroy(
    store: Store,
    state: StackState,
    locks: Locks,
    outlook: Outlook,
    may_lose: MayLose = lambda problem: True,
    *,
    is_autodown: bool = False,
    retry_seconds: float = 0,
) -> None:
    """If the save fails and `may_lose` refuses, the cluster is switched off instead, where it can be.

    The default is for `--prune`, whose guard has had the cluster named. The controller finishes an autodown later.
    """
    require_deletable(state)
    if is_halted := isinstance(outlook, Halted):
        note_deleting(store.backend, state)  # Or the controller would recover it after a kill.
    try:
        saved, outlook = preserve(store, state, locks, outlook, may_lose, retry_seconds=retry_seconds)
    except UnsavedError as error:
        fate = _keep(store, locks.read(state.id), locks, outlook, is_autodown=is_autodown)
        raise UnsavedError(state.id, error.problem, fate) from None
    destroy(store, locks.read(state.id) if is_halted else state, locks)
    if saved:
        close(store, saved, DELETED)
    clear_after_deletion(store, state, outlook)


def _keep(store: Store, state: StackState, locks: Locks, outlook: Outlook, *, is_autodown: bool) -> str:
    """Ends what a cluster bills, as far as that loses nothing, and returns how it is left."""
    is_off = isinstance(outlook, Halted) and state.is_stopped
    if is_off:
        if state.queued and not state.is_removed:  # Its launch is withdrawn all the same.
            write_record(store, state, locks, replace(state.required_record, queued=None))
        note_deleted(store.backend, state.id)  # The deletion is over, so the controller may finish an autodown.
    elif isinstance(outlook, Readable) and can_switch_off(state):
        plan = state.cluster_plan.switched(stopped=True).to_json()
        record = replace(state.required_record, run=secrets.token_hex(8), plan=plan, since=None, attempts=0)
        is_off = switch_off(store, state, locks, replace(record, rest="down") if is_autodown else record)
    if is_off:
        return "is switched off, and its disks are kept"
    if (hourly := state.summary.hourly) is None or state.is_stopped:
        return "is kept, and may still bill"
    return f"is kept, and bills ${hourly:,.2f}/h" if hourly else "is kept"


def destroy(store: Store, state: StackState, locks: Locks) -> None:
    """Deletes a stack whose jobs are saved, or that never had any."""
    require_deletable(state)
    stack = store.stack_of(state, locks[state.id])  # First, since it refuses an unsupported engine.
    note_deleting(store.backend, state)
    save_final_spend(store, state)
    with explained_by(state.cloud):
        stack.destroy(EventRelay(store.context, state.id.name))
    store.drop(state.id)
    note_deleted(store.backend, state.id)
    save_final_spend(store, state)


def destroy_if_exists(store: Store, stack: StackId) -> None:
    """For `up --down`. A cluster that can neither be switched off nor stop itself goes even if its saves fail."""
    with ExitStack() as held:
        locks = Locks(store, held)
        if (state := locks.read(stack)).exists:
            outlook = outlook_for(store, state)
            outlook = Readable() if isinstance(outlook, Silent) else outlook  # It answered a moment ago.
            note = "its job has ended, and `up --down` deletes it"
            store = held.enter_context(recorded(store, "down", (), note=note, redact=redactor([state]))).store
            report_loss(store, state, outlook)
            bills_on = bills_until_deleted(state) and state.summary.autostop is None
            seconds = SAVE_RETRY_SECONDS if bills_on else 0
            save_and_destroy(store, state, locks, outlook, lambda _: bills_on, is_autodown=True, retry_seconds=seconds)


def _explain_no_match(store: Store, kind: Kind, pattern: str) -> str:
    """Returns a note, or raises for a name that never existed. One that did may be a repeated `down`."""
    if is_glob(pattern):
        return f"no {kind.value} of yours matches `{pattern}`"
    stack = StackId(kind, pattern)
    if not was_ever_deleted(store.backend, stack):
        raise unknown_stack(store, stack)
    return f"there is no {stack}: it was deleted already"
