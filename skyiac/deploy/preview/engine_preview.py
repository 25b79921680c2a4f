"""Has the engine preview each desired stack."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from skyiac.compiler.lowering import Compiled
from skyiac.deploy.changes import Change, StackPreview
from skyiac.deploy.preview.access import with_access
from skyiac.deploy.preview.desired_stack import DesiredStack, Handles
from skyiac.deploy.preview.explanation import Explanation
from skyiac.deploy.preview.service_changes import with_replicas
from skyiac.deploy.preview.unchanged import is_unchanged, note_outcome
from skyiac.deploy.steps import StepCollector
from skyiac.engine.secrets import Encryption
from skyiac.engine.stack import UpdatePlan
from skyiac.state.backend import Kind, StackId
from skyiac.state.cloud_errors import explained_by
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.volumes import handles_of, require_ready

_OF_ANY_UP = ("run", "last_up", "file", "remotes", "flags", "reruns", "creator")
_BY_WATCH = (
    "since",
    "autostopped_at",
    "voids",
    "outcome",
    "has_other_jobs",
    "failed_saves",
    "save_failed_at",
    "queue_lost_at",
    "attempts",
    "tried_at",
    "resize",
)


@dataclass(frozen=True)
class StackProposal:
    desired: DesiredStack
    compiled: Compiled[Any]
    state: StackState
    """The stack's state when it was previewed."""
    preview: StackPreview
    at_risk: tuple[Change, ...]
    """The changes that lose data once a job has run, which may happen after the preview."""
    engine_plan: UpdatePlan | None = field(repr=False)
    """The engine's plan, or None if there is nothing to apply."""
    encryption: Encryption = field(repr=False)
    has_missing_resources: bool = False
    """Whether something of the stack was deleted outside skyiac."""


def preview_all(
    store: Store,
    desired_stacks: Sequence[DesiredStack],
    states: Mapping[StackId, StackState],
    compiled: Mapping[StackId, Compiled[Any]],
    locks: Mapping[StackId, int],
    *,
    skip_unchanged: bool = False,
) -> list[StackProposal]:
    """Previews each stack. Volumes go first, since a new volume's handle is unknown in its cluster's preview."""

    def preview_kind(kind: Kind, handles: Handles) -> list[StackProposal]:
        def preview(desired: DesiredStack) -> StackProposal:
            state, own = states[desired.stack], compiled[desired.stack]
            if skip_unchanged and is_recorded(desired, state) and is_unchanged(store, desired, state, handles):
                return _explained(desired, state, own, StepCollector(), None, state.encryption)
            return _preview(store, desired, state, own, handles, locks)

        return store.context.in_parallel(preview, [desired for desired in desired_stacks if desired.stack.kind is kind])

    volumes = preview_kind(Kind.VOLUME, {})
    outside = {stack for desired in desired_stacks for stack in desired.mounted} - states.keys()
    handles = handles_of(
        [*(require_ready(store.read(stack)) for stack in outside), *(volume.state for volume in volumes)]
    )
    for volume in volumes:
        if not volume.state.is_complete or any(change.op in ("create", "replace") for change in volume.preview.changes):
            handles[volume.desired.plan.physical_name] = None
    return volumes + preview_kind(Kind.CLUSTER, handles)


def _preview(
    store: Store,
    desired: DesiredStack,
    state: StackState,
    compiled: Compiled[Any],
    handles: Handles,
    locks: Mapping[StackId, int],
) -> StackProposal:
    collected = StepCollector()
    stack = store.stack_of(state, locks.get(state.id), desired.secrets.values())
    # A preview needs a stack, and may not create the real one.
    existing = nullcontext(stack) if state.resources else replace(stack, encryption={}).scratch()
    with explained_by(desired.plan.placement.cloud), existing as stack:
        result = stack.preview(desired.program(handles), collected, targets=desired.only)
    proposed = _explained(desired, state, compiled, collected, result.plan, result.encryption)
    note_outcome(store, desired, state, handles, has_work=proposed.engine_plan is not None)
    return proposed


def _explained(
    desired: DesiredStack,
    state: StackState,
    compiled: Compiled[Any],
    collected: StepCollector,
    engine_plan: UpdatePlan | None,
    encryption: Encryption,
) -> StackProposal:
    explanation = Explanation(desired, state, collected, compiled.origins)
    held_back = "only its workdir changed, so no job is submitted; `job.watch_workdir: true` would submit one"
    preview = with_replicas(explanation.preview([held_back] if desired.plan != compiled.plan else []), explanation)
    preview = with_access(preview, compiled, state)
    has_work = preview.changes or not is_recorded(desired, state)
    is_missing = any(map(collected.is_gone, collected.steps))
    at_risk, engine_plan = explanation.at_risk(), engine_plan if has_work else None
    return StackProposal(desired, compiled, state, preview, at_risk, engine_plan, encryption, is_missing)


def is_recorded(desired: DesiredStack, state: StackState) -> bool:
    """Whether the stored record needs no update. Another path or other flags for the same plan do not count."""
    stored = state.record
    ignored = (*_OF_ANY_UP, *(() if desired.record.attempts else _BY_WATCH))
    if stored is None or not state.is_complete or desired.stored_as != desired.stack or desired.takes_over:
        return False
    if PurePath(stored.file).name != PurePath(desired.record.file).name:
        return False
    return replace(desired.record, **{name: getattr(stored, name) for name in ignored}) == stored
