"""Runs the Python classes that `admin_policy` names."""

import getpass
import inspect
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NoReturn

from skyiac.compiler.diagnostics import Diagnostic, InvalidInputError, Related
from skyiac.compiler.front.layers import Layer
from skyiac.compiler.model.document import PolicyChange
from skyiac.compiler.source import Span, masked
from skyiac.compiler.tree import Node, dotted


class _RejectedError(Exception):
    def __init__(self, message: str, key: str | None, hint: str | None) -> None:
        super().__init__(message)
        self.key = key
        self.hint = hint


@dataclass
class PolicyRequest:
    """What `validate_and_mutate` is given. `task`, `volume` and `config` are its own copies, to change in place."""

    command: str
    user: str
    task: dict[str, Any]
    """As in the file, with flags applied. Secrets are names without values. Empty if the request is for a volume."""
    volume: dict[str, Any]
    """Empty if the request is for a task."""
    config: dict[str, Any]
    candidates: list[dict[str, Any]]
    """The task's `resources` in one spelling, for reading only."""

    def reject(self, message: str, *, key: str | None = None, hint: str | None = None) -> NoReturn:
        """Refuse the request. `key`, such as `resources.accelerators`, makes the error point at its line."""
        raise _RejectedError(message, key, hint)


@dataclass(frozen=True)
class Subject:
    """What one request is about: a task or a volume, and the config."""

    section: str
    document: Node
    config: Node


@dataclass(frozen=True)
class AdminPolicy:
    name: str
    span: Span

    def apply(
        self, subject: Subject, command: str, candidates: list[dict[str, Any]]
    ) -> tuple[Subject, list[PolicyChange]]:
        request = PolicyRequest(command, _user(), {}, {}, subject.config.data(), candidates)
        setattr(request, subject.section, subject.document.data())
        run = self._import()
        try:
            result = run(request) or request
            document, config = json.loads(
                json.dumps([getattr(result, subject.section), result.config], allow_nan=False)
            )
            if not isinstance(document, dict) or not isinstance(config, dict):
                raise TypeError(f"`{subject.section}` and `config` must stay dicts")
        except (Exception, SystemExit) as error:  # Whatever stops a policy refuses the request.
            raise InvalidInputError([self._refusal(error, subject.document)]) from error
        changes: list[PolicyChange] = []
        patched = self._patch(subject.document, document, (), changes)
        return Subject(subject.section, patched, self._patch(subject.config, config, ("config",), changes)), changes

    def _import(self) -> Any:
        module, _, attribute = self.name.rpartition(".")
        if "://" in self.name or not module:
            message = "`admin_policy` must be a Python class, as `module.Class`"
            raise InvalidInputError.at(self.span, "policy-invalid", message, "a class can call a policy server itself")
        try:
            policy = getattr(import_module(module), attribute)
            is_bound = isinstance(inspect.getattr_static(policy, "validate_and_mutate"), classmethod | staticmethod)
            return (policy() if isinstance(policy, type) and not is_bound else policy).validate_and_mutate
        except Exception as error:
            message = f"the policy `{self.name}` cannot be loaded: {type(error).__name__}: {error}"
            hint = "install its module beside skyiac, or put it on PYTHONPATH; the class needs `validate_and_mutate`"
            raise InvalidInputError.at(self.span, "policy-invalid", message, hint) from error

    def _refusal(self, error: BaseException, document: Node) -> Diagnostic:
        reason = str(error) if isinstance(error, _RejectedError | ValueError | RuntimeError) else repr(error)
        message = f"the policy `{self.name}` refuses this: {reason}"
        key, hint = (error.key, error.hint) if isinstance(error, _RejectedError) else (None, None)
        hint = hint or "change the request, or ask whoever keeps the policy"
        if key is None:
            return Diagnostic("error", "policy-rejected", message, self.span, hint)
        cause = document.nearest(*(int(part) if part.isdecimal() else part for part in key.split(".")))[0].place
        return Diagnostic(
            "error", "policy-rejected", message, cause, hint, (Related(self.span, "the policy is set here"),)
        )

    def _patch(self, node: Node, data: Any, path: tuple[str, ...], changes: list[PolicyChange]) -> Node:
        """`data` as a tree in which what the policy left alone keeps its place in the file."""
        span = Span(origin=f"policy {self.name}")
        if isinstance(data, dict) and (isinstance(node.value, dict) or node.value is None):
            entries = {}
            for key in {**node.entries, **data}:
                child = self._patch(node.child(key) or Node(None, span), data.get(key), (*path, key), changes)
                if key in data:
                    entries[key] = child
            return node._replace(value=entries)
        before = node.data()
        if json.dumps(before) == json.dumps(data):  # Unlike `==`, this tells `true` from `1`.
            return node
        key = "secrets" if path[0] == "secrets" else path[-1]
        changes.append(PolicyChange(self.name, dotted(path), masked(key, before), masked(key, data)))
        return Node.of(data, span)


def admin_policies(layers: Sequence[Layer]) -> Iterator[AdminPolicy]:
    """The policy of each trusted layer. The weakest layer's comes last, so that no other can undo its work."""
    nodes = (layer.node.get("admin_policy") for layer in layers if layer.is_trusted)
    policies = {node.text: node.span for node in nodes if node and node.text}
    return (AdminPolicy(name, span) for name, span in reversed(policies.items()))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "unknown"
