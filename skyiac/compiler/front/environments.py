"""The `environments` of the config: each is more config, and keys that go over tasks and volumes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from skyiac.compiler.diagnostics import Diagnostics, did_you_mean, listed
from skyiac.compiler.environments import DEFAULT, NAME
from skyiac.compiler.front.layers import Layer
from skyiac.compiler.source import Span, quoted
from skyiac.compiler.tree import Node

FILE_KEYS = ("tasks", "volumes")
_SHARED = ("state", "project", "environments")
_IDENTITY = ("name", "extends")


def defined_in(layers: Sequence[Layer]) -> list[str]:
    return list(dict.fromkeys(name for layer in layers for name in layer.node.at("environments").entries))


def check_section(name: str, section: Node, diagnostics: Diagnostics) -> Node:
    """Report what is wrong with an environment apart from its config, and return that config."""
    if not re.fullmatch(NAME, name):
        hint = "use a short word of lower-case letters and digits, such as `prod` or `eu-staging`"
        diagnostics.error(section.name_span, "invalid-value", f"{quoted(name)} cannot name an environment", hint)
    for key in (key for key in _SHARED if key in section.entries):
        message, hint = f"`{key}` is the same for all environments", "move it to the top of the file"
        diagnostics.error(section.entries[key].name_span, "not-in-environment", message, hint)
    for key in (key for key in FILE_KEYS if section.get(key)):
        node = section.at(key)
        if not isinstance(node.value, dict) or any(not isinstance(keys.value, dict) for keys in node.value.values()):
            message, hint = f"`{key}` must map names or globs to keys", 'as in `"train*": {num_nodes: 2}`'
            diagnostics.error(node.name_span, "wrong-type", message, hint)
        for found in (keys.entries[own] for keys in node.entries.values() for own in _IDENTITY if own in keys.entries):
            message = "an environment cannot change `name` or `extends`"
            diagnostics.error(found.name_span, "not-in-environment", message, "its stacks have their own names already")
    return section.drop(*FILE_KEYS, *_SHARED)


def layers_of(environment: str | None, layers: Sequence[Layer], diagnostics: Diagnostics) -> list[Layer]:
    """Return the environment's config from each of `layers`, which have been checked."""
    name, defined = environment or DEFAULT, defined_in(layers)
    if name != DEFAULT and name not in defined and not diagnostics.has_errors:  # A broken file may have it.
        hint = did_you_mean(name, defined) or (
            f"the config has {listed(defined, 'and')}" if defined else "define it under `environments` in .skyiac.yaml"
        )
        diagnostics.error(
            Span(origin="--environment"), "unknown-environment", f"there is no environment {quoted(name)}", hint
        )
    sections = ((layer, layer.node.get("environments", name)) for layer in layers)
    return [replace(layer, node=section.drop(*FILE_KEYS)) for layer, section in sections if section]


def overrides_for(environment: str | None, layers: Sequence[Layer], key: str, names: Sequence[str]) -> Iterator[Node]:
    """Yield the entries of `tasks` or `volumes` that match one of `names`, weakest first."""
    for layer in layers:
        for pattern, keys in layer.node.at("environments", environment or DEFAULT, key).entries.items():
            if keys.entries and any(fnmatchcase(name, pattern) for name in names):
                yield keys
