"""Runs the Python classes that `admin_policy` names."""

import getpass
import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, NoReturn

from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError, Related
from skyiac.compiler.front.config import check_layer
from skyiac.compiler.front.document import UncheckedFile, check
from skyiac.compiler.front.layers import Layer, keep_limits
from skyiac.compiler.front.summary import candidate_summary
from skyiac.compiler.front.variables import TaskWithSecrets, Variables, separate_secrets
from skyiac.compiler.model.document import PolicyChange
from skyiac.compiler.source import Span, masked_at
from skyiac.compiler.tree import KeyPath, Node, dotted

# These have had their effect before any policy runs, or are read by commands that run none.
_READ_BEFORE_POLICY = (
    ("project",),
    ("state",),
    ("admin_policy",),
    ("workspaces",),
    ("environments",),
    ("active_workspace",),
    ("policy", "schema"),
)


class _RejectedError(Exception):
    def __init__(self, message: str, key: str | None, hint: str | None) -> None:
        super().__init__(message)
        self.key = key
        self.hint = hint


@dataclass
class PolicyRequest:
    """The argument of `validate_and_mutate`. `task`, `volume` and `config` are copies, which it may change in place."""

    command: str
    user: str
    task: dict[str, Any]
    """The task as in the file, with flags applied.

    Secrets are names without values. Empty if the request is for a volume.
    """
    volume: dict[str, Any]
    """The volume as in the file. Empty if the request is for a task."""
    config: dict[str, Any]
    candidates: list[dict[str, Any]]
    """The task's `resources` in one spelling, for reading only."""

    def reject(self, message: str, *, key: str | None = None, hint: str | None = None) -> NoReturn:
        """Refuse the request. `key`, such as `resources.accelerators`, makes the error point at its line."""
        raise _RejectedError(message, key, hint)


@dataclass(frozen=True)
class AdminPolicy:
    name: str
    span: Span

    def apply(
        self,
        file: UncheckedFile,
        configs: Sequence[Node],
        command: str,
        changes: list[PolicyChange],
        diagnostics: Diagnostics,
    ) -> tuple[UncheckedFile, list[Node]]:
        """Return the file and the config of each task, as the policy leaves them.

        What it changed is added to `changes`.
        """
        trial = Diagnostics(diagnostics)
        checked = check(file, trial)
        trial.raise_errors()  # Policy code sees only what is valid.
        reader = _ResultReader(self, changes, diagnostics)
        if file.volume and checked.volume:
            request = PolicyRequest(command, current_user(), {}, file.volume.data(), configs[0].data(), [])
            result = self._run(request, checked.volume.span)
            volume = reader.patch(file.volume, result.volume, ("volume",))
            return replace(file, volume=volume), [reader.config(configs[0], result.config, ())]
        tasks, new_configs = [], []
        for index, (written, task, config) in enumerate(zip(file.tasks, checked.tasks, configs, strict=True)):
            candidates = [candidate_summary(candidate) for candidate in task.candidates]
            request = PolicyRequest(command, current_user(), written.node.data(), {}, config.data(), candidates)
            result = self._run(request, task.span)
            prefix = ("tasks", index) if len(configs) > 1 else ()
            tasks.append(reader.task(written, result.task, prefix))
            new_configs.append(reader.config(config, result.config, prefix))
        return replace(file, tasks=tuple(tasks)), new_configs

    def _run(self, request: PolicyRequest, span_of: Callable[..., Span]) -> PolicyRequest:
        validate_and_mutate = self._import()
        try:
            result = validate_and_mutate(request) or request
            parts = {name: getattr(result, name) for name in ("task", "volume", "config")}
            if not all(isinstance(part, dict) for part in parts.values()):
                raise TypeError("`task`, `volume` and `config` must stay dicts")
            return replace(request, **json.loads(json.dumps(parts, allow_nan=False)))
        except (Exception, SystemExit) as error:  # Whatever stops a policy refuses the request.
            raise InvalidInputError([self._refusal(error, span_of)]) from error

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

    def _refusal(self, error: BaseException, span_of: Callable[..., Span]) -> Diagnostic:
        reason = str(error) if isinstance(error, _RejectedError | ValueError | RuntimeError) else repr(error)
        message = f"the policy `{self.name}` refuses this: {reason}"
        key, hint = (error.key, error.hint) if isinstance(error, _RejectedError) else (None, None)
        hint = hint or "change the request, or ask whoever keeps the policy"
        if key is None:
            return Diagnostic("error", "policy-rejected", message, self.span, hint)
        rule = Related(self.span, "the policy is set here")
        return Diagnostic("error", "policy-rejected", message, span_of(*key.split(".")), hint, (rule,))


@dataclass(frozen=True)
class _ResultReader:
    """Applies a policy's results to the trees. A value that the policy did not change keeps its place in the file."""

    policy: AdminPolicy
    changes: list[PolicyChange]
    diagnostics: Diagnostics

    @property
    def span(self) -> Span:
        return Span(origin=f"policy {self.policy.name}", set_by="policy")

    def task(self, before: TaskWithSecrets, data: dict[str, Any], prefix: KeyPath) -> TaskWithSecrets:
        node = self.patch(before.node, data, prefix)
        self._refuse_change(before.node, node, ("config",), 'task["config"]', "change `request.config` instead")
        after = separate_secrets(node, Variables(), self.diagnostics)  # It may have added secrets, or removed some.
        values = {name: new if new.text else before.secrets.get(name, new) for name, new in after.secrets.items()}
        return replace(after, secrets=values)

    def config(self, before: Node, data: dict[str, Any], prefix: KeyPath) -> Node:
        after = self.patch(before, data, (*prefix, "config"))
        for path in _READ_BEFORE_POLICY:
            self._refuse_change(before, after, path, dotted(path), "set it in a config file")
        found = Diagnostics()
        check_layer(Layer("site", after), found)
        self.diagnostics.add(*(problem for problem in found if problem.span == self.span))
        return keep_limits(before, after, self.diagnostics)

    def _refuse_change(self, before: Node, after: Node, path: KeyPath, name: str, hint: str) -> None:
        if before.at(*path).data() != after.at(*path).data():
            self.diagnostics.error(self.policy.span, "policy-invalid", f"a policy cannot change `{name}`", hint)

    def patch(self, node: Node, data: Any, path: KeyPath) -> Node:
        if isinstance(data, dict) and (isinstance(node.value, dict) or node.value is None):
            patched = {
                key: self.patch(node.child(key) or Node(None, self.span), data.get(key), (*path, key))
                for key in {**node.entries, **data}
            }
            return node._replace(value={key: patched[key] for key in data})
        before = node.data()
        if json.dumps(before) == json.dumps(data):  # Unlike `==`, this tells `true` from `1`.
            return node
        self.changes.append(
            PolicyChange(self.policy.name, dotted(path), masked_at(path, before), masked_at(path, data))
        )
        return Node.of(data, self.span)


def admin_policies(layers: Sequence[Layer]) -> list[AdminPolicy]:
    """Return the policy of each trusted layer. The weakest layer's comes last, so that no other can undo its work."""
    nodes = (layer.node.at("admin_policy") for layer in layers if layer.is_trusted)
    policies = {node.text: node.span for node in nodes if node.text}
    return [AdminPolicy(name, span) for name, span in reversed(policies.items())]


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "unknown"
