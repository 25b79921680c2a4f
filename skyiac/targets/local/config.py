"""The `local` section of the config."""

from typing import Annotated

from skyiac.compiler.model.accelerators import Accelerator, parse_accelerator
from skyiac.compiler.model.base import BadValueError, Parsed
from skyiac.compiler.model.scopes import task_key
from skyiac.compiler.model.target_config import TargetConfig
from skyiac.compiler.model.values import Gib


def _parse_offered(value: object) -> tuple[Accelerator, ...]:
    if isinstance(value, dict):
        texts = [name if count is None else f"{name}:{count}" for name, count in value.items() if count != 0]
    else:
        texts = [item if isinstance(item, str) else "" for item in (value if isinstance(value, tuple) else [value])]
    offered = tuple(accelerator for text in texts for accelerator in parse_accelerator(text))
    if len(offered) != len(texts) or any(accelerator.count % 1 for accelerator in offered):
        raise BadValueError("must give each name a whole count", "write `{H100: 4}`")
    return offered


Offered = Annotated[tuple[Accelerator, ...], Parsed(_parse_offered, {"type": ["object", "string", "array"]})]


class LocalConfig(TargetConfig):
    """What a local node offers, instead of what is detected."""

    cpus: float | None = task_key("CPUs.", gt=0)
    memory: Gib | None = task_key("Memory in GB.")
    accelerators: Offered | None = task_key("Accelerators and their counts, such as `{H100: 4}`.")
