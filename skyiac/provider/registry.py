"""The plugin's resources, by type token. Each is imported when the engine first asks for it."""

from skyiac.tokens import AGENT, JOB, RECORD

RESOURCES = {
    RECORD: "skyiac.provider.record:Record",
    AGENT: "skyiac.provider.agent:Agent",
    JOB: "skyiac.provider.job:Job",
    "skyiac:local:Node": "skyiac.provider.local.node:LocalNode",
    "skyiac:local:Directory": "skyiac.provider.local.directory:Directory",
    "skyiac:kubernetes:Reservation": "skyiac.provider.kubernetes.reservation:Reservation",
    "skyiac:kubernetes:Keys": "skyiac.provider.kubernetes.keys:Keys",
    "skyiac:kubernetes:Node": "skyiac.provider.kubernetes.node:PodNode",
    "skyiac:kubernetes:Endpoints": "skyiac.provider.kubernetes.endpoints:Endpoints",
}
