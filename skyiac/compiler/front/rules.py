"""Helpers for the rules that span several keys."""

from skyiac.compiler.diagnostics import Diagnostics, Related, nearest
from skyiac.compiler.model.base import Model
from skyiac.compiler.tree import Node


def conflict(one: Node, other: Node, message: str, hint: str, diagnostics: Diagnostics) -> None:
    """Report two keys that exclude each other, at the later one. A flag is later than any line."""
    first, second = sorted((one, other), key=lambda node: (node.name_span.line is None, node.name_span.line or 0))
    diagnostics.error(second.name_span, "conflict", message, hint, Related(first.name_span, "the other one"))


def lacks(model: Model, key: str) -> bool:
    """Return whether `key` is absent, and not merely wrong or misspelt, which has been reported already."""
    return model.node.get(key) is None and not is_misspelt(key, model.node, type(model))


def is_misspelt(key: str, node: Node, model: type[Model]) -> bool:
    unknown = [name for name in node.entries if name not in model.key_names()]
    return any(nearest_key(name, model) == key for name in unknown[:20])


def nearest_key(unknown: str, model: type[Model]) -> str | None:
    # Where SkyPilot lets unknown keys pass, only a near miss counts as a misspelling.
    return next(iter(nearest(unknown, model.key_names(), cutoff=0.75 if model.tolerant else 0.6)), None)
