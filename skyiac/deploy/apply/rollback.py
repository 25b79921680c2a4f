"""Deletes the new nodes of an `up` that failed on one host, so that other clusters can claim the hosts."""

from skyiac.components.targets import resources_for
from skyiac.deploy.apply.destroy import destroy
from skyiac.deploy.steps import EventRelay
from skyiac.errors import SkyiacError
from skyiac.state.locks import Locks
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT

_HOST_FAULTS = {
    "disk-full", "does-not-fit", "host-key-changed", "login-refused", "missing-tool", "no-python", "node-error",
    "transfer-failed", "unreachable",
}  # fmt: skip


def roll_back(store: Store, before: StackState, error: SkyiacError, locks: Locks) -> None:
    """Deletes only what that `up` made, and only if no agent has used it, so that no job can have run there."""
    if error.code not in _HOST_FAULTS or not (before.is_cluster and (after := store.read(before.id)).record):
        return
    plan = after.cluster_plan
    target, known = resources_for(plan.placement.cloud), {each.urn for each in before.resources}
    if not target.shared_hosts(plan):
        return
    if not before.exists and not after.outputs_of(AGENT):
        destroy(store, after, locks)  # The next `up` then chooses its hosts again.
        return
    new = [each for each in after.resources if each.urn not in known]
    nodes = {each.urn for each in new if target.is_node(each.type, each.inputs)}
    dependents = [each for each in after.resources if nodes.intersection(each.dependencies)]
    # An update of the agent that fails leaves no trace in the state. It can have begun once anything depends on them.
    has_agent = before.outputs_of(AGENT) or after.outputs_of(AGENT)
    if nodes and not (has_agent and dependents):
        targets = sorted(nodes | {each.urn for each in dependents})
        store.stack_of(after, locks[after.id]).destroy(EventRelay(store.context, after.id.name), targets=targets)
