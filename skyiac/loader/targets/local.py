"""What this machine offers."""

from collections import Counter
from collections.abc import Sequence

from skyiac.client.install import bubblewrap_problem, detect
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.targets.local import LocalFacts, declared_accelerators


def is_enabled(config: Config) -> bool:
    return True


def discover(config: Config, places: Sequence[Infra]) -> LocalFacts:
    declared, detected = config.local, detect()
    devices = Counter(device.name for device in detected.devices)
    return LocalFacts(
        cpus=declared.cpus or detected.cpus,
        memory_gib=declared.memory or detected.memory_gib,
        accelerators=devices if (offered := declared_accelerators(config)) is None else offered,
        bubblewrap_problem=bubblewrap_problem(),
    )
