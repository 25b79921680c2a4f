"""Asks a stack's target whether its files are in reach, for commands that start no engine or must not begin in vain."""

from skyiac.errors import SkyiacError
from skyiac.state.state import StackState
from skyiac.targets import state_checks_for
from skyiac.targets.spec import Json
from skyiac.tokens import VOLUME


def why_unusable(state: StackState) -> SkyiacError | None:
    """Returns why a cluster's agent cannot be used from this machine and `SKYIAC_HOME`."""
    try:
        state_checks_for(state.cloud).require_usable(state, state.id.name)
    except SkyiacError as error:
        return _about(state, error)
    return None


def require_deletable(state: StackState) -> None:
    try:
        state_checks_for(state.cloud).require_deletable(state)
    except SkyiacError as error:
        raise _about(state, error) from None


def handle_of(volume: StackState) -> Json | None:
    """Returns where a volume is now, in its target's terms."""
    handle = volume.outputs_of(VOLUME).get("handle")
    return state_checks_for(volume.cloud).current_handle(volume, handle) if handle else None


def _about(state: StackState, error: SkyiacError) -> SkyiacError:
    return SkyiacError(error.code, f"{state.id}: {error.message}", error.hint)
