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


def matches(name: str, patterns: Sequence[str]) -> bool:
    """No patterns match every name."""
    return any(fnmatchcase(name, pattern) for pattern in patterns or ["*"])


def select(
    store: Store,
    kind: Kind,
    patterns: Sequence[str],
    *,
    globs_match: Callable[[StackState], bool] = lambda state: True,
    recent_will_do: bool = False,
    past_damage: bool = False,
    with_children: bool = False,
) -> Selection:
    """Returns the stacks that match `patterns`, or all if there is none.

    A damaged one is an error, unless `past_damage` has it listed. `recent_will_do` accepts a cached listing.
    `with_children` has the name of a service or a job group match its replicas or members too.
    """

    def read_named(kind: Kind, on_damage: OnDamage) -> list[StackState]:
        def read(name: str) -> StackState:
            try:
                return store.read(StackId(kind, name))
            except DamagedStateError as damage:
                on_damage(damage)
                return StackState(damage.stack)

        states = store.context.in_parallel(read, list(dict.fromkeys(patterns)))
        if with_children and any(state.is_front or not state.exists for state in states):
            return store.read_all(kind, on_damage)
        return [state for state in states if state.exists]

    def among(read: Callable[[Kind, OnDamage], Sequence[StackState]]) -> Selection:
        damaged: list[DamagedStateError] = []
        selection = _select(read(kind, damaged.append), damaged, patterns, globs_match, with_children)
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
    with_children: bool,
) -> Selection:
    below = [f"{pattern}.*" for pattern in patterns] if with_children else []

    def may_be_child(stack: StackId) -> bool:
        return any(fnmatchcase(stack.name, pattern) for pattern in below)

    # By name first, since to read an unrelated stack's record may fail.
    parents = _parents_of([state for state in states if may_be_child(state.id)])

    def names_of(state: StackState) -> list[str]:
        name = state.id.name
        return [name, parents[name]] if name in parents else [name]

    fitting = [state for state in states if any(matches(name, patterns) for name in names_of(state))]
    # One that was damaged when it was read by name is listed again.
    unread = {
        each.stack.name: each for each in damaged if matches(each.stack.name, patterns) or may_be_child(each.stack)
    }
    chosen = [state for state in fitting if set(names_of(state)) & set(patterns) or globs_match(state)]
    names = {name for state in chosen for name in names_of(state)} | set(unread)
    unmatched = [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names)]
    passed_over = [state for state in fitting if state.id.name not in names]
    return Selection(tuple(chosen), tuple(unmatched), tuple(passed_over), tuple(unread.values()))


def _parents_of(states: Sequence[StackState]) -> dict[str, str]:
    """Returns each child's parent, by name. A member whose launch was killed has no record, and the others name it."""
    groups = (state.summary.group for state in states if state.record)
    members = {f"{group.name}.{task}": group.name for group in groups if group for task in group.tasks}
    parents = {state.id.name: state.parent if state.record else members.get(state.id.name) for state in states}
    return {name: parent for name, parent in parents.items() if parent}
