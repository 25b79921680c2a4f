"""The size of VM that a task asks for."""

from collections.abc import Iterable

from skyiac.compiler.diagnostics import listed
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.values import Memory, Quantity

_DEFAULT_CPUS = Quantity(8, at_least=True)
_DEFAULT_MEMORY = Memory(4, per_cpu=True)


def wanted_size(needs: Resources) -> tuple[Quantity | None, Memory | None]:
    """Return the CPUs and memory to look for. SkyPilot's defaults apply only if nothing else determines the size."""
    if needs.accelerators or needs.instance_type or needs.memory:
        return needs.cpus, needs.memory
    return needs.cpus or _DEFAULT_CPUS, _DEFAULT_MEMORY


def nearest_amounts(key: str, wanted: float, offered: Iterable[float]) -> str:
    """Return a hint that names the nearest amounts, for when no machine has the wanted one."""
    amounts = sorted(set(offered))
    nearest = [each for each in amounts if each < wanted][-1:] + [each for each in amounts if each > wanted][:1]
    at_least = f", or `{key}: {wanted:g}+` for at least that" if amounts[-1] > wanted else ""
    return f"write {listed([f'{key}: {each:g}' for each in nearest])}{at_least}"
