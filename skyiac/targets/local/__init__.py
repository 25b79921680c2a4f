"""This machine."""

from skyiac.targets.common import HOST_PATH_CONFIG
from skyiac.targets.spec import Lazy, TargetSpec

SPEC = TargetSpec(
    name="local",
    config=Lazy("skyiac.targets.local.config:LocalConfig"),
    compiler=Lazy("skyiac.targets.local.compile:TARGET"),
    discovery=Lazy("skyiac.targets.local.discover:DISCOVERY"),
    resources=Lazy("skyiac.targets.local.resources:RESOURCES"),
    plugin_resources={
        "skyiac:local:Node": Lazy("skyiac.targets.local.provider.node:LocalNode"),
        "skyiac:local:Directory": Lazy("skyiac.targets.local.provider.directory:Directory"),
    },
    is_this_machine=True,
    volume_types={"local-dir": ["host_path"]},
    volume_config=[HOST_PATH_CONFIG],
    transports={"local": Lazy("skyiac.targets.local.transport:connect")},
    state_checks=Lazy("skyiac.targets.local.state_checks:STATE_CHECKS"),
)
