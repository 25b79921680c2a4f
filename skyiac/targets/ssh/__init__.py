"""SSH node pools."""

from skyiac.targets.common import HOST_PATH_CONFIG
from skyiac.targets.spec import Lazy, TargetSpec

SPEC = TargetSpec(
    name="ssh",
    config=Lazy("skyiac.targets.ssh.config:SshConfig"),
    compiler=Lazy("skyiac.targets.ssh.compile.target:TARGET"),
    discovery=Lazy("skyiac.targets.ssh.discover:DISCOVERY"),
    resources=Lazy("skyiac.targets.ssh.resources:RESOURCES"),
    hosting=Lazy("skyiac.targets.ssh.hosting:HOSTING"),
    plugin_resources={
        "skyiac:ssh:Node": Lazy("skyiac.targets.ssh.provider.node:HostNode"),
        "skyiac:ssh:Peers": Lazy("skyiac.targets.ssh.provider.peers:Peers"),
        "skyiac:ssh:Directory": Lazy("skyiac.targets.ssh.provider.directory:PoolDirectory"),
    },
    region_placeholder="POOL",
    skypilot_region_prefix="ssh-",
    volume_types={"local-dir": ["host_path"]},
    volume_config=[HOST_PATH_CONFIG],
    own_access="each user's own SSH key on the hosts of a pool",
    files=[Lazy("skyiac.targets.ssh.pool_file:POOL_FILE")],
)
