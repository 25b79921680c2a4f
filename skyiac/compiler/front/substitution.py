"""Substitutes `$VAR` and `${VAR}` in the keys where SkyPilot does. Values come from `envs`, never from the shell."""

import re

from skyiac.compiler.diagnostics import Diagnostics, Related, did_you_mean
from skyiac.compiler.front.encoding import MAX_BYTES
from skyiac.compiler.front.reader import read_documents
from skyiac.compiler.front.variables import VARIABLE_NAME
from skyiac.compiler.source import Source, Span, quoted
from skyiac.compiler.tree import KeyPath, Node

_SECTIONS = ("file_mounts", "workdir", "service", "volumes")
_REFERENCE = re.compile(rf"\$(?:({VARIABLE_NAME})|\{{({VARIABLE_NAME})(?::-([^}}$]*))?\}})")


def substitute(task: Node, diagnostics: Diagnostics) -> Node:
    """Return the task with its variables filled in.

    A secret is never filled in, since the result goes into the plan.
    """
    substitution = _Substitution(task, diagnostics)
    for section in _SECTIONS:
        if node := task.get(section):
            task = task.put((section,), substitution.fill(node, (section,)))
    return task


def substitutions(task: Node) -> list[tuple[str, str, str]]:
    """Return the name, the original text and the resulting text of each substitution that `substitute` makes."""
    substitution = _Substitution(task, Diagnostics())
    for section in _SECTIONS:
        substitution.fill(task.at(section), (section,))
    return substitution.made


def workdir_variables(text: str) -> set[str]:
    """Return the names of the variables in the `workdir` of a valid file's tasks."""
    workdirs = (task.at("workdir").text or "" for task in read_documents(Source("task", text), Diagnostics()))
    return {reference[1] or reference[2] for workdir in workdirs for reference in _REFERENCE.finditer(workdir)}


class _Substitution:
    def __init__(self, task: Node, diagnostics: Diagnostics) -> None:
        self._envs = task.at("envs").entries
        self._secrets = task.at("secrets").entries
        self._diagnostics = diagnostics
        self._room = MAX_BYTES
        self.made: list[tuple[str, str, str]] = []

    def fill(self, node: Node, path: KeyPath) -> Node:
        if isinstance(node.value, tuple):
            return node._replace(value=tuple(self.fill(item, (*path, i)) for i, item in enumerate(node.value)))
        if isinstance(node.value, dict):
            return node._replace(value=self._fill_entries(node.value, path))
        if isinstance(node.value, str) and "$" in node.value:
            text, pending = self._fill_text(node.value, node.span, _may_name_secrets(node.value, path))
            return node._replace(value=text, pending=pending)
        return node

    def _fill_entries(self, entries: dict[str, Node], path: KeyPath) -> dict[str, Node]:
        filled: dict[str, Node] = {}
        for written, child in entries.items():
            key, _ = self._fill_text(written, child.name_span, may_name_secrets=path[0] == "service")
            if key in filled:
                first = Related(filled[key].name_span, "first given here")
                message = f"{quoted(key)} is given twice, once its variables are filled in"
                self._diagnostics.error(child.name_span, "duplicate-key", message, "keep one of them", first)
            else:
                filled[key] = self.fill(child, (*path, key))
        return filled

    def _fill_text(self, text: str, span: Span, may_name_secrets: bool) -> tuple[str, bool]:
        """Return the text, and whether part of it is still unknown."""
        pending = False

        def value_of(reference: re.Match[str]) -> str:
            nonlocal pending
            name, default = reference[1] or reference[2], reference[3]
            if name in self._secrets:
                if not may_name_secrets:
                    pending = True
                    message = f"the secret `{name}` cannot be used here, since this value is shown in the plan"
                    hint = "a secret can stand in `workdir.url`, an https URL, `setup` and `run`"
                    self._diagnostics.note(span, "secret-in-plan", message, hint)
                return f"${{{name}}}"
            value = self._value(name, default, span)
            if value is not None and len(value) > self._room:
                message = "with its variables filled in, the task is larger than 1 MiB"
                self._diagnostics.error(span, "file-too-large", message, "move long values into the workdir")
                value = None
            self._room -= len(value or "")
            pending = pending or (value is None and name in self._envs)
            return reference[0] if value is None else value

        filled = _REFERENCE.sub(value_of, text)
        names = dict.fromkeys(reference[1] or reference[2] for reference in _REFERENCE.finditer(text))
        self.made += [(name, text, filled) for name in names if name in self._envs]
        return filled, pending

    def _value(self, name: str, default: str | None, span: Span) -> str | None:
        value = self._envs[name].text if name in self._envs else None
        if default is not None:
            message = f"the default of `{name}` is used as bash uses it; SkyPilot would have garbled it"
            self._diagnostics.note(span, "variable-default", message, "give the default under `envs` to suit both")
            return value or default
        if name not in self._envs:
            is_worthwhile = len(self._envs) <= 200 and not self._diagnostics.is_full("warning", "unknown-variable")
            similar = did_you_mean(name, self._envs) if is_worthwhile else None
            hint = "write `~` for the home directory" if name == "HOME" else similar or "add it under `envs`"
            self._diagnostics.warning(
                span, "unknown-variable", f"`{name}` is not in `envs`, so it stays as written", hint
            )
        return value


def _may_name_secrets(text: str, path: KeyPath) -> bool:
    """Return whether the text is used only on the node, if at all, where its secrets can be filled in."""
    is_download = path[0] == "file_mounts" and len(path) == 2 and text.startswith(("https://", "http://"))
    return is_download or path == ("workdir", "url") or path[0] == "service"
