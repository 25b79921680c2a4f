"""Records an apply or a deletion in the history, with a result for each stack."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from skyiac.deploy.apply.saved_plan_policy import require_reason
from skyiac.deploy.changes import Preview
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.preview.redaction import redactions_for
from skyiac.deploy.preview.removal import Removal
from skyiac.errors import SkyiacError
from skyiac.state.backend import StackId
from skyiac.state.git import commit_of, is_dirty
from skyiac.state.history.entry import Result
from skyiac.state.history.recording import Recording, Subject, recorded
from skyiac.state.history.redaction import Redact, redactor
from skyiac.state.state import StackState
from skyiac.state.store import Store


@contextmanager
def recorded_apply(proposal: Proposal, command: str) -> Iterator[Proposal]:
    """Yields the proposal to apply. It refuses one that lacks a reason, and records none that changes nothing."""
    require_reason(proposal)
    store, changed = proposal.store, [each for each in proposal.stacks if each.engine_plan]
    if not (changed or proposal.removals):
        yield proposal
        return
    files = [store.context.directory / source.file for source in proposal.sources.files]
    subjects = [*(_subject_of(each, has_file=bool(files)) for each in changed), *map(_deleting, proposal.removals)]
    commit, dirty = (commit_of(files[0].parent), is_dirty(files)) if files else (None, None)
    redact = _redactor_for(proposal)
    with (
        recorded(store, command, subjects, redact=redact, commit=commit, dirty=dirty, plan=proposal.plan_id) as entries,
        _concluding(entries, changed, proposal.removals),
    ):
        yield replace(proposal, store=entries.store)


@contextmanager
def recorded_removal(
    store: Store, command: str, removals: Sequence[Removal], *, deletes_resources: bool = True
) -> Iterator[Store]:
    """Yields the store through which to remove the stacks."""
    subjects = [_deleting(each) if deletes_resources else replace(_deleting(each), changes=()) for each in removals]
    redact = redactor(
        (each.state for each in removals), secrets=_stored_secrets(store, [each.state for each in removals])
    )
    with recorded(store, command, subjects, redact=redact) as recording, _concluding(recording, (), removals):
        yield recording.store


def _stored_secrets(store: Store, states: Iterable[StackState]) -> Iterator[str]:
    """A reason may quote one. They cost a call of the engine, and so are read only for that."""
    for state in (each for each in states if store.context.reason and each.submitted.get("secrets")):
        with suppress(SkyiacError):  # As when the passphrase is lost.
            yield from store.reveal(state.id).submitted["secrets"].values()


def _subject_of(each: StackProposal, *, has_file: bool) -> Subject:
    desired, changes = each.desired, [change.to_json() for change in each.preview.changes]
    return Subject(
        desired.stack,
        changes,
        parent=desired.record.summary.parent,
        renamed_from=desired.stored_as.name if desired.stored_as != desired.stack else None,
        file=desired.record.file if has_file else None,
        flags=desired.record.flags if has_file else (),
    )


def _deleting(removal: Removal) -> Subject:
    return Subject(removal.state.id, [change.to_json() for change in removal.preview.changes], removal.state.parent)


def _redactor_for(proposal: Proposal) -> Redact:
    """The history is published as a comment is, so it leaves out all that one does."""
    sources = proposal.sources.files
    preview = Preview((), _redactions=redactions_for(proposal) if sources else ())
    hide_values = redactor(
        [each.state for each in proposal.stacks] + [each.state for each in proposal.removals],
        envs=(value for source in sources for value in source.loaded.given_envs.values()),
        secrets=(value for each in proposal.stacks for value in each.desired.secrets.values()),
    )
    return lambda text: hide_values(preview.redact(text))


@contextmanager
def _concluding(recording: Recording, changed: Sequence[StackProposal], removals: Sequence[Removal]) -> Iterator[None]:
    """Gives its own result to each stack that was queued, or that did not fail with the others."""
    try:
        yield
    except BaseException as error:
        failures: Mapping[StackId, SkyiacError] = getattr(error, "failures", {})
        results = _reached(recording.store, changed, removals)
        if failures or len(results) < len(changed) + len(removals):  # Otherwise no entry would show the failure.
            for stack, result in results.items():
                recording.conclude(stack, result)
        for stack in failures.keys() & {each.desired.stack for each in changed}:
            recording.conclude(stack, failures[stack])
        raise
    for stack, result in _reached(recording.store, changed, ()).items():
        recording.conclude(stack, result)


def _reached(store: Store, changed: Sequence[StackProposal], removals: Sequence[Removal]) -> dict[StackId, Result]:
    """Returns the result of each stack that is as the command meant it to be. It asks no backend."""
    results: dict[StackId, Result] = {}
    with suppress(SkyiacError, OSError):
        for each in changed:
            state = store.last_seen(each.desired.stack)
            if state.queued and state.is_complete and state.fingerprint != each.state.fingerprint:
                results[state.id] = "queued"
            elif state.is_complete and state.required_record.run == each.desired.record.run:
                results[state.id] = "succeeded"
        results |= {each.state.id: "succeeded" for each in removals if not store.last_seen(each.state.id).exists}
    return results
