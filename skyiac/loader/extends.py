"""Reads the files that a task or volume `extends`, and merges them under it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.front.inheritance import inherit
from skyiac.compiler.front.reader import read_documents
from skyiac.compiler.source import Source
from skyiac.compiler.tree import Node
from skyiac.loader.files import locate, read_source
from skyiac.loader.layers import PROJECT_FILES

MAX_FILES = 100
_NOT_INHERITED = ("name", "renamed_from")


class Bases:
    """The files that the documents of one file extend. Each is read once."""

    def __init__(self, file: str | None, cwd: Path, diagnostics: Diagnostics) -> None:
        self._cwd = cwd
        self._diagnostics = diagnostics
        self._folder = locate(file, cwd).parent if file else cwd
        self._reading = {locate(file, cwd).resolve(): file} if file else {}
        self._merged: dict[Path, Node] = {}
        self.sources: dict[Path, Source] = {}
        """By resolved path."""

    def apply(self, documents: Sequence[Node]) -> list[Node]:
        return [self._extended(document, self._folder) for document in documents]

    def _extended(self, document: Node, folder: Path) -> Node:
        named = document.get("extends")
        if named is None:
            return document.drop("extends")
        merged = Node({})
        for item in named.items if isinstance(named.value, tuple) else (named,):
            merged = inherit(merged, self._base(item, folder))
        return inherit(merged, document.drop("extends"))

    def _base(self, named: Node, folder: Path) -> Node:
        path = self._locate(named, folder)
        name = os.path.relpath(path, self._cwd.resolve())
        if path in self._reading:
            cycle = [*list(self._reading.values())[list(self._reading).index(path) :], name]
            raise InvalidInputError.at(
                named.place, "extends-cycle", f"files extend each other: {' → '.join(cycle)}", "remove one step"
            )
        if path not in self._merged:
            if len(self.sources) >= MAX_FILES:
                raise InvalidInputError.at(
                    named.place, "too-many-files", f"a file may extend at most {MAX_FILES} others", "merge some"
                )
            self._reading[path] = name
            self._merged[path] = self._extended(self._read(path, name, named), path.parent).drop(*_NOT_INHERITED)
            del self._reading[path]
        return self._merged[path]

    def _read(self, path: Path, name: str, named: Node) -> Node:
        try:
            source = self.sources[path] = read_source(name, self._cwd)
        except InvalidInputError as error:
            if error.code != "file-not-found":
                raise
            hint = error.hint if "mean" in (error.hint or "") else "the path starts from the folder of this file"
            raise InvalidInputError.at(named.place, "file-not-found", error.message, hint) from None
        documents = read_documents(source, self._diagnostics) or [Node({})]
        if documents[1:] or not isinstance(documents[0].value, dict):
            raise InvalidInputError.at(
                named.place, "wrong-type", f"{name} must be one map of keys", "give what is shared its own file"
            )
        return documents[0]

    def _locate(self, named: Node, folder: Path) -> Path:
        """A pull request could name any file, to see its lines in a diagnostic."""
        if not isinstance(named.value, str) or not named.value or "\0" in named.value:
            raise InvalidInputError.at(
                named.place, "wrong-type", "`extends` must be a path, or a list of them", "as in `../base.yaml`"
            )
        path = Path(os.path.realpath(folder / os.path.expanduser(named.value)))
        if not path.is_relative_to(self._root):
            raise InvalidInputError.at(
                named.place, "outside-repository", f"{named.value} lies outside the repository", "move it there"
            )
        if path.suffix.lower() not in (".yaml", ".yml") or path.is_dir():
            raise InvalidInputError.at(
                named.place, "invalid-path", f"{named.value} is no YAML file", "name a `.yaml` or `.yml` file"
            )
        return path

    @cached_property
    def _root(self) -> Path:
        """The git checkout. Outside one, the outermost of the project's folders and the current one."""
        folder = self._folder.resolve()
        above = (folder, *folder.parents)
        if checkout := next((each for each in above if os.path.exists(each / ".git")), None):
            return checkout
        projects = [each for each in above if any(os.path.exists(each / name) for name in PROJECT_FILES)]
        return next((each for each in reversed(above) if each in (*projects, self._cwd.resolve())), folder)


def only_extended(files: Sequence[str], cwd: Path) -> set[str]:
    """Return those of `files` that hold shared keys and no task: another one extends them, and they have no `name`."""
    bases: dict[Path, Source] = {}
    for file in files:
        found = Bases(file, cwd, Diagnostics())
        with suppress(InvalidInputError):  # Whoever loads the file reports it.
            if "extends" in (source := read_source(file, cwd)).text:
                found.apply(read_documents(source, Diagnostics()))
        bases |= found.sources
    nameless = {path for path, source in bases.items() if not _has_name(source)}
    return {file for file in files if nameless and locate(file, cwd).resolve() in nameless}


def _has_name(source: Source) -> bool:
    with suppress(InvalidInputError):
        return any(document.get("name") for document in read_documents(source, Diagnostics()))
    return False
