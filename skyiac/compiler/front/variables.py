"""Reads `envs` and `secrets`. This is the only pass that sees a secret's value, and it removes each from the tree."""

import json
import re
from dataclasses import dataclass, field

from skyiac.compiler.credentials import is_credential
from skyiac.compiler.diagnostics import Diagnostics, listed
from skyiac.compiler.tree import Node
from skyiac.compiler.webhooks import NOTIFY_URL

VARIABLE_NAME = "[a-zA-Z_][a-zA-Z0-9_]*"

_REFERENCE_PREFIX = re.compile(r"^(?:secrets:)?(?:personal\.|workspace\.|global\.)?")
_DOCKER_LOGIN = ("SKYPILOT_DOCKER_USERNAME", "SKYPILOT_DOCKER_PASSWORD", "SKYPILOT_DOCKER_SERVER")


@dataclass(frozen=True)
class Variables:
    """Values from flags and env files."""

    envs: dict[str, Node] = field(default_factory=dict)
    secrets: dict[str, Node] = field(default_factory=dict)
    derived: frozenset[str] = frozenset()
    """The envs into whose values an env file expanded a credential."""


@dataclass(frozen=True)
class TaskWithSecrets:
    """A task's tree, with its secrets held apart. In the tree `envs` are text or null, and `secrets` are all null."""

    node: Node
    secrets: dict[str, Node]
    secret_envs: frozenset[str]
    """The secrets that were written as envs."""


def separate_secrets(task: Node, given: Variables, diagnostics: Diagnostics) -> TaskWithSecrets:
    conceal_webhook(task)
    written_envs = check_names(_section(task, "envs", diagnostics), diagnostics)
    written_secrets = check_names(_written_secrets(task, diagnostics), diagnostics)
    given_envs, given_secrets = check_names(given.envs, diagnostics), check_names(given.secrets, diagnostics)

    env_names = {**written_envs, **given_envs}
    declared = written_secrets.keys() | given_secrets.keys()
    secret_names = declared | _credentials(written_envs, given_envs) | (given.derived & given_envs.keys())
    for name in secret_names - declared:
        message = f"`{name}` looks like a credential, so it is handled as a secret"
        hint = f"move it under `secrets`, or pass `--secret {name}`"
        diagnostics.note(env_names[name].name_span, "env-as-secret", message, hint)

    values: dict[str, Node] = {}
    for layer in (written_envs, written_secrets, given_envs, given_secrets):
        for name, node in layer.items():
            for source in filter(None, (task.span.source, node.span.source) if name in secret_names else ()):
                source.conceal(name, node.text or "")
            if node.value is not None or name not in values:
                values[name] = node
    envs = {name: _as_text(name, values[name], False, diagnostics) for name in env_names if name not in secret_names}
    secrets = {name: _as_text(name, values[name], True, diagnostics) for name in sorted(secret_names)}
    _check_docker_login(values, diagnostics)

    names_only = {name: Node(None, node.name_span) for name, node in secrets.items()}
    task = task.drop("managed_secrets")
    for section, entries in (("envs", envs), ("secrets", names_only)):
        old = task.at(section)
        task = task.put((section,), Node(entries, old.span, old.key_span)) if entries else task.drop(section)
    listed_as_envs = written_envs.keys() | (given_envs.keys() - declared)
    return TaskWithSecrets(task, secrets, frozenset(secret_names & listed_as_envs))


def conceal_webhook(document: Node) -> None:
    """Mask a task's or a config's webhook wherever its file repeats it, as under an anchor."""
    if (url := document.get("job", "notify", "url")) and url.span.source:
        url.span.source.conceal(NOTIFY_URL, url.text or "")


def _credentials(written: dict[str, Node], given: dict[str, Node]) -> set[str]:
    """Return the names of the envs that hold credentials.

    An overridden value counts too, since it is still in the file.
    """

    def texts(name: str) -> list[str | None]:
        nodes = (layer[name] for layer in (written, given) if name in layer and layer[name].value is not None)
        found: list[str | None] = [json.dumps(node.data()) if node.text is None else node.text for node in nodes]
        return [text for text in found if text] or found or [None]

    return {name for name in {**written, **given} if any(is_credential(name, text) for text in texts(name))}


