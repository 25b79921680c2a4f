"""Finds where a command starts among the arguments of `exec`, which may leave out `--`, as SkyPilot's does."""

import os
import re
from collections.abc import Mapping, Sequence

from skyiac.cli.output import note
from skyiac.errors import SkyiacError

_DEBUG = "--debug"


def with_separator(arguments: Sequence[str], takes_value: Mapping[str, bool]) -> list[str]:
    """Returns `arguments` with `--` before the command, if there is one. `takes_value` has each flag of `exec`."""
    start = _second_positional(arguments, takes_value)
    if start is None or _is_task_file(arguments[start]):
        end = arguments.index("--") if "--" in arguments else len(arguments)
        return [*_without_debug(arguments[:end]), *arguments[end:]]
    ours, command = _without_debug(arguments[:start]), list(arguments[start:])
    end = command.index("--") if "--" in command else len(command)
    first_flag = next((index for index in range(1, end) if _width(command[index], takes_value)), None)
    if first_flag is None:
        return [*ours, "--", *command]
    # SkyPilot reads its flags wherever they stand. That is safe only at the end of a command that has none of its own.
    words, flags = command[:first_flag], command[first_flag:]
    flag = flags[0].partition("=")[0]
    if any(word.startswith("-") for word in words) or _skip_flags(flags, 0, takes_value) != len(flags):
        hint = "put skyiac's flags first, then `--`, then the command"
        raise SkyiacError("usage", f"`{flag}` could be meant for skyiac or for the command", hint)
    if len(words) > 1 or " " not in words[0]:
        note(f"`{flag}` is read as skyiac's flag; to pass it to the command, put `--` before the command")
    return [*ours, *flags, "--", *words]


def _second_positional(arguments: Sequence[str], takes_value: Mapping[str, bool]) -> int | None:
    """Returns the index of the word after the cluster's name, or None if `--`, an unknown flag or the end is first."""
    index = -1
    for _ in range(2):
        index = _skip_flags(arguments, index + 1, {**takes_value, _DEBUG: False})
        if index >= len(arguments) or arguments[index].startswith("-"):
            return None
    return index


def _skip_flags(words: Sequence[str], index: int, takes_value: Mapping[str, bool]) -> int:
    while index < len(words) and (width := _width(words[index], takes_value)):
        index += width
    return index


def _width(word: str, takes_value: Mapping[str, bool]) -> int:
    """Returns how many words a flag of `exec` takes up with its value, or 0 for any other word."""
    name, has_value, _ = word.partition("=")
    return 0 if name not in takes_value else 2 if takes_value[name] and not has_value else 1


def _is_task_file(word: str) -> bool:
    if word.lower().endswith((".yaml", ".yml")):
        return os.path.exists(word) or not re.search(r"\s", word)
    is_program = word.endswith((".sh", ".py")) or os.access(word, os.X_OK)
    return os.path.exists(word) and not is_program


def _without_debug(words: Sequence[str]) -> list[str]:
    return [word for word in words if word != _DEBUG]
