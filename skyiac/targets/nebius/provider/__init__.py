"""Nebius's resources. Each is found by its name, and is skyiac's only if it carries the stack's label."""

RESOURCES = {
    "skyiac:nebius:Subnet": "skyiac.targets.nebius.provider.network:Subnet",
    "skyiac:nebius:SecurityGroup": "skyiac.targets.nebius.provider.network:SecurityGroup",
    "skyiac:nebius:GpuCluster": "skyiac.targets.nebius.provider.network:GpuCluster",
    "skyiac:nebius:Instance": "skyiac.targets.nebius.provider.instance:Instance",
    "skyiac:nebius:Filesystem": "skyiac.targets.nebius.provider.filesystem:Filesystem",
}
