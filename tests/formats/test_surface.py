"""The public surface: what `--help` and the user docs show. The commands' JSON is in `test_upgrade.py`.

A Python name, a route or a code is described only while the docs show it, so nothing private can be recorded, and a
recorded one fails when it leaves either the code or the docs.
"""

import ast
import inspect
import re
from enum import Enum
from importlib import import_module
from pathlib import Path

import pytest
import typer

import skyiac
from skyiac import tokens
from skyiac.cli.app import build_app
from skyiac.cli.output import ExitCode
from skyiac.dashboard.server import make_app
from skyiac.deploy.clusters.connection import open_store
from skyiac.provider.registry import TYPE_TOKENS
from tests.formats.promises import SURFACE, broken_promises, shape_of
from tests.support.pages import FENCE, ROOT

FOR_CONTRIBUTORS = ("agent.md", "architecture.md", "contributing.md")


def code_in(*pages):
    """Returns the code blocks and the inline code of Markdown texts, as one text."""
    text = "\n".join(pages)
    return "\n".join([*(code for _, code in FENCE.findall(text)), *re.findall("`([^`]+)`", FENCE.sub("", text))])


def _python_section(page):
    return page.read_text().partition("## From Python")[2].partition("\n## ")[0]


_pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("docs/targets/*.md")]
ALL_CODE = code_in(*(page.read_text() for page in _pages if page.name not in FOR_CONTRIBUTORS))
PYTHON_CODE = code_in((ROOT / "docs/pulumi-and-python.md").read_text(), *map(_python_section, _pages))
DOCUMENTED = set(re.findall(r"\w[\w-]*", ALL_CODE))
PYTHON_NAMES = set(re.findall(r"\w+", PYTHON_CODE))
# The docs say of these that their keywords are the command line's flags, or a file's keys.
TAKE_FLAGS = ("preview", "up", "up_plan", "down", "Overrides", "Cluster", "Volume")


def commands():
    yield from (f"exit {code.value}" for code in ExitCode)
    yield from _command("skyiac", typer.main.get_command(build_app()))


def _command(path, command):
    context = typer.Context(command)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    required = []
    for each in (each for each in command.params if not each.hidden):
        if each in arguments:
            names = [f"argument {arguments.index(each) + 1}"]
            yield f"{path} {names[0]}"
        else:
            names = [*each.opts, *each.secondary_opts]
            yield from (f"{path} {name}{'' if each.is_flag else ' VALUE'}" for name in names)
        if each.required:
            required.append(names[0])
        if each.multiple or each.nargs == -1:
            yield f"{path} {names[0]} repeats"
        yield from (f"{path} {names[0]} takes {choice}" for choice in getattr(each.type, "choices", ()))
        if each.default not in (None, False, (), []):
            yield f"{path} {names[0]} is by default {getattr(each.default, 'value', each.default)}"
    yield f"{path} requires [{', '.join(required)}]"
    for name in command.list_commands(context) if hasattr(command, "list_commands") else ():
        yield from _command(f"{path} {name}", command.get_command(context, name))


def python():
    for module in map(import_module, ("skyiac", "skyiac.components")):
        for name in module.__all__:
            yield from _member(f"{module.__name__}.{name}", getattr(module, name))


def _member(path, value):
    yield path
    if inspect.isfunction(value) or (inspect.isclass(value) and f"{value.__name__}(" in PYTHON_CODE):
        yield from _signature(path, value)
    if inspect.isclass(value) and issubclass(value, Enum):
        yield from (f"{path}.{each.name} = {each.value!r}" for each in value if each.name in DOCUMENTED)
    elif inspect.isclass(value):
        for base in (base for base in value.__mro__ if base.__module__.startswith("skyiac")):
            for name in PYTHON_NAMES & {*inspect.get_annotations(base), *vars(base)}:
                member = inspect.getattr_static(value, name, None)
                yield from _member(f"{path}.{name}", member if inspect.isfunction(member) else None)


def _signature(path, function):
    """Yields how many arguments a call needs, and its documented keywords."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    parameters = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [
        each.name if each.kind is each.KEYWORD_ONLY else f"argument {index}"
        for index, each in enumerate(parameters, 1)
        if each.default is each.empty
    ]
    yield f"{path}() requires [{', '.join(required)}]"
    for each in parameters:
        is_flag = function.__name__ in TAKE_FLAGS and {each.name, each.name.replace("_", "-")} & DOCUMENTED
        if is_flag or each.name in PYTHON_NAMES:
            is_plain = isinstance(each.default, str | int | float | tuple | None)
            yield f"{path}() takes {each.name}" + (f"={each.default!r}" if is_plain else "")


def type_tokens():
    """Previews and `pulumi stack` show them all."""
    return [*TYPE_TOKENS, *(token for name, token in vars(tokens).items() if name.isupper())]


def routes():
    served = (f"{each.method} {each.resource.canonical}" for each in make_app(open_store(), "token").router.routes())
    return set(served) & set(ALL_CODE.splitlines())


def codes():
    return DOCUMENTED & set(_codes_in_source())


def _codes_in_source():
    """Yields, for each call that makes an error or a diagnostic, its first argument in kebab case."""
    makers = re.compile(r".*Error|Diagnostic|error|warning|warn|note|at|__init__")
    for path in Path(skyiac.__file__).parent.rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)):
            if makers.fullmatch(getattr(call.func, "attr", None) or getattr(call.func, "id", "")):
                given = call.args[1:2] if getattr(call.func, "attr", None) == "at" else call.args[:2]
                texts = (each.value for each in given if isinstance(getattr(each, "value", None), str))
                found = [text for text in texts if re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", text)]
                yield from [text for text in found if text not in ("error", "warning", "note")][:1]


@pytest.mark.parametrize("describe", [commands, python, type_tokens, routes, codes])
def test_no_promise_is_broken(describe):
    assert broken_promises(SURFACE / f"{describe.__name__}.txt", describe()) == []


def test_only_what_the_docs_show_is_described():
    class Queue:
        __module__ = "skyiac"

        def submit(self, unlisted, key=None, unlisted_option=None): ...

        def unlisted_method(self): ...

    assert list(_member("Queue", Queue)) == [
        "Queue",
        "Queue.submit",
        "Queue.submit() requires [argument 1]",
        "Queue.submit() takes key=None",
    ]


def test_only_an_addition_passes(tmp_path, monkeypatch):
    promised = [*shape_of("job", {"id": 1, "name": None}), "f() requires [a, b]"]
    (file := tmp_path / "jobs.txt").write_text("\n".join(promised))
    monkeypatch.delenv("RECORD_SURFACE", raising=False)
    grown = [*shape_of("job", {"id": 2, "name": "a", "new": []}), "f() requires [a]"]
    changed = [*shape_of("job", {"id": "2"}), "f() requires [a, b, c]"]

    assert broken_promises(file, grown) == []
    assert broken_promises(file, changed) == ["f() requires [a, b]", "job.id: number", "job.name"]
