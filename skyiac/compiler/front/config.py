"""Checks each config layer by itself, and makes a `Config` of their sum."""

from dataclasses import replace

from skyiac.compiler.diagnostics import Diagnostics, did_you_mean
from skyiac.compiler.front.decode import decode
from skyiac.compiler.front.layers import Layer, permitted
from skyiac.compiler.front.rules import meant_key
from skyiac.compiler.merge import merge
from skyiac.compiler.model.config import Config, ConfigFile
from skyiac.compiler.source import quoted
from skyiac.compiler.tree import KeyPath, Node

# The sections that a task's own `config` may have, and for some the only keys in them.
TASK_SETTINGS: dict[str, tuple[str, ...] | None] = {
    "active_workspace": None,
    "allowed_clouds": None,
    "docker": None,
    "hooks": None,
    "local": None,
    "policy": None,
    "ssh": ("pod_config", "custom_metadata", "provision_timeout"),
    "gcp": (
        "vpc_name", "subnet_names", "managed_instance_group", "enable_gvnic", "enable_gpu_direct", "placement_policy",
    ),
    "kubernetes": (
        "pod_config", "custom_metadata", "provision_timeout", "remote_identity", "image_pull_secrets", "kueue", "quota",
        "dws", "enable_docker", "set_pod_resource_limits",
    ),
}  # fmt: skip


def check_layer(layer: Layer, diagnostics: Diagnostics) -> Layer:
    """The layer without what it may not set. A fault in a file of SkyPilot's is left out, with a warning."""
    layer = permitted(layer, diagnostics)
    found = Diagnostics()
    decode(ConfigFile, layer.node, found, ("config",) if layer.level == "task" else ())
    problems = [problem for problem in found if problem.code != "missing-key"]  # Another layer may have it.
    if not layer.is_skypilots:
        diagnostics.add(*problems)
        return layer
    diagnostics.add(*(replace(each, severity="warning") if each.severity == "error" else each for each in problems))
    faulty = {problem.span for problem in problems if problem.severity == "error"}
    is_hopeless = any(problem.code == "too-many-problems" for problem in problems)  # Not every fault is listed.

    def is_faulty(path: KeyPath) -> bool:
        node = layer.node.nearest(*path)[0]
        return is_hopeless or not faulty.isdisjoint((node.place, node.name_span))

    return replace(layer, node=layer.node.prune(is_faulty))


def to_config(tree: Node, diagnostics: Diagnostics) -> Config:
    """The sum of layers that have each been checked."""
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
        if keys := TASK_SETTINGS.get(name):
            sections[name] = _only_task_keys(name, section, keys, diagnostics)
        elif name in TASK_SETTINGS or name in ConfigFile.unused:
            sections[name] = section
        else:
            _report_section(name, section, diagnostics)
    return check_layer(Layer("task", node._replace(value=sections)), diagnostics)


def _only_task_keys(name: str, section: Node, allowed: tuple[str, ...], diagnostics: Diagnostics) -> Node:
    """A misspelt key stays, for the model to report."""
    model = type(ConfigFile.model_fields[name].default)
    others = [key for key in section.entries if key not in allowed]
    refused = [key for key in others if key in model.key_names() or not meant_key(key, model)]
    report = diagnostics.warning if name == "kubernetes" else diagnostics.error  # SkyPilot lets any key pass there.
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
