"""The variables that flags give: `--env`, `--secret`, and their files, read as dotenv tools read them."""

import io
import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.front.encoding import MAX_BYTES
from skyiac.compiler.front.variables import Variables
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.source import Span
from skyiac.compiler.tree import Node
from skyiac.loader.files import read_source


def given_variables(overrides: Overrides, cwd: Path, diagnostics: Diagnostics) -> Variables:
    return Variables(
        envs=_gather("--env", overrides.env_files, overrides.envs, cwd, diagnostics),
        secrets=_gather("--secret", overrides.secret_files, overrides.secrets, cwd, diagnostics),
    )


def given_secrets(overrides: Overrides, cwd: Path) -> dict[str, str | None]:
    """The values of `--secret` and `--secret-file` together."""
    problems = Diagnostics()
    nodes = _gather("--secret", overrides.secret_files, overrides.secrets, cwd, problems)
    problems.raise_errors()
    return {name: node.text for name, node in nodes.items()}


def _gather(
    flag: str, files: Sequence[str], values: Mapping[str, str | None], cwd: Path, diagnostics: Diagnostics
) -> dict[str, Node]:
    variables: dict[str, Node] = {}
    for name in files:
        try:
            variables |= _read_env_file(name, cwd, f"{flag}-file", diagnostics)
        except InvalidInputError as error:
            diagnostics.add(*error.diagnostics)
    for name, value in values.items():
        variables[name] = Node.of(value, Span(origin=f"{flag} {name}" if name.isidentifier() else flag))
    return variables


def _read_env_file(name: str, cwd: Path, origin: str, diagnostics: Diagnostics) -> dict[str, Node]:
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    nodes: dict[str, Node] = {}
    values: dict[str, str | None] = {}
    known: Mapping[str, str | None] = ChainMap(values, dict(os.environ))
    room = 2 * MAX_BYTES
    for binding in parse_stream(io.StringIO(read_source(name, cwd, origin).text)):
        typed = binding.original.string
        line = binding.original.line + typed[: len(typed) - len(typed.lstrip())].count("\n")
        span = Span(name, line, 1, line, 2, origin)  # Without its source: no line of an env file is ever shown.
        if binding.error:
            hint = "write `NAME=value`, and close each quote"
            diagnostics.error(span, "env-file-syntax", "this line of the env file cannot be read", hint)
        elif binding.key:
            parts = [part.resolve(known) for part in parse_variables(binding.value or "")]
            if (room := room - sum(map(len, parts))) < 0:
                message = "with its variables filled in, the env file is larger than 2 MiB"
                raise InvalidInputError.at(span, "file-too-large", message, "move long values into the workdir")
            values[binding.key] = None if binding.value is None else "".join(parts)
            nodes[binding.key] = Node(values[binding.key], span)
    return nodes
