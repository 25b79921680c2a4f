"""Gets a running cluster ready to be stopped. For a deletion, the agent's resource does the like."""

from skyiac.client import install
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.errors import SkyiacError
from skyiac.state.context import Event
from skyiac.state.state import StackState
from skyiac.state.store import Store


def before_stop(store: Store, desired: DesiredStack, state: StackState) -> None:
    """If `desired` stops the cluster, runs its hooks and waits for its notifications. Autostop has done so itself."""
    record = desired.record
    if state.record is None or state.is_stopped or record.rest or not record.summary.stopped:
        return
    name, hooks = state.id.name, state.cluster_plan.hooks
    try:
        nodes = connection_of(store, state).nodes
        problems = install.before_stop(nodes if hooks else nodes[:1])
    except SkyiacError as error:
        has_hooks = any("stop" in hook.events for hook in hooks)
        problems = [f"the `stop` hooks did not run: {error.message}"] if has_hooks else []
    for problem in problems:
        store.context.on_event(Event("warning", name, message=problem))
