"""Reads a stack's real resources through the engine, and changes neither them nor the state."""

from collections.abc import Callable

from skyiac.deploy.steps import StepCollector
from skyiac.state.cloud_errors import explained_by
from skyiac.state.state import StackState
from skyiac.state.store import Store


def preview_refresh(store: Store, state: StackState, program: Callable[[], None] = lambda: None) -> StepCollector:
    """Returns the steps of a refresh. `program` may query a cloud's plugin, and must declare nothing."""
    collected = StepCollector()
    if state.resources:
        with explained_by(state.cloud):
            store.stack_of(state).preview_refresh(program, collected)
    return collected
