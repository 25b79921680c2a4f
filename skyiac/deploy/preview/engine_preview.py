"""Has the engine preview each stack's rollout."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from skyiac.compiler.lowering import Compiled
from skyiac.deploy.changes import Change, StackPreview
from skyiac.deploy.preview.desired_stack import Handles, Rollout
from skyiac.deploy.preview.explanation import Explanation
from skyiac.deploy.preview.step_collector import Survey
from skyiac.deploy.preview.unchanged import is_settled, note_outcome
from skyiac.engine.failures import explained_by
from skyiac.state.backend import Kind, StackId
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.volumes import handles_of, require_ready

_BY_WATCH = ("since", "autostopped_at", "voids", "outcome", "has_other_jobs", "attempts", "tried_at")


@dataclass(frozen=True)
class StackProposal:
    rollout: Rollout
    compiled: Compiled[Any]
    state: StackState
    """As it was previewed."""
    preview: StackPreview
    at_risk: tuple[Change, ...]
    """The changes that lose data once a job has run, which may happen after the preview."""
    engine_plan: Mapping[str, Any] | None = field(repr=False)
    """None if there is nothing to apply."""
    encryption: Mapping[str, str] = field(repr=False)


def preview_all(
    store: Store,
    rollouts: Sequence[Rollout],
    states: Mapping[StackId, StackState],
    compiled: Mapping[StackId, Compiled[Any]],
    locks: Mapping[StackId, int],
    *,
    spare_settled: bool = False,
) -> list[StackProposal]:
    """Volumes first: where a cluster finds one is unknown if it is yet to be made."""

    def preview_kind(kind: Kind, handles: Handles) -> list[StackProposal]:
        def preview(rollout: Rollout) -> StackProposal:
            state, own = states[rollout.stack], compiled[rollout.stack]
            if spare_settled and is_recorded(rollout, state) and is_settled(store, rollout, state, handles):
                return _explained(rollout, state, own, Survey(), None, state.encryption)
            return _preview(store, rollout, state, own, handles, locks)

        return store.caller.in_parallel(preview, [rollout for rollout in rollouts if rollout.stack.kind is kind])

    volumes = preview_kind(Kind.VOLUME, {})
    outside = {stack for rollout in rollouts for stack in rollout.mounted} - states.keys()
    handles = handles_of(
        [*(require_ready(store.read(stack)) for stack in outside), *(volume.state for volume in volumes)]
    )
    for volume in volumes:
        if not volume.state.is_complete or any(change.op in ("create", "replace") for change in volume.preview.changes):
            handles[volume.rollout.plan.physical_name] = None
    return volumes + preview_kind(Kind.CLUSTER, handles)


def _preview(
    store: Store,
    rollout: Rollout,
    state: StackState,
    compiled: Compiled[Any],
    handles: Handles,
    locks: Mapping[StackId, int],
) -> StackProposal:
    survey = Survey()
    with store.workspace(state.id, locks.get(state.id)) as workspace, explained_by(rollout.plan.placement.cloud):
        workspace.secrets = rollout.secrets.values()
        if state.resources:
            workspace.encryption = state.encryption
        else:
            workspace.use_scratch_stack()
        saved = workspace.directory / "plan.json"
        arguments = ("preview", "--stack", state.id.name, "--refresh", "--save-plan", str(saved))
        workspace.run(*arguments, *rollout.targets, program=rollout.program(handles), listener=survey)
        engine_plan, encryption = json.loads(saved.read_bytes()), workspace.encryption
    proposed = _explained(rollout, state, compiled, survey, engine_plan, encryption)
    note_outcome(store, rollout, state, handles, has_work=proposed.engine_plan is not None)
    return proposed


def _explained(
    rollout: Rollout,
    state: StackState,
    compiled: Compiled[Any],
    survey: Survey,
    engine_plan: Mapping[str, Any] | None,
    encryption: Mapping[str, str],
) -> StackProposal:
    explanation = Explanation(rollout, state, survey, compiled.origins)
    held_back = "its workdir changed, which alone submits nothing here; `job.watch_workdir: true` would"
    preview = explanation.preview([held_back] if rollout.plan != compiled.plan else [])
    has_work = preview.changes or not is_recorded(rollout, state)
    return StackProposal(
        rollout, compiled, state, preview, explanation.at_risk(), engine_plan if has_work else None, encryption
    )


def is_recorded(rollout: Rollout, state: StackState) -> bool:
    """The same file under another path, or the same plan from other flags, is no reason to write the state."""
    stored = state.record
    ignored = ("run", "last_up", "file", "remotes", "flags", "reruns", *(() if rollout.record.attempts else _BY_WATCH))
    if stored is None or not state.is_complete or rollout.stored_as != rollout.stack or rollout.takes_over:
        return False
    if PurePath(stored.file).name != PurePath(rollout.record.file).name:
        return False
    return replace(rollout.record, **{name: getattr(stored, name) for name in ignored}) == stored
