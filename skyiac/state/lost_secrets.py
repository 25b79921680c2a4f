"""Rewrites a stack's state without its secrets, so that it can be deleted when its passphrase or key is lost.

Deleting a node takes only its id and the user's own credentials. The secrets are what it takes to log in to it.
"""

import json
from typing import Any

from skyiac.components.targets import resources_for
from skyiac.state.recovery import read_recovered
from skyiac.state.state import Json, StackState
from skyiac.state.store import Store

_DEPLOYMENT_VERSION = 3


def drop_secrets(store: Store, state: StackState, lock: int) -> StackState:
    """`store` must be of `Backend.without_key`."""
    with store.workspace(state.id, lock) as workspace:
        file = workspace.directory / "stripped.json"
        file.write_text(json.dumps({"version": _DEPLOYMENT_VERSION, "deployment": without_secrets(state)}))
        workspace.run("stack", "import", "--stack", state.id.name, "--file", str(file))
    return read_recovered(store, store.read(state.id), lock)


def without_secrets(state: StackState) -> Json:
    deployment = {name: value for name, value in (state.deployment or {}).items() if name != "secrets_providers"}
    return deployment | {
        "resources": [_stripped(each, state) for each in state.resources],
        "pending_operations": [each | {"resource": _stripped(each["resource"], state)} for each in state.pending],
    }


def needs_secrets(resource: Json, state: StackState) -> bool:
    """Whether skyiac's plugin could not delete it without them. All but a bucket end with their nodes."""
    if not (resource.get("custom") and resource["type"].startswith("skyiac:") and _pruned(resource) != resource):
        return False
    return not (state.cloud and resources_for(state.cloud).is_node(resource["type"], resource.get("inputs") or {}))


def _stripped(resource: Json, state: StackState) -> Json:
    stripped: Json = _pruned(resource)
    if needs_secrets(resource, state):
        return stripped | {"retainOnDelete": True}
    if resource["type"].startswith("skyiac:") and resource.get("outputs"):  # A node's secret outputs are mappings.
        stripped["outputs"] = {name: stripped["outputs"].get(name, {}) for name in resource["outputs"]}
    return stripped


def _pruned(value: Any) -> Any:
    if isinstance(value, list):
        return [_pruned(item) for item in value if not _is_secret(item)]
    if isinstance(value, dict):
        return {name: _pruned(item) for name, item in value.items() if not _is_secret(item)}
    return value


def _is_secret(value: object) -> bool:
    return isinstance(value, dict) and "ciphertext" in value
