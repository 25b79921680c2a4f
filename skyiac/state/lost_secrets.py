"""Rewrites a stack's state without its secrets, so that it can be deleted when its passphrase or key is lost.

Deleting a node takes only its id and the user's own credentials. The secrets are what it takes to log in to it.
"""

from dataclasses import replace

from skyiac.components.targets import resources_for
from skyiac.engine.deployment import Deployment, Resource
from skyiac.state.recovery import read_recovered
from skyiac.state.state import StackState, is_skyiac_type
from skyiac.state.store import Store


def drop_secrets(store: Store, state: StackState, lock: int) -> StackState:
    """Rewrites the stack, and returns its new state. `store` must come from `Store.without_key`."""
    store.stack(state.id, lock).import_(without_secrets(state))
    return read_recovered(store, store.read(state.id), lock)


def without_secrets(state: StackState) -> Deployment:
    return replace(
        state.deployment or Deployment(),
        resources=tuple(_stripped(each, state) for each in state.resources),
        pending=tuple(replace(each, resource=_stripped(each.resource, state)) for each in state.pending),
        secrets_provider=None,
    )


def needs_secrets(resource: Resource, state: StackState) -> bool:
    """Whether skyiac's plugin could not delete `resource` without them. All but a bucket end with their nodes."""
    if not (resource.is_custom and is_skyiac_type(resource.type) and resource.without_secrets() != resource):
        return False
    return not (state.cloud and resources_for(state.cloud).is_node(resource.type, resource.inputs))


def _stripped(resource: Resource, state: StackState) -> Resource:
    stripped = resource.without_secrets()
    if needs_secrets(resource, state):
        return replace(stripped, retain_on_delete=True)
    if is_skyiac_type(resource.type):  # A node's secret outputs are mappings.
        return replace(stripped, outputs={name: stripped.outputs.get(name, {}) for name in resource.outputs})
    return stripped
