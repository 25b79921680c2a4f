"""Matches an accelerator's name to what a site calls it, such as `H100` to `nvidia_h100_80gb_hbm3`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from skyiac.compiler.model.accelerators import GPUS
from skyiac.targets.slurm.compile.facts import NodeFacts

_MIG_SLICE = re.compile(r"\dg\.\d+gb", re.IGNORECASE)


class GpuKind(NamedTuple):
    gres_type: str
    """Empty where the site gives none."""
    feature: str | None = None

    def count_on(self, node: NodeFacts) -> int:
        if self.feature and self.feature not in node.features:
            return 0
        return node.gpus.get(self.gres_type, 0) if self.gres_type else sum(node.gpus.values())


def kinds_for(wanted: str, nodes: Iterable[NodeFacts]) -> list[GpuKind]:
    """Return the kinds that are this accelerator: an exact name first, then the commonest."""
    found = Counter(kind for node in nodes for name, kind in _names_on(node) if is_match(wanted, name))
    return sorted(found, key=lambda kind: (_joined(kind.feature or kind.gres_type) != _joined(wanted), -found[kind]))


def is_match(wanted: str, name: str) -> bool:
    if _joined(wanted) == _joined(name):
        return True
    if _MIG_SLICE.search(name):  # A slice of a GPU must never pass for a whole one.
        return False
    words = _words(name)
    runs = {"".join(words[start:end]) for start in range(len(words)) for end in range(start + 1, len(words) + 1)}
    runs |= {run.removeprefix("rtx") for run in runs} | {f"rtx{run}" for run in runs if run[0] == "a"}
    return all(word in runs for word in _words(wanted))


def accelerator_on(node: NodeFacts, gres_type: str) -> str:
    """Return the registry's name for a node's GPUs, or else the site's own."""
    for name in [gres_type] if gres_type else node.features:
        if known := [each for each in GPUS if is_match(each, name)]:
            return _plainest(known)
    return gres_type or "GPU"


def _plainest(names: list[str]) -> str:
    """Return the name that tasks use. It has a suffix only if that tells the memory apart, as in `A100-80GB`."""
    shortest = min(names, key=len)
    return next((name for name in names if GPUS[name].memory_gib != GPUS[shortest].memory_gib), shortest)


def _names_on(node: NodeFacts) -> Iterator[tuple[str, GpuKind]]:
    for gres_type in node.gpus:
        yield gres_type or "gpu", GpuKind(gres_type)
        if not gres_type:
            yield from ((feature, GpuKind("", feature)) for feature in node.features)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _joined(name: str) -> str:
    return "".join(_words(name))
