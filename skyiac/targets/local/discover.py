"""Discovery for this machine."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from skyiac.client.agent import Device
from skyiac.client.claims import claims_here
from skyiac.client.install import bubblewrap_problem, detect
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.home import skyiac_home
from skyiac.loader.labelled import Labelled
from skyiac.loader.targets import Discovery
from skyiac.targets.local.compile import GpuClaim, LocalFacts, declared_accelerators
from skyiac.targets.local.config import LocalConfig


class LocalDiscovery(Discovery[LocalFacts]):
    def is_enabled(self, config: Config) -> bool:
        return True

    def discover(self, config: Config, places: Sequence[Infra]) -> LocalFacts:
        declared, detected = config.section(LocalConfig), detect()
        devices = Counter(device.name for device in detected.devices)
        return LocalFacts(
            cpus=declared.cpus or detected.cpus,
            memory_gib=declared.memory or detected.memory_gib,
            accelerators=devices if (offered := declared_accelerators(config)) is None else offered,
            bubblewrap_problem=bubblewrap_problem(),
            claims=list(_claims_on(detected.devices)),
        )

    def labelled(self, config: Config, places: Sequence[Infra]) -> Iterator[Labelled]:
        for node in skyiac_home().glob("nodes/*"):
            if named := re.fullmatch(r".+-([0-9a-f]{12})-\d+", node.name):
                ending = f"end the processes that name it, then: rm -r {shlex.quote(str(node))}"
                yield Labelled("local", "node", node.name, named[1], ending)
        for mark in skyiac_home().glob("volumes/*/owner"):
            yield Labelled(
                "local", "local-dir", mark.parent.name, mark.read_text(), f"rm -r {shlex.quote(str(mark.parent))}"
            )


def _claims_on(devices: Sequence[Device]) -> Iterator[GpuClaim]:
    for node, claim in claims_here().items() if devices else ():
        held = Counter(device.name for device in devices if str(device.id) in claim["devices"])
        yield GpuClaim(claim["cluster"], claim["user"], held, (skyiac_home() / "nodes" / node).is_dir())


DISCOVERY = LocalDiscovery()
