"""The registry of targets: the places that skyiac can deploy to, with one folder for each."""

from skyiac.targets.spec import Lazy, StateChecks, TargetSpec

TARGETS: dict[str, Lazy[TargetSpec]] = {
    "local": Lazy("skyiac.targets.local:SPEC"),
    "kubernetes": Lazy("skyiac.targets.kubernetes:SPEC"),
    "ssh": Lazy("skyiac.targets.ssh:SPEC"),
    "slurm": Lazy("skyiac.targets.slurm:SPEC"),
    "nebius": Lazy("skyiac.targets.nebius:SPEC"),
    "runpod": Lazy("skyiac.targets.runpod:SPEC"),
    "gcp": Lazy("skyiac.targets.gcp:SPEC"),
    "aws": Lazy("skyiac.targets.aws:SPEC"),
}
"""The specs, by name. Between equal prices, placement prefers the earlier target."""

TARGET_NAMES = tuple(TARGETS)


def spec_for(cloud: str) -> TargetSpec:
    return TARGETS[cloud].load()


def find_spec(cloud: str | None) -> TargetSpec | None:
    """Return the spec of `cloud`, or None if skyiac cannot deploy to it."""
    return spec_for(cloud) if cloud is not None and cloud in TARGETS else None


def all_specs() -> list[TargetSpec]:
    return [spec_for(name) for name in TARGETS]


def canonical_cloud(spelling: str) -> str:
    """Return a cloud's name in lower case, with an alias resolved."""
    lower = spelling.lower()
    return next((spec.name for spec in all_specs() if lower in spec.aliases), lower)


def state_checks_for(cloud: str | None) -> StateChecks:
    spec = find_spec(cloud)
    return spec.state_checks.load() if spec and spec.state_checks else StateChecks()
