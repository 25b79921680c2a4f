"""Checks each config layer by itself, and merges the layers into a `Config`."""

from dataclasses import replace

from skyiac.compiler.diagnostics import Diagnostics, did_you_mean
from skyiac.compiler.front.decode import decode
from skyiac.compiler.front.environments import FILE_KEYS, check_section
from skyiac.compiler.front.layers import Layer
from skyiac.compiler.front.rules import nearest_key
from skyiac.compiler.front.variables import conceal_webhook
from skyiac.compiler.merge import merge
from skyiac.compiler.model.base import Model
from skyiac.compiler.model.config import SECTIONS, Config, ConfigFile
from skyiac.compiler.model.scopes import ANY, Scope, key_scopes, scope_of
from skyiac.compiler.model.task_file import TaskFile
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.source import quoted
from skyiac.compiler.tree import KeyPath, Node, dotted

_USER_ONLY = [path for path, scope in key_scopes(ConfigFile) if scope is Scope.USER]


def _task_keys(model: type[Model]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items() if scope_of(field) is Scope.TASK]


_SECTION_TASK_KEYS = {name: [*_task_keys(model), *model.unused_in_task] for name, model in SECTIONS.items()}
TASK_SETTINGS = (*_task_keys(ConfigFile), *(name for name, keys in _SECTION_TASK_KEYS.items() if keys))
"""The top-level keys that a task's own `config` may have."""


def check_layer(layer: Layer, diagnostics: Diagnostics) -> Layer:
    """Return the layer without what it may not set. An error in a file of SkyPilot's is left out, with a warning."""
    conceal_webhook(layer.node)
    layer = _with_checked_environments(permitted(layer, diagnostics), diagnostics)
    found = Diagnostics()
    decode(ConfigFile, layer.node, found, ("config",) if layer.level == "task" else ())
    problems = [problem for problem in found if problem.code != "missing-key"]  # Another layer may have it.
    if not layer.is_skypilots:
        diagnostics.add(*problems)
        return layer
    diagnostics.add(*(replace(each, severity="warning") if each.severity == "error" else each for each in problems))
    faulty = {problem.span for problem in problems if problem.severity == "error"}
    has_unlisted_faults = any(problem.code == "too-many-problems" for problem in problems)  # Not every fault is listed.

    def is_faulty(path: KeyPath) -> bool:
        node = layer.node.nearest(*path)[0]
        return has_unlisted_faults or not faulty.isdisjoint((node.place, node.name_span))

    return replace(layer, node=layer.node.prune(is_faulty))


def _with_checked_environments(layer: Layer, diagnostics: Diagnostics) -> Layer:
    node = layer.node
    for name, section in node.at("environments").entries.items():
        section = section if section.value is not None else section._replace(value={})
        if isinstance(section.value, dict):
            _check_file_keys(section, diagnostics)
            config = check_layer(replace(layer, node=check_section(name, section, diagnostics)), diagnostics).node
            entries = config.entries | {key: section.entries[key] for key in FILE_KEYS if key in section.entries}
            node = node.put(("environments", name), section._replace(value=entries))
    return replace(layer, node=node)


def _check_file_keys(section: Node, diagnostics: Diagnostics) -> None:
    """Their values can be checked only over a file."""
    models: dict[str, type[Model]] = {"tasks": TaskFile, "volumes": VolumeSpec}
    for name, model in models.items():
        for key, node in (entry for keys in section.at(name).entries.values() for entry in keys.entries.items()):
            if key not in model.key_names() and key not in model.unused:
                hint = did_you_mean(key, model.key_names()) or "remove it"
                diagnostics.error(node.name_span, "unknown-key", f"unknown key {quoted(key)}", hint)


def permitted(layer: Layer, diagnostics: Diagnostics) -> Layer:
    """Return the layer without the keys that only the site's and the user's config may set."""
    if layer.is_trusted:
        return layer

    def is_forbidden(path: KeyPath) -> bool:
        if not any(_matches(pattern, path) for pattern in _USER_ONLY):
            return False
        message = f"{quoted(dotted(path))} is ignored here, since it runs code or uses credentials"
        hint = "set it in the user config, `SKYIAC_HOME/config.yaml`, or in the site's"
        diagnostics.warning(layer.node.nearest(*path)[0].name_span, "untrusted-setting", message, hint)
        return True

    return replace(layer, node=layer.node.prune(is_forbidden))


def _matches(pattern: KeyPath, path: KeyPath) -> bool:
    return len(pattern) == len(path) and all(wanted in (ANY, key) for wanted, key in zip(pattern, path, strict=True))


def to_config(tree: Node, diagnostics: Diagnostics) -> Config:
    """Build a `Config` from the merged tree of layers that have each been checked."""
    found = Diagnostics()
    settings = decode(ConfigFile, tree, found) if tree.entries else None
    diagnostics.add(*(diagnostic for diagnostic in found if diagnostic.code == "missing-key"))
    values = {key: getattr(settings, key) for key in settings.model_fields_set} if settings else {}
    return Config.model_construct(**values).located(tree)


def task_layer(task: Node, diagnostics: Diagnostics) -> Layer | None:
    node = task.get("config")
    if older := task.get("experimental", "config_overrides"):
        message = "`experimental.config_overrides` is the older spelling of `config`"
        diagnostics.warning(older.name_span, "legacy-key", message, "move its keys under a top-level `config`")
        node = merge(older, node) if node else older
    if node is None or not node.entries:
        return None
    node = permitted(Layer("task", node), diagnostics).node
    sections = {}
    for name, section in node.entries.items():
        if name in TASK_SETTINGS:
            sections[name] = _only_task_keys(name, section, diagnostics)
        elif name in ConfigFile.unused:
            sections[name] = section
        else:
            _report_section(name, section, diagnostics)
    return check_layer(Layer("task", node._replace(value=sections)), diagnostics)


def _only_task_keys(name: str, section: Node, diagnostics: Diagnostics) -> Node:
    """Return the section without the keys that a task may not set. A misspelt key stays, for the model to report."""
    model = type(ConfigFile.model_fields[name].default)
    if not issubclass(model, Model):
        return section
    allowed = _SECTION_TASK_KEYS.get(name) or _task_keys(model)
    if set(model.key_names()) <= set(allowed):
        return section
    others = [key for key in section.entries if key not in allowed]
    refused = [key for key in others if key in model.key_names() or not nearest_key(key, model)]
    report = diagnostics.warning if name in SECTIONS and SECTIONS[name].tolerant_in_task else diagnostics.error
    for key in refused:
        message = f"{quoted(f'{name}.{key}')} cannot be set in a task"
        hint = "move it to `.skyiac.yaml`, or pass it with `--config`" if key in model.key_names() else "remove it"
        report(section.entries[key].name_span, "not-in-task", message, hint)
    return section.drop(*refused)


def _report_section(name: str, section: Node, diagnostics: Diagnostics) -> None:
    if name in ConfigFile.model_fields:
        message = f"`{name}` cannot be set in a task, and is ignored"
        diagnostics.warning(section.name_span, "not-in-task", message, "move it to `.skyiac.yaml`")
    elif not diagnostics.is_full("warning", "unknown-key"):
        hint = did_you_mean(name, TASK_SETTINGS) or "remove it"
        diagnostics.warning(
            section.name_span, "unknown-key", f"unknown key {quoted(name)} in `config` is ignored", hint
        )
