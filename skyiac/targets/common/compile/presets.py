"""Chooses among machines that a cloud sells in fixed sizes, and names the key to blame when none fits."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from skyiac.compiler.diagnostics import InvalidInputError, Span, did_you_mean, listed
from skyiac.compiler.model.resources import Resources
from skyiac.targets.common.compile.vm.sizes import nearest_amounts, wanted_size


@dataclass(frozen=True)
class Preset:
    name: str
    """What `instance_type` calls it."""
    hourly: float
    cpus: int | None
    """The vCPUs. Like the memory, it is None where the cloud finds a host with at least what is asked for."""
    memory_gib: float | None
    gpu_names: tuple[str, ...]
    """The names by which a task can ask for its GPU, the usual one first."""
    gpus: int

    def accelerators_for(self, needs: Resources) -> dict[str, int | float] | None:
        """Return its GPUs under the task's own name for them, which is the name that the job will ask the agent for."""
        if not self.gpus:
            return None
        return {needs.accelerators.name if needs.accelerators else self.gpu_names[0]: self.gpus}


PresetT = TypeVar("PresetT", bound=Preset)
Hint = str | Callable[[], str] | None
"""A hint, or a function that computes it, which is called only if no preset is left."""


class Search(Generic[PresetT]):
    """Narrows presets by one requirement after another. `left` are those that meet all so far."""

    def __init__(self, noun: str, presets: Iterable[PresetT], needs: Resources) -> None:
        self._noun, self._met = noun, list[str]()
        self.left = list(presets)
        self._require_kind(needs)
        self._require_size(needs)

    def require(self, span: Span, wanted: str, admits: Callable[[PresetT], bool], hint: Hint) -> None:
        """Keep the presets that `admits` accepts, or raise if there is none.

        `wanted` follows "no machine" in the message.
        """
        if not (left := list(filter(admits, self.left))):
            among = f" that {' and '.join(self._met)}" if self._met else ""
            fix = hint() if callable(hint) else hint
            raise InvalidInputError.at(span, "does-not-fit", f"no {self._noun}{among} {wanted}", fix)
        self.left, self._met = left, [*self._met, wanted]

    def _require_kind(self, needs: Resources) -> None:
        asked, name = needs.accelerators, needs.instance_type
        if name:
            hint = did_you_mean(name, {each.name for each in self.left}, most=3)
            hint = hint or "leave `instance_type` out to get the cheapest that fits"
            self.require(needs.span("instance_type"), f"is named `{name}`", lambda each: each.name == name, hint)
        elif not asked:
            self.require(needs.span(), "has no GPU", lambda each: not each.gpus, "ask for `accelerators`")
        if asked:
            same = [each for each in self.left if asked.name.lower() in map(str.lower, each.gpu_names)]
            offered = [f"{asked.name}:{count}" for count in sorted({each.gpus for each in same})]
            offered = offered or sorted({each.gpu_names[0] for each in self.left if each.gpus})
            self.require(
                needs.span("accelerators"),
                f"has {asked}",
                lambda each: each in same and each.gpus == math.ceil(asked.count),
                f"ask for {listed(offered)}" if offered else None,
            )

    def _require_size(self, needs: Resources) -> None:
        cpus, memory = wanted_size(needs)
        if self.left[0].cpus is None:
            return
        if cpus:
            self.require(
                needs.span("cpus"),
                f"has {cpus} vCPUs",
                lambda each: cpus.admits(each.cpus or 0),
                lambda: nearest_amounts("cpus", cpus.amount, (each.cpus or 0 for each in self.left)),
            )
        if memory:
            amount = memory.for_cpus(self.left[0].cpus or 0).amount
            self.require(
                needs.span("memory"),
                f"has {memory.gib:g} GB for each vCPU" if memory.per_cpu else f"has {memory} GB",
                lambda each: memory.for_cpus(each.cpus or 0).admits(each.memory_gib or 0),
                lambda: nearest_amounts("memory", amount, (each.memory_gib or 0 for each in self.left)),
            )
