"""The plugin's resources, by type token. Each is imported when the engine first asks for it."""

from skyiac.tokens import AGENT, JOB, RECORD

RESOURCES = {
    RECORD: "skyiac.provider.record:Record",
    AGENT: "skyiac.provider.agent:Agent",
    JOB: "skyiac.provider.job:Job",
    "skyiac:local:Node": "skyiac.provider.local.node:LocalNode",
    "skyiac:local:Directory": "skyiac.provider.local.directory:Directory",
}
