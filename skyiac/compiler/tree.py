"""YAML data in which every value remembers where it was written."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from skyiac.compiler.source import NOWHERE, Span

Key = str | int
KeyPath = tuple[Key, ...]


class Node(NamedTuple):
    """A YAML value with its span. Nodes are never changed, so aliases and layers can share them."""

    value: "dict[str, Node] | tuple[Node, ...] | str | int | float | bool | None"
    span: Span = NOWHERE
    key_span: Span | None = None
    typed: str | None = None
    """A scalar's text, where YAML read it as something other than text: `1.10`, `no`."""
    pending: bool = False
    """Whether the value cannot be checked: it holds a `${VAR}` that is set later, or its error is already reported."""

    def __repr__(self) -> str:
        return f"Node({self.span})"  # The value may be a secret.

    @classmethod
    def of(cls, data: object, span: Span) -> "Node":
        """Build a node from Python data, all of it placed at `span`."""
        if isinstance(data, Mapping):
            return cls({str(key): cls.of(value, span) for key, value in data.items()}, span)
        if isinstance(data, list | tuple):
            return cls(tuple(cls.of(item, span) for item in data), span)
        if isinstance(data, bool):
            return cls(data, span, typed=str(data).lower())
        if isinstance(data, int | float):
            return cls(data, span, typed=str(data))
        return cls(None if data is None else str(data), span)

    @property
    def entries(self) -> "dict[str, Node]":
        """A map's entries; anything else has none."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> "tuple[Node, ...]":
        """A list's items; anything else has none."""
        return self.value if isinstance(self.value, tuple) else ()

    @property
    def text(self) -> str | None:
        """A scalar as it was typed. A null, a list and a map have no text."""
        return self.value if isinstance(self.value, str) else None if self.value is None else self.typed

    @property
    def name_span(self) -> Span:
        """The span of the key, or of the value if it has no key."""
        return self.key_span or self.span

    @property
    def place(self) -> Span:
        """The span for a diagnostic: that of a scalar itself, and that of the key of a map, a list or a null."""
        return self.span if self.text is not None else self.name_span

    def child(self, key: Key) -> "Node | None":
        if isinstance(key, str):
            return self.entries.get(key)
        return self.items[key] if 0 <= key < len(self.items) else None

    def get(self, *path: Key) -> "Node | None":
        """Return the node at `path`, unless it is missing or null."""
        node, found = self.nearest(*path)
        return node if len(found) == len(path) and node.value is not None else None

    def at(self, *path: Key) -> "Node":
        """Return the node at `path`, or a null."""
        return self.get(*path) or Node(None, self.span)

    def nearest(self, *path: Key) -> "tuple[Node, KeyPath]":
        """Return the last node that exists on the way to `path`, and its own path."""
        node = self
        for depth, key in enumerate(path):
            if (child := node.child(key)) is None:
                return node, path[:depth]
            node = child
        return node, path

    def put(self, path: tuple[str, ...], node: "Node") -> "Node":
        """Return a copy with `node` at `path`, making maps on the way."""
        if not path:
            return node
        inner = self.entries.get(path[0]) or Node({}, node.span)
        return self._replace(value={**self.entries, path[0]: inner.put(path[1:], node)}, typed=None)

    def drop(self, *keys: str) -> "Node":
        """Return a copy of a map without `keys`."""
        removed = self.entries.keys() & set(keys)
        return (
            self._replace(value={k: node for k, node in self.entries.items() if k not in removed}) if removed else self
        )

    def prune(self, is_removed: Callable[[KeyPath], bool], path: KeyPath = ()) -> "Node":
        """Return a copy without the nodes at whose paths `is_removed` is true."""
        if isinstance(self.value, dict):
            kept = ((key, node) for key, node in self.value.items() if not is_removed((*path, key)))
            return self._replace(value={key: node.prune(is_removed, (*path, key)) for key, node in kept})
        if isinstance(self.value, tuple):
            left = ((index, node) for index, node in enumerate(self.value) if not is_removed((*path, index)))
            return self._replace(value=tuple(node.prune(is_removed, (*path, index)) for index, node in left))
        return self

    def leaves(self, path: tuple[str, ...] = ()) -> "Iterator[tuple[tuple[str, ...], Node]]":
        """Yield each value that is not itself a map with entries, and its path."""
        for key, node in self.entries.items():
            if node.entries:
                yield from node.leaves((*path, key))
            else:
                yield (*path, key), node

    def data(self) -> Any:
        """Return the value as dicts, lists and scalars."""
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        if isinstance(self.value, tuple):
            return [node.data() for node in self.value]
        return self.value


def dotted(path: KeyPath) -> str:
    """Format a path, as in `resources.any_of[1].cpus`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