def _section(task: Node, key: str, diagnostics: Diagnostics) -> dict[str, Node]:
    node = task.get(key)
    if node and not isinstance(node.value, dict) and not node.pending:
        hint = "write one `NAME: value` on each line, with a space after the colon"
        diagnostics.error(node.name_span, "wrong-type", f"`{key}` must be a map from names to values", hint)
    return node.entries if node else {}


def _written_secrets(task: Node, diagnostics: Diagnostics) -> dict[str, Node]:
    """Return the secrets that a task declares.

    A reference to one on SkyPilot's server counts as one without a value.
    """
    secrets = task.get("secrets")
    if secrets and isinstance(secrets.value, tuple):
        references = {
            item.text or "": Node(None, item.span) for item in secrets.items if _is_reference(item, diagnostics)
        }
    else:
        references = dict(_section(task, "secrets", diagnostics))
    if managed := task.get("managed_secrets"):
        references = _managed_secrets(managed, diagnostics) | references
    return {_REFERENCE_PREFIX.sub("", name): node for name, node in references.items()}


def _is_reference(item: Node, diagnostics: Diagnostics) -> bool:
    if (item.text or "").startswith("secrets:"):
        return True
    hint = "to give values, write a map with one `NAME: value` on each line"
    diagnostics.error(item.span, "invalid-value", "each item of `secrets` must be `secrets:NAME`", hint)
    return False


def _managed_secrets(managed: Node, diagnostics: Diagnostics) -> dict[str, Node]:
    if not isinstance(managed.value, tuple):
        diagnostics.error(managed.name_span, "wrong-type", "`managed_secrets` must be a list", "write `[NAME]`")
    names = {}
    for item in managed.items:
        for name, node in (item.entries or {item.text or "": item}).items():
            names[name] = Node(None, node.name_span)
            if path := node.get("mount_path"):
                message = "`mount_path` has no effect: the secret is given as a variable"
                diagnostics.note(path.name_span, "ignored-key", message, "write it to the file in `setup`")
    return names


def check_names(variables: dict[str, Node], diagnostics: Diagnostics) -> dict[str, Node]:
    valid = {}
    for name, node in variables.items():
        if re.fullmatch(VARIABLE_NAME, name):
            valid[name] = node
        else:  # The name is not repeated: a missing space makes the value part of it.
            message = "a variable's name must be letters, digits and `_`, and not start with a digit"
            diagnostics.error(node.name_span, "invalid-name", message, "write it like `MY_VARIABLE: value`")
    return valid


def _as_text(name: str, node: Node, is_secret: bool, diagnostics: Diagnostics) -> Node:
    """Return the value as it was typed."""
    text = node.text
    if isinstance(node.value, dict | tuple):
        text = _typed_collection(node)
        message = f"`{name}` is a list or a map, and reaches the job as text"
        diagnostics.warning(node.name_span, "env-not-text", message, "put the text that you mean in quotes")
    elif text is not None and text != str(node.value) and node.span.source:
        changed = "changed it" if is_secret else f"made it `{node.value}`"
        message = f"`{name}` reaches the job as typed; SkyPilot would have {changed}"
        diagnostics.note(node.span, "env-as-typed", message, "put it in quotes to get the same from both")
    if text and "\0" in text and not node.span.source:
        diagnostics.error(node.span, "invalid-value", f"`{name}` cannot hold a NUL character", "remove it")
    return Node(text, node.span, node.key_span)


def _typed_collection(node: Node) -> str:
    span = node.span
    if span.source and span.line and span.column and span.end_column and span.line == span.end_line:
        typed = span.source.lines[span.line - 1][span.column - 1 : span.end_column - 1]
        if typed.startswith(("[", "{")):
            return typed
    return json.dumps(node.data(), ensure_ascii=False)


def _check_docker_login(values: dict[str, Node], diagnostics: Diagnostics) -> None:
    absent = [name for name in _DOCKER_LOGIN if name not in values]
    if 0 < len(absent) < len(_DOCKER_LOGIN):
        present = next(values[name] for name in _DOCKER_LOGIN if name in values)
        message = f"a registry login also needs {listed(absent, 'and')}"
        diagnostics.error(present.name_span, "missing-key", message, "set all three, or none")
