"""Compares stacks with the world, and changes neither."""

from collections.abc import Iterator, Sequence

from skyiac.components.targets import resources_for
from skyiac.deploy.changes import Change
from skyiac.deploy.engine.events import Properties
from skyiac.deploy.engine.failures import explained_by
from skyiac.deploy.explanation import GONE
from skyiac.deploy.losses import DATA, loss_from
from skyiac.deploy.state import ROOT, StackState
from skyiac.deploy.store import Store
from skyiac.deploy.survey import Survey


def find_drift(store: Store, states: Sequence[StackState]) -> list[Change]:
    """Each change is what `up` would do to repair it."""
    found = store.caller.in_parallel(lambda state: list(_differences(state, _look(store, state))), states)
    return [change for changes in found for change in changes]


def nodes_are_gone(store: Store, state: StackState) -> bool:
    survey = _look(store, state)
    steps = survey.refreshed.values()
    target = resources_for(state.plan["placement"]["cloud"])
    nodes = [step for step in steps if target.is_node(step.type, step.old_inputs)]
    return bool(nodes) and all(survey.is_gone(step.urn) for step in nodes)


def _look(store: Store, state: StackState) -> Survey:
    survey = Survey()
    if state.resources:
        with store.workspace(state.id) as workspace, explained_by(state.cloud):
            workspace.encryption = state.encryption
            # Not `refresh --preview-only`, which takes the lock and so could fail an `up`. With an empty program the
            # preview goes on to plan deletions, which nobody listens to.
            workspace.run("preview", "--stack", state.id.name, "--refresh", program=lambda: None, listener=survey)
    return survey


def _differences(state: StackState, survey: Survey) -> Iterator[Change]:
    stack = state.id.name
    if not state.is_complete:
        yield Change(stack, "update", ROOT, stack, ("its last `up` or `down` has not finished",))
    for urn, step in survey.refreshed.items():
        if survey.is_gone(urn):
            held = loss_from(state, step.type, "delete", (), step.old_inputs)
            yield Change(
                stack, "create", step.type, step.name, (GONE,), "all the data that was in it" if held == DATA else None
            )
        elif (fault := survey.fault(urn)) and not state.plan.get("stopped"):
            yield Change(stack, "update", step.type, step.name, (fault,))
        elif not step.type.startswith("skyiac:") and (edited := _edited(step.old_inputs, step.new_inputs)):
            yield Change(stack, "update", step.type, step.name, (f"its {', '.join(edited)} changed outside skyiac",))


def _edited(stored: Properties, found: Properties) -> list[str]:
    """Another plugin's refresh rewrites the inputs that somebody changed."""
    return [name for name in stored if not name.startswith("__") and found and found.get(name) != stored[name]]
