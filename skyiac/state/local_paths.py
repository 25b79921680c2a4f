"""Checks that a local stack's files are in reach, for the commands that start no engine, or must not begin in vain."""

from typing import Any

from skyiac.errors import SkyiacError
from skyiac.state.state import Json, StackState
from skyiac.targets.local.provider.machine import find_node, find_volume, require_unmoved
from skyiac.tokens import VOLUME

_NODE = "skyiac:local:Node"
_DIRECTORY = "skyiac:local:Directory"


def why_unusable(state: StackState) -> SkyiacError | None:
    """Why a cluster's agent cannot be used from this machine and `SKYIAC_HOME`."""
    try:
        if head := state.outputs_of(_NODE):
            require_unmoved(head, state.id.name)
    except SkyiacError as error:
        return _about(state, error)
    return None


def require_deletable(state: StackState) -> None:
    try:
        if head := state.outputs_of(_NODE):
            find_node(head)
        if (directory := state.outputs_of(_DIRECTORY)) and not state.is_borrowed:
            find_volume(directory, state.inputs_of(_DIRECTORY))
    except SkyiacError as error:
        raise _about(state, error) from None


def handle_of(volume: StackState) -> Json | None:
    """Where a volume is, in its target's terms. A local one has moved with its home."""
    handle: dict[str, Any] | None = volume.outputs_of(VOLUME).get("handle")
    try:
        if handle and (directory := volume.outputs_of(_DIRECTORY)):
            return handle | {"path": str(find_volume(directory, volume.inputs_of(_DIRECTORY)))}
    except SkyiacError:
        pass
    return handle


def _about(state: StackState, error: SkyiacError) -> SkyiacError:
    return SkyiacError(error.code, f"{state.id}: {error.message}", error.hint)
