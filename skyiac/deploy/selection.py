"""Turns the names and globs of a command line into stacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from skyiac.deploy.backend import Kind, StackId
from skyiac.deploy.state import StackState
from skyiac.deploy.store import Store


@dataclass(frozen=True)
class Selection:
    states: tuple[StackState, ...]
    unmatched: tuple[str, ...]
    passed_over: tuple[StackState, ...]
    """Those that a glob fits but may not match."""


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def select(
    store: Store,
    kind: Kind,
    patterns: Sequence[str],
    *,
    globs_match: Callable[[StackState], bool] = lambda state: True,
    recent_will_do: bool = False,
) -> Selection:
    """No pattern selects all."""
    if recent_will_do:
        selection = _select(store.read_recent(kind), patterns, globs_match)
        if not selection.unmatched:
            return selection
    if patterns and not any(map(is_glob, patterns)):
        states = store.caller.in_parallel(store.read, [StackId(kind, name) for name in dict.fromkeys(patterns)])
        return _select([state for state in states if state.exists], patterns, globs_match)
    return _select(store.read_all(kind), patterns, globs_match)


def _select(
    states: Sequence[StackState], patterns: Sequence[str], globs_match: Callable[[StackState], bool]
) -> Selection:
    fitting = [state for state in states if any(fnmatchcase(state.id.name, pattern) for pattern in patterns or ["*"])]
    chosen = [state for state in fitting if state.id.name in patterns or globs_match(state)]
    unmatched = [pattern for pattern in patterns if not any(fnmatchcase(state.id.name, pattern) for state in chosen)]
    names = {state.id.name for state in chosen}
    return Selection(tuple(chosen), tuple(unmatched), tuple(state for state in fitting if state.id.name not in names))
