"""Slurm clusters."""

from skyiac.targets.common import HOST_PATH_CONFIG
from skyiac.targets.spec import Lazy, TargetSpec

SPEC = TargetSpec(
    name="slurm",
    config=Lazy("skyiac.targets.slurm.config:SlurmConfig"),
    compiler=Lazy("skyiac.targets.slurm.compile.target:TARGET"),
    discovery=Lazy("skyiac.targets.slurm.discover:DISCOVERY"),
    resources=Lazy("skyiac.targets.slurm.resources:RESOURCES"),
    plugin_resources={
        "skyiac:slurm:Allocation": Lazy("skyiac.targets.slurm.provider.allocation:Allocation"),
        "skyiac:slurm:Directory": Lazy("skyiac.targets.slurm.provider.directory:SharedDirectory"),
    },
    example_region="CLUSTER/PARTITION",
    may_be_pending=True,
    volume_types={"local-dir": ["host_path"]},
    volume_config=[HOST_PATH_CONFIG],
    transports={
        "slurm": Lazy("skyiac.targets.slurm.api.transport:connect"),
        "slurm-login": Lazy("skyiac.targets.slurm.api.login:connect"),
    },
    state_checks=Lazy("skyiac.targets.slurm.api.login:STATE_CHECKS"),
    own_access="the account on the Slurm cluster, and the allocation's certificate in its directory",
    path_variables=("SLURM_CONF",),
)
