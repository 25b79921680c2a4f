"""Repairs the state that a killed engine left.

A creation that was begun may have made something. Left pending, it would be made a second time by `up`, and never be
deleted by `down`. So it is entered in the state as it stands, for `up` to finish or for `down` to delete.
"""

import json
from typing import Any

from skyiac.components.targets import resources_for
from skyiac.deploy.engine.events import name_of
from skyiac.deploy.engine.failures import LockedError
from skyiac.deploy.state import Json, StackState
from skyiac.deploy.store import Store
from skyiac.errors import SkyiacError

_DEPLOYMENT_VERSION = 3


def read_recovered(store: Store, state: StackState, lock: int) -> StackState:
    """`state` with no pending operation. It must have been read under `lock`."""
    if not state.pending:
        return state
    with store.workspace(state.id, lock) as workspace:
        workspace.encryption = state.encryption
        # The operations may be those of an engine at work on another machine. Making the stack again takes the
        # engine's lock before it fails, and so tells; what is read after that was left by one that has ended.
        try:
            workspace.create_stack()
        except LockedError:
            raise
        except SkyiacError:
            store.caller.interrupt.check()
        if (latest := store.read(state.id)) != state:
            return read_recovered(store, latest, lock)
        repaired = workspace.directory / "repaired.json"
        repaired.write_text(json.dumps({"version": _DEPLOYMENT_VERSION, "deployment": _settled(state)}))
        workspace.run("stack", "import", "--stack", state.id.name, "--file", str(repaired))
    return store.read(state.id)


def _settled(state: StackState) -> Json:
    resources = list(state.resources)
    known = {resource["urn"] for resource in resources}
    for operation in state.pending:
        resource = operation["resource"]
        if operation["type"] == "creating" and resource["urn"] not in known and (found := _id_of(resource, state)):
            resources.append(resource | {"id": found, "outputs": {}, "initErrors": ["its creation was interrupted"]})
    return {**(state.deployment or {}), "resources": resources, "pending_operations": []}


def _id_of(resource: dict[str, Any], state: StackState) -> str | None:
    if state.record is None:
        return None  # The record comes first, so nothing has been made.
    if resource["type"].startswith("skyiac:"):
        return name_of(resource["urn"])
    target = resources_for(state.plan["placement"]["cloud"])
    return target.physical_id(resource["type"], resource.get("inputs") or {})
