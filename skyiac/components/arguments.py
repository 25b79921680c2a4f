"""What `Cluster` and `Service` make of the arguments that both take."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import pulumi

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.overrides import NOT_KNOWN_YET
from skyiac.compiler.plan import Placement, Plan, VolumePlan
from skyiac.components.planned import Wiring
from skyiac.components.program import LOCK_FILE, label_for
from skyiac.components.targets import Json
from skyiac.loader.planning import plan_cluster, require_secrets

Values = Mapping[str, pulumi.Input[str]]


class Mountable(Protocol):
    """A `Volume`, or a reference to one from another language."""

    @property
    def volume_name(self) -> str: ...
    @property
    def plan(self) -> VolumePlan: ...
    @property
    def handle(self) -> pulumi.Output[Json]: ...


def known(values: Values | None) -> dict[str, str]:
    return {name: value if isinstance(value, str) else NOT_KNOWN_YET for name, value in (values or {}).items()}


def as_text(value: object) -> str | None:
    return None if value is None else str(value)


def compile_task(
    loaded: Loaded,
    resource_name: str,
    mounted: Sequence[Mountable],
    kept: Placement | None,
    kept_replica: Placement | None = None,
) -> Compiled[Plan]:
    require_secrets(loaded, hint="pass it in `secrets`")
    compiled = plan_cluster(
        loaded,
        f"{pulumi.get_stack()}-{resource_name}",
        Path.cwd(),
        volumes={volume.volume_name: volume.plan for volume in mounted},
        kept=kept,
        kept_replica=kept_replica,
        exclude=[Path.cwd() / LOCK_FILE, *Path.cwd().glob("Pulumi.*.yaml")],
    )
    _require_volumes(compiled, mounted)
    return compiled


def wiring_for(resource_name: str, loaded: Loaded, given: Values, mounted: Sequence[Mountable]) -> Wiring:
    """`given` has the envs and the secrets of the arguments."""
    outputs = {name: value for name, value in given.items() if not isinstance(value, str)}
    return Wiring(
        label=label_for(resource_name),
        secrets={name: outputs.get(name, value or "") for name, value in loaded.secrets.items()},
        envs={name: value for name, value in outputs.items() if name not in loaded.secrets},
        volumes={volume.plan.physical_name: volume.handle for volume in mounted},
        yaml=loaded.shown_text,
        in_program=True,
    )


def _require_volumes(compiled: Compiled[Plan], mounted: Sequence[Mountable]) -> None:
    """Refuse a disk or bucket that outlives the cluster and is not among `mounted`.

    A program has no other stack for it.
    """
    given, problems = {volume.volume_name for volume in mounted}, Diagnostics()
    for each in compiled.storage:
        if not each.only_if_it_exists and each.plan.name not in given:
            message = f"`{each.plan.name}` outlives the cluster, so the program must declare it"
            hint = "pass a disk in `volumes` as a `Volume` of that name, and give a bucket by its URL in `source`"
            problems.error(each.origins[""], "unknown-volume", message, hint)
    problems.raise_errors()
