"""Repairs the state that a killed engine left.

A creation that was begun may have made something. Left pending, it would be made a second time by `up`, and never be
deleted by `down`. So it is entered in the state as it stands, for `up` to finish or for `down` to delete.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from skyiac.components.targets import resources_for
from skyiac.engine.events import Step, name_of
from skyiac.engine.failures import LockedError, explained_by
from skyiac.errors import SkyiacError
from skyiac.state.state import Json, StackState
from skyiac.state.store import Store

if TYPE_CHECKING:
    from skyiac.state.workspace import Workspace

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
            store.context.interrupt.check()
        if (latest := store.read(state.id)) != state:
            return read_recovered(store, latest, lock)
        begun = [operation["resource"] for operation in state.pending if operation["type"] == "creating"]
        _import(workspace, state, _settled(store, state, begun))
    return store.read(state.id)


def adopt(store: Store, state: StackState, lock: int, failed: Sequence[Step]) -> bool:
    """Enter what another plugin failed to create but is there, as after a reply that was lost. Says if any was."""
    begun: list[Json] = [
        {
            "urn": step.urn,
            "custom": True,
            "type": step.type,
            "parent": step.parent,
            "provider": step.provider,
            "inputs": step.new_inputs,
        }
        for step in failed
        if step.op in ("create", "create-replacement") and not _is_ours(step.type)
    ]
    settled = _settled(store, state, begun)
    if all(each in state.resources for each in settled["resources"] if each["urn"] in {step.urn for step in failed}):
        return False
    with store.workspace(state.id, lock) as workspace:
        workspace.encryption = state.encryption
        _import(workspace, state, settled)
    return True


def _settled(store: Store, state: StackState, begun: Sequence[Json]) -> Json:
    known = {each["urn"] for each in state.resources if not each.get("pendingReplacement")}
    entered: dict[str, Json] = {
        each["urn"]: each | {"id": found, "outputs": {}, "initErrors": ["its creation was interrupted"]}
        for each in begun
        if each["urn"] not in known and (found := _id_of(each, state))
    }
    resources = [entered.get(each["urn"], each) for each in state.resources]
    resources += [each for each in entered.values() if each not in resources]
    deployment = {**(state.deployment or {}), "resources": resources, "pending_operations": []}
    foreign = [urn for urn, each in entered.items() if not _is_ours(each["type"])]
    return _read_back(store, state, deployment, foreign) if foreign else deployment


def _read_back(store: Store, state: StackState, deployment: Json, urns: Sequence[str]) -> Json:
    """Another plugin needs more than an id to delete a resource, and what has that id may be a stranger's.

    This is done on a copy, so that the stack never holds a stranger's resource.
    """
    assert state.record
    with store.workspace(state.id) as workspace, explained_by(state.cloud):
        workspace.use_scratch_stack()
        workspace.encryption = state.encryption
        _import(workspace, state, deployment)
        targets = [f"--target={urn}" for urn in urns]
        workspace.run("refresh", "--stack", state.id.name, "--yes", "--skip-preview", *targets, listener=lambda _: None)
        read: Json = workspace.query("stack", "export", "--stack", state.id.name)["deployment"]
    target, label = resources_for(state.cloud or ""), state.record.label
    own = [
        each
        for each in read["resources"]
        if each["urn"] not in urns or target.is_own(each["type"], each["outputs"], label)
    ]
    return read | {"resources": own}


def _import(workspace: "Workspace", state: StackState, deployment: Json) -> None:
    repaired = workspace.directory / "repaired.json"
    repaired.write_text(json.dumps({"version": _DEPLOYMENT_VERSION, "deployment": deployment}))
    workspace.run("stack", "import", "--stack", state.id.name, "--file", str(repaired))


def _is_ours(type_token: str) -> bool:
    return type_token.startswith("skyiac:")


def _id_of(resource: dict[str, Any], state: StackState) -> str | None:
    if state.record is None:
        return None  # The record comes first, so nothing has been made.
    if _is_ours(resource["type"]):
        return name_of(resource["urn"])
    target = resources_for(state.plan["placement"]["cloud"])
    return target.physical_id(resource["type"], resource.get("inputs") or {})
