"""What users' programs may rely on. The JSON of the commands is in `test_upgrade.py`, which has a cluster."""

import ast
import inspect
import re
from enum import Enum
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

import skyiac
from skyiac import tokens
from skyiac.cli.app import app
from skyiac.cli.output import ExitCode
from skyiac.dashboard.server import make_app
from skyiac.deploy.clusters.connection import open_store
from skyiac.provider.registry import RESOURCES
from tests.formats import promises
from tests.formats.promises import broken_promises, shape_of


def commands():
    yield from (f"exit {code.value} {code.name}" for code in ExitCode)
    yield from _command("skyiac", typer.main.get_command(app))


def _command(path, command):
    context = typer.Context(command)
    yield f"{path} requires [{', '.join(each.opts[0] for each in command.params if each.required)}]"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for index, argument in enumerate(arguments, 1):
        yield f"{path} argument {index}"
        yield from [f"{path} argument {index} repeats"] * (argument.nargs == -1)
    for each in command.params:
        if each in arguments:
            names = [f"argument {arguments.index(each) + 1}"]
        else:
            names = [*each.opts, *each.secondary_opts]
            yield from (f"{path} {name}{'' if each.is_flag else ' VALUE'}" for name in names)
            yield from [f"{path} {names[0]} repeats"] * each.multiple
        yield from (f"{path} {names[0]} takes {choice}" for choice in getattr(each.type, "choices", ()))
        if each.default not in (None, False, (), []):
            yield f"{path} {names[0]} is by default {getattr(each.default, 'value', each.default)}"
    for name in command.list_commands(context) if hasattr(command, "list_commands") else ():
        yield from _command(f"{path} {name}", command.get_command(context, name))


def python():
    for module in map(import_module, ("skyiac", "skyiac.components")):
        for name in module.__all__:
            yield from _member(f"{module.__name__}.{name}", getattr(module, name))


def _member(path, value):
    yield path
    if inspect.isclass(value) and issubclass(value, Enum):
        yield from (f"{path}.{each.name} = {each.value!r}" for each in value)
    elif inspect.isclass(value) or inspect.isfunction(value):
        yield from _signature(path, value)
    for base in (base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("skyiac")):
        fields = [*inspect.get_annotations(base), *vars(base)]
        for name in (name for name in fields if not name.startswith("_") or name in ("__enter__", "__iter__")):
            member = inspect.getattr_static(value, name, None)
            yield from _member(f"{path}.{name}", member if inspect.isfunction(member) else None)


def _signature(path, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    required = [each.name for each in parameters if each.default is each.empty and "VAR" not in each.kind.name]
    yield f"{path}() requires [{', '.join(required)}]"
    for index, each in enumerate(parameters, 1):
        is_plain = isinstance(each.default, str | int | float | tuple | None)
        yield f"{path}() takes {each.name}" + (f"={each.default!r}" if is_plain else "")
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{path}() takes {each.name} as argument {index}"


def resources():
    """A stored resource lacks any field that is added later, so a new one cannot be required."""
    yield from (token for name, token in vars(tokens).items() if name.isupper())
    for token, resource in ((token, resolve_name(name)) for token, name in RESOURCES.items()):
        for part, model in (("input", resource.inputs), ("output", resource.outputs)):
            schema = model.model_json_schema()
            yield from _fields(f"{token} {part}s", schema, schema.get("$defs", {}))


def _fields(path, schema, definitions):
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        schema, definitions = definitions[name], definitions | {name: {}}  # A model may hold another of its kind.
    if "properties" in schema:
        yield f"{path} requires [{', '.join(sorted(schema.get('required', ())))}]"
    elif schema.get("type") not in (None, "null"):
        yield f"{path}: {schema['type']}"
    else:
        yield path
    yield from (f"{path} takes {word}" for word in schema.get("enum", ()))
    parts = [(f"{path}.{name}", field) for name, field in schema.get("properties", {}).items()]
    parts += [(path, option) for option in schema.get("anyOf", ())]
    parts += [(f"{path}[]", schema.get(key)) for key in ("items", "additionalProperties")]
    for name, part in parts:
        if isinstance(part, dict) and part:
            yield from _fields(name, part, definitions)


def routes():
    served = make_app(open_store(), "token").router.routes()
    return (f"{each.method} {each.resource.canonical}" for each in served if each.method != "HEAD")


def codes():
    """Those of errors and diagnostics: in each call that makes one, the first text that is given in kebab case."""
    makers = re.compile(r".*Error|Diagnostic|error|warning|warn|note|at|__init__")
    for path in Path(skyiac.__file__).parent.rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)):
            if makers.fullmatch(getattr(call.func, "attr", None) or getattr(call.func, "id", "")):
                given = call.args[1:2] if getattr(call.func, "attr", None) == "at" else call.args[:2]
                texts = (each.value for each in given if isinstance(getattr(each, "value", None), str))
                found = [text for text in texts if re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", text)]
                yield from [text for text in found if text not in ("error", "warning", "note")][:1]


@pytest.mark.parametrize("describe", [commands, python, resources, routes, codes])
def test_no_promise_is_broken(describe):
    assert broken_promises(describe.__name__, describe()) == []


def test_only_an_addition_passes(tmp_path, monkeypatch):
    (tmp_path / "surface").mkdir()
    promised = [*shape_of("job", {"id": 1, "name": None}), "f() requires [a, b]"]
    (tmp_path / "surface" / "jobs.txt").write_text("\n".join(promised))
    monkeypatch.setattr(promises, "__file__", str(tmp_path / "promises.py"))
    monkeypatch.delenv("RECORD_SURFACE", raising=False)
    grown = [*shape_of("job", {"id": 2, "name": "a", "new": []}), "f() requires [a]"]
    changed = [*shape_of("job", {"id": "2"}), "f() requires [a, b, c]"]

    assert broken_promises("jobs", grown) == []
    assert broken_promises("jobs", changed) == ["f() requires [a, b]", "job.id: number", "job.name"]
