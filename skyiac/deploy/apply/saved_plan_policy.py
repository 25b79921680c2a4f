"""Enforces `policy.require_saved_plan`: any other change of such a stack needs a reason."""

from collections.abc import Iterable

from skyiac.compiler.hosted import HOSTED_CONTROLLER
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.preview.service_removal import is_replica_among
from skyiac.errors import SkyiacError
from skyiac.loader.project import load_project
from skyiac.loader.saved_plan_policy import environments_requiring_saved_plan
from skyiac.state.backend import StackId
from skyiac.state.record import Owner
from skyiac.state.state import StackState
from skyiac.state.store import Store

_MOST_NAMES = 3


def require_reason(proposal: Proposal) -> None:
    """Raises if the proposal would change such a stack by hand, with no reason given."""
    if proposal.is_saved:
        return
    changed = [each for each in proposal.stacks if each.engine_plan]
    states = [each.state for each in changed] + [each.state for each in proposal.removals]
    by_files = [each.state.id for each in changed if each.desired.record.requires_saved_plan]
    if not proposal.sources.files:
        by_files += _under_config(proposal.store, states)
    _refuse(proposal.store, [*_remembering(states), *by_files], has_files=bool(proposal.sources.files))


def require_reason_to_delete(store: Store, states: list[StackState]) -> None:
    _refuse(store, [*_remembering(states), *_under_config(store, states)], has_files=False)


def _remembering(states: list[StackState]) -> list[StackId]:
    """A replica has the rule as it was when the replica was made, so its service decides if that is among them."""
    fronts = {state.id.name for state in states if state.is_front}
    bound = (state for state in states if state.record and state.record.requires_saved_plan)
    return [state.id for state in bound if not is_replica_among(state, fronts)]


def _under_config(store: Store, states: Iterable[StackState]) -> list[StackId]:
    """Returns the stacks that the caller's config binds, though they may not have been applied under it yet."""
    states = list(states)
    if not (bound := environments_requiring_saved_plan(store.context.directory, {each.environment for each in states})):
        return []
    name = load_project(store.context.directory).name
    return [
        state.id
        for state in states
        if state.record
        and state.environment in bound
        and state.id.name != HOSTED_CONTROLLER
        and (name is None or state.record.owner == Owner("project", name))
    ]


def _refuse(store: Store, stacks: list[StackId], *, has_files: bool) -> None:
    if not stacks or (store.context.reason or "").strip():
        return
    names = list(map(str, dict.fromkeys(stacks)))
    listed = ", ".join(names[:_MOST_NAMES]) + (f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES))
    hint = "to do this by hand, say why with --reason TEXT, which `skyiac history` shows"
    raise SkyiacError(
        "needs-reason",
        f"only a saved plan may change {listed}, by `policy.require_saved_plan`",
        f"use `skyiac preview --save-plan` and `skyiac up --plan`; {hint}" if has_files else hint,
    )
