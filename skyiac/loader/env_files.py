"""The variables that flags give: `--env`, `--secret`, and their files."""

import io
import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

from skyiac.compiler.credentials import is_credential
from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.front.encoding import MAX_BYTES, is_utf8, to_source
from skyiac.compiler.front.variables import VARIABLE_NAME, Variables
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.source import Source, Span
from skyiac.compiler.tree import Node
from skyiac.filetree import secret_files
from skyiac.loader.files import locate, read_source

_REFERENCE = rf"\$\{{(?P<name>{VARIABLE_NAME})(?::-(?P<default>[^}}$]*))?\}}"
_UNQUOTED = re.compile(rf"\\(?P<escaped>\$)|{_REFERENCE}")
_DOUBLE_QUOTED = re.compile(rf"""\\(?P<escaped>[\\'"$`nrt])|{_REFERENCE}""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_QUOTED = re.compile(r"""[^=]*=[ \t]*(['"])((?:\\.|(?!\1)[^\\])*)\1""", re.DOTALL)
# In a shell this quote closes the value, and python-dotenv would take it for an escaped one.
_AFTER_LAST_BACKSLASH = re.compile(r"(?m)^([\w \t]+=[ \t]*'[^'\n]*\\)(?='[ \t]*(?:#.*)?$)")


def given_variables(overrides: Overrides, cwd: Path, diagnostics: Diagnostics) -> Variables:
    derived: set[str] = set()
    envs = _gather("--env", overrides.env_files, overrides.envs, cwd, diagnostics, derived)
    secrets = _gather("--secret", overrides.secret_files, overrides.secrets, cwd, diagnostics, set())
    return Variables(envs, secrets, frozenset(derived - overrides.envs.keys()))


def remember_secret_files(overrides: Overrides, given: Variables, secrets: Container[str], cwd: Path) -> None:
    """So that no upload includes them. An env file counts if it gave a secret its value."""
    sources = {node.span.file for name, node in given.envs.items() if name in secrets}
    names = [*overrides.secret_files, *(name for name in overrides.env_files if name in sources)]
    secret_files.remember(locate(name, cwd) for name in names)


def require_utf8(given: Variables, diagnostics: Diagnostics) -> None:
    """A plan and a stack's state can hold only text. `exec` can pass any bytes on."""
    for name, node in (*given.envs.items(), *given.secrets.items()):
        if not is_utf8(node.text or ""):
            hint = "convert it with `iconv`, or pass binary data in base64"
            diagnostics.error(node.span, "bad-encoding", f"the value of `{name}` is not valid UTF-8", hint)


def given_secrets(overrides: Overrides, cwd: Path, problems: Diagnostics) -> dict[str, str | None]:
    """The values of `--secret` and `--secret-file` together. Errors are raised, and warnings stay in `problems`."""
    secret_files.remember(locate(name, cwd) for name in overrides.secret_files)
    nodes = _gather("--secret", overrides.secret_files, overrides.secrets, cwd, problems, set())
    problems.raise_errors()
    return {name: node.text for name, node in nodes.items()}


def secrets_in(text: str, name: str) -> dict[str, str | None]:
    """The values in the text of an env file, which errors call `name`."""
    problems = Diagnostics()
    file = _EnvFile(problems, set())
    for assignment in _assignments(to_source(os.fsencode(text), name, None), problems):
        file.assign(*assignment)
    problems.raise_errors()
    return {key: node.text for key, node in file.nodes.items()}


def _gather(
    flag: str,
    files: Sequence[str],
    values: Mapping[str, str | None],
    cwd: Path,
    diagnostics: Diagnostics,
    derived: set[str],
) -> dict[str, Node]:
    variables: dict[str, Node] = {}
    for name in files:
        try:
            file = _EnvFile(diagnostics, derived)
            for key, quote, text, span in _assignments(read_source(name, cwd, f"{flag}-file"), diagnostics):
                file.assign(key, quote, text, span)
            variables |= file.nodes
        except InvalidInputError as error:
            diagnostics.add(*error.diagnostics)
    for name, value in values.items():
        variables[name] = Node.of(value, Span(origin=f"{flag} {name}" if name.isidentifier() else flag))
    return variables


def _assignments(source: Source, diagnostics: Diagnostics) -> Iterator[tuple[str, str, str | None, Span]]:
    """The name, kind of quote, value as typed and place of each. python-dotenv's own values have lost their quotes."""
    from dotenv.parser import parse_stream

    content = _AFTER_LAST_BACKSLASH.sub("\\1\0", source.text)  # No text file has a NUL.
    for binding in parse_stream(io.StringIO(content)):
        typed = binding.original.string
        line = binding.original.line + typed[: len(typed) - len(typed.lstrip())].count("\n")
        span = Span(
            source.name, line, 1, line, 2, source.origin
        )  # Without its source: no line of an env file is ever shown.
        if binding.error:
            hint = "write `NAME=value`, and close each quote"
            diagnostics.error(span, "env-file-syntax", "this line of the env file cannot be read", hint)
        elif binding.key and binding.value and (quoted := _QUOTED.match(typed)):
            yield binding.key, quoted[1], quoted[2], span
        elif binding.key:
            yield binding.key, "", binding.value, span


class _EnvFile:
    """The values of one file. Each name that is given part of a credential is added to `derived`."""

    def __init__(self, diagnostics: Diagnostics, derived: set[str]) -> None:
        self.nodes: dict[str, Node] = {}
        self._diagnostics = diagnostics
        self._derived = derived
        self._room = 2 * MAX_BYTES

    def assign(self, key: str, quote: str, text: str | None, span: Span) -> None:
        if text and quote == "'":
            text = text.replace("\\'", "'")
        elif text:
            text = (_DOUBLE_QUOTED if quote else _UNQUOTED).sub(lambda found: self._expand(found, key, span), text)
        self.nodes[key] = Node(text and text.replace("\0", ""), span)

    def _expand(self, found: re.Match[str], key: str, span: Span) -> str:
        if escaped := found["escaped"]:
            return _ESCAPES.get(escaped, escaped)
        name = found["name"]
        value = self.nodes[name].text if name in self.nodes else os.environ.get(name)
        if value is None and found["default"] is None:  # The name is not repeated: it may be part of a password.
            message = "this line refers to a variable that is not set, which expands to nothing"
            hint = "put the value in single quotes to keep it as typed, or write `${NAME:-}` if empty is meant"
            self._diagnostics.warning(span, "unknown-variable", message, hint)
        if (room := self._room - len(value or "")) < 0:
            message = "with its variables filled in, the env file is larger than 2 MiB"
            raise InvalidInputError.at(span, "file-too-large", message, "move long values into the workdir")
        self._room = room
        if value and (name in self._derived or is_credential(name, value)):
            self._derived.add(key)
        return value or found["default"] or ""
