"""Runs the front end on text, through the entry points that commands use."""

import tempfile
from pathlib import Path
from textwrap import dedent

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.overrides import Overrides
from skyiac.loader.tasks import load
from skyiac.loader.validation import validate


def _in_a_file(content, read):
    with tempfile.TemporaryDirectory() as folder:
        data = content if isinstance(content, bytes) else dedent(content).removeprefix("\n").encode()
        Path(folder, "task.yaml").write_bytes(data)
        return read(Path(folder))


def verdict(content, **flags):
    return _in_a_file(content, lambda cwd: next(validate(["task.yaml"], Overrides(**flags), cwd=cwd)))


def loaded(content, command="exec", **flags):
    """`exec` takes a task for any cloud, so these tests do not depend on which targets exist."""
    return _in_a_file(content, lambda cwd: load("task.yaml", Overrides(**flags), cwd=cwd, command=command))


def task(content, **flags):
    (only,) = loaded(content, **flags).tasks
    return only


def found(content, severity="error", **flags):
    """The line and code of each diagnostic of one severity."""
    return [(d.span.line, d.code) for d in verdict(content, **flags).diagnostics if d.severity == severity]


def only(content, severity="error", **flags):
    (diagnostic,) = (d for d in verdict(content, **flags).diagnostics if d.severity == severity)
    return diagnostic


def refusal(action, *arguments, **keywords):
    """The errors with which `action` refuses."""
    try:
        action(*arguments, **keywords)
    except InvalidInputError as error:
        return [diagnostic for diagnostic in error.diagnostics if diagnostic.severity == "error"]
    raise AssertionError("it was accepted")
