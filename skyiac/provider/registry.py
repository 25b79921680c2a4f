"""The plugin's resources, by type token. Each is imported when the engine first asks for it."""

from skyiac.tokens import AGENT, BUCKET, JOB, RECORD

RESOURCES = {
    RECORD: "skyiac.provider.record:Record",
    AGENT: "skyiac.provider.agent:Agent",
    JOB: "skyiac.provider.job:Job",
    BUCKET: "skyiac.provider.bucket:Bucket",
    "skyiac:local:Node": "skyiac.provider.local.node:LocalNode",
    "skyiac:local:Directory": "skyiac.provider.local.directory:Directory",
    "skyiac:kubernetes:Reservation": "skyiac.provider.kubernetes.reservation:Reservation",
    "skyiac:kubernetes:Keys": "skyiac.provider.kubernetes.keys:Keys",
    "skyiac:kubernetes:Node": "skyiac.provider.kubernetes.node:PodNode",
    "skyiac:kubernetes:Endpoints": "skyiac.provider.kubernetes.endpoints:Endpoints",
    "skyiac:ssh:Node": "skyiac.provider.pool.node:HostNode",
    "skyiac:ssh:Directory": "skyiac.provider.pool.directory:PoolDirectory",
    "skyiac:vm:Key": "skyiac.provider.vm.key:Key",
    "skyiac:vm:Login": "skyiac.provider.vm.login:Login",
    "skyiac:nebius:Subnet": "skyiac.provider.nebius.network:Subnet",
    "skyiac:nebius:SecurityGroup": "skyiac.provider.nebius.network:SecurityGroup",
    "skyiac:nebius:GpuCluster": "skyiac.provider.nebius.network:GpuCluster",
    "skyiac:nebius:Instance": "skyiac.provider.nebius.instance:Instance",
    "skyiac:nebius:Filesystem": "skyiac.provider.nebius.filesystem:Filesystem",
    "skyiac:runpod:Pod": "skyiac.provider.runpod.pod:Pod",
    "skyiac:runpod:NetworkVolume": "skyiac.provider.runpod.volume:NetworkVolume",
}
