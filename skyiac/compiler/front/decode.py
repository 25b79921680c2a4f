"""Decodes a located tree into a model, and turns each of pydantic's errors into a diagnostic."""

import threading
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from skyiac.compiler.credentials import is_credential_name
from skyiac.compiler.diagnostics import Diagnostics, listed
from skyiac.compiler.front.rules import is_misspelt, nearest_key
from skyiac.compiler.model.base import BadSecretError, BadValueError, LocatedDict, Model, ModelT
from skyiac.compiler.source import quoted
from skyiac.compiler.tree import KeyPath, Node, dotted

_BUILDING = threading.Lock()  # pydantic builds a deferred validator in several steps.

_AS_MAP = ("a map", "write `key: value` lines, indented under it")
_TYPES = {
    "string_type": ("text", "put it in quotes"),
    "int_type": ("a whole number", "write digits, without quotes"),
    "float_type": ("a number", "write digits, without quotes"),
    "bool_type": ("`true` or `false`", "write one of them, without quotes"),
    "tuple_type": ("a list", "write `[a, b]`, or one `- item` on each line"),
    "dict_type": _AS_MAP,
    "model_type": _AS_MAP,
}
_BOUNDS = {
    "greater_than_equal": "must be at least {ge:g}",
    "greater_than": "must be above {gt:g}",
    "less_than_equal": "must be at most {le:g}",
    "too_long": "must have at most {max_length} items",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
}
_BOUND_HINT = "change it, or leave it out for the default"


def decode(model: type[ModelT], node: Node, diagnostics: Diagnostics, path: KeyPath = ()) -> ModelT | None:
    """Return a model of the valid parts of `node`, so that later checks can go on. None if a required key is missing.

    The result's own `node` still has the values that were left out, so a rule can tell "wrong" from "absent".
    """
    with _BUILDING:
        model.model_rebuild()
    data = _plain(node)
    is_first_round = True
    while True:
        try:
            decoded, errors = model.model_validate(data), []
        except ValidationError as failure:
            decoded, errors = None, failure.errors(include_url=False, include_input=False)
        if is_first_round:  # What fails later fails only because something was left out.
            _note_unused(data, path, diagnostics)
            for error in errors:
                _report(error, data, node, path, diagnostics)
        doomed = {_existing_part(data, error["loc"])[0] for error in errors}
        if not errors or () in doomed:
            return decoded
        data, is_first_round = _without(data, doomed, ()), False


def _plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return LocatedDict({key: _plain(child) for key, child in node.value.items()}, node)
    if isinstance(node.value, tuple):
        return tuple(map(_plain, node.value))
    return node.typed if node.typed and ":" in node.typed else node.value  # Nobody means `22:22` in base 60.


def _children(data: Any) -> Iterator[tuple[Any, Any]]:
    return iter(data.items()) if isinstance(data, dict) else enumerate(data if isinstance(data, tuple) else ())


def _existing_part(data: Any, path: KeyPath) -> tuple[KeyPath, Any]:
    for depth, key in enumerate(path):
        if not (key in data if isinstance(data, dict) else isinstance(data, tuple) and isinstance(key, int)):
            return path[:depth], data
        data = data[key]
    return path, data


def _without(data: Any, doomed: set[KeyPath], path: KeyPath) -> Any:
    kept = {key: _without(child, doomed, (*path, key)) for key, child in _children(data) if (*path, key) not in doomed}
    if isinstance(data, LocatedDict):
        return LocatedDict(kept, data.node)
    return tuple(kept.values()) if isinstance(data, tuple) else data


def _note_unused(data: Any, path: KeyPath, diagnostics: Diagnostics) -> None:
    unused = data.model.unused if isinstance(data, LocatedDict) and data.model else {}
    for key, child in _children(data):
        if key in unused and child is not None:
            message = f"`{dotted((*path, key))}` has no effect: {unused[key]}"
            diagnostics.note(data.node.entries[key].name_span, "ignored-key", message)
        elif isinstance(child, dict | tuple):
            _note_unused(child, (*path, key), diagnostics)


def _report(error: ErrorDetails, data: Any, root: Node, prefix: KeyPath, diagnostics: Diagnostics) -> None:
    node, path = root.nearest(*error["loc"])
    # Whatever a variable holds, it is text, and makes no key known.
    if node.pending and error["type"] != "extra_forbidden" and not (node.text and error["type"] in _TYPES):
        return
    name = quoted(dotted((*prefix, *path))) if prefix or path else "the document"
    if error["type"] == "extra_forbidden":
        model = _existing_part(data, path[:-1])[1].model
        _report_unknown_key(model, node, (*prefix, *path), diagnostics)
    elif error["type"] == "missing":
        key, (path, parent) = str(error["loc"][-1]), _existing_part(data, error["loc"][:-1])
        if not is_misspelt(key, parent.node, parent.model):
            owner = quoted(dotted((*prefix, *path))) if prefix or path else "the file"
            diagnostics.error(node.name_span, "missing-key", f"{owner} needs `{key}`", f"add `{key}: ...`")
    elif error["type"] in _TYPES:
        expected, hint = _TYPES[error["type"]]
        if expected == "text" and node.text is None:
            hint = "write one value; for several lines, start a block with `|`"
        diagnostics.error(node.place, "wrong-type", f"{name} must be {expected}, not {_describe(node)}", hint)
    else:
        context = error.get("ctx", {})
        cause = context.get("error")
        if not isinstance(cause, BadValueError):
            cause = BadValueError(_BOUNDS.get(error["type"], "is not valid").format(**context), _BOUND_HINT)
        found = f", not {_describe(node)}" if node.text and not isinstance(cause, BadSecretError) else ""
        diagnostics.error(node.place, "invalid-value", f"{name} {cause.problem}{found}", cause.hint)


def _report_unknown_key(model: type[Model], node: Node, path: KeyPath, diagnostics: Diagnostics) -> None:
    if diagnostics.is_full("error", "unknown-key"):
        return
    key = str(path[-1])
    if node.span.source and key.isupper():  # Perhaps a secret that slipped out of its block.
        node.span.source.conceal(key)
    message = f"unknown key {quoted(key)}" + (f" in {quoted(dotted(path[:-1]))}" if path[:-1] else "")
    keys = model.key_names()
    if key in model.misplaced:
        hint: str | None = f"it belongs {model.misplaced[key]}"
    elif key.isupper() and is_credential_name(key):
        hint = "indent it under `secrets`"
    else:
        meant = nearest_key(key, model)
        hint = meant and f"did you mean `{meant}`?"
    if model.tolerant and not hint:
        diagnostics.warning(
            node.name_span, "unknown-key", f"{message} is ignored", f"the keys are {listed(keys, 'and')}"
        )
    else:
        diagnostics.error(node.name_span, "unknown-key", message, hint or f"the keys are {listed(keys, 'and')}")


def _describe(node: Node) -> str:
    if node.text is not None:
        text = node.span.source.without_secrets(node.text) if node.span.source else node.text  # It may be an alias.
        return quoted(text) if text else "empty text"
    return "a map" if isinstance(node.value, dict) else "a list" if isinstance(node.value, tuple) else "nothing"
