"""Turns the names and globs of a command line into stacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from skyiac.state.backend import Kind, StackId
from skyiac.state.state import StackState
from skyiac.state.state_files import DamagedStateError
from skyiac.state.store import OnDamage, Store


@dataclass(frozen=True)
class Selection:
    states: tuple[StackState, ...]
    unmatched: tuple[str, ...]
    passed_over: tuple[StackState, ...]
    """The stacks whose names fit a glob, but which `globs_match` rejects."""
    damaged: tuple[DamagedStateError, ...]


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def select(
    store: Store,
    kind: Kind,
    patterns: Sequence[str],
    *,
    globs_match: Callable[[StackState], bool] = lambda state: True,
    recent_will_do: bool = False,
    past_damage: bool = False,
) -> Selection:
    """Returns the stacks that match `patterns`, or all if there is none.

    A damaged one is an error, unless `past_damage` has it listed. `recent_will_do` accepts a cached listing.
    """

    def read_named(kind: Kind, on_damage: OnDamage) -> list[StackState]:
        def read(name: str) -> StackState:
            try:
                return store.read(StackId(kind, name))
            except DamagedStateError as damage:
                on_damage(damage)
                return StackState(damage.stack)

        return [state for state in store.context.in_parallel(read, list(dict.fromkeys(patterns))) if state.exists]

    def among(read: Callable[[Kind, OnDamage], Sequence[StackState]]) -> Selection:
        damaged: list[DamagedStateError] = []
        selection = _select(read(kind, damaged.append), damaged, patterns, globs_match)
        if selection.damaged and not past_damage:
            raise selection.damaged[0]
        return selection

    if recent_will_do and not (selection := among(store.read_recent)).unmatched:
        return selection
    return among(read_named if patterns and not any(map(is_glob, patterns)) else store.read_all)


def _select(
    states: Sequence[StackState],
    damaged: Sequence[DamagedStateError],
    patterns: Sequence[str],
    globs_match: Callable[[StackState], bool],
) -> Selection:
    def fits(stack: StackId) -> bool:
        return any(fnmatchcase(stack.name, pattern) for pattern in patterns or ["*"])

    fitting, damaged = [state for state in states if fits(state.id)], [each for each in damaged if fits(each.stack)]
    chosen = [state for state in fitting if state.id.name in patterns or globs_match(state)]
    names = {state.id.name for state in chosen} | {each.stack.name for each in damaged}
    unmatched = [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names)]
    passed_over = [state for state in fitting if state.id.name not in names]
    return Selection(tuple(chosen), tuple(unmatched), tuple(passed_over), tuple(damaged))
