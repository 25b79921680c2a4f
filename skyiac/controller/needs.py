"""What a controller on this machine is needed for."""

from collections.abc import Iterable

from skyiac.lifecycle.needs import why_controller_is_needed
from skyiac.lifecycle.phase import phase_of
from skyiac.state.state import StackState
from skyiac.state.target_checks import why_unusable
from skyiac.text import plural


def need_of(state: StackState) -> str | None:
    """Another machine's `local` cluster needs none here."""
    need = state.record and state.is_cluster and why_controller_is_needed(state.summary, phase_of(state))
    return need if need and not why_unusable(state) else None


def describe_needs(states: Iterable[StackState]) -> str | None:
    """Returns the first need, and how many other clusters have one."""
    if not (needs := list(filter(None, map(need_of, states)))):
        return None
    others = len(needs) - 1
    return needs[0] + f", and for {plural(others, 'more cluster')}" * bool(others)
