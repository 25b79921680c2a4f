"""Keeps secrets, and the values that `--env` and `--env-file` gave, out of the history."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from skyiac.compiler.credentials import mask_credentials
from skyiac.state.state import StackState

Redact = Callable[[str], str]

_SHORTEST_DISTINCT = 4
"""Shorter values match by chance."""


def redactor(states: Iterable[StackState], envs: Iterable[str] = (), secrets: Iterable[str] = ()) -> Redact:
    """Returns a function that hides the values which a command has, and those that were given for `states`."""
    states = list(states)
    given = {*envs, *(value for state in states for value in _given_envs(state))}
    # What is part of a stack's name shows in any case, and is part of each resource's.
    hidden = {*secrets, *(value for value in given if not any(value in state.id.name for state in states))}
    distinct = sorted((value for value in hidden if len(value) >= _SHORTEST_DISTINCT), key=len, reverse=True)
    pattern = "|".join(map(re.escape, distinct)) or "(?!)"
    return lambda text: mask_credentials(re.sub(pattern, "***", text, flags=re.IGNORECASE))


def _given_envs(state: StackState) -> Iterator[str]:
    """A record has the names that `--env` set, but not those in an env file, and a replica's has neither."""
    if record := state.record:
        flags = record.up_flags
        for name, value in _envs_in([record.plan, record.queued]):
            if name in flags.envs or flags.env_files or state.is_replica:
                yield value


def _envs_in(data: Any) -> Iterator[tuple[str, str]]:
    """Yields the variables of every job in a stored plan, those of later stages and of replicas too."""
    if isinstance(data, dict):
        if isinstance(envs := data.get("envs"), dict):
            yield from ((name, value) for name, value in envs.items() if isinstance(value, str))
        data = list(data.values())
    if isinstance(data, list):
        for each in data:
            yield from _envs_in(each)
