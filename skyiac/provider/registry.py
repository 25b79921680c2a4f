"""The plugin's resources, by type token. Each is imported when the engine first asks for it."""

from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Resource
from skyiac.targets import TARGET_NAMES
from skyiac.tokens import AGENT, BUCKET, JOB, RECORD
from skyiac.version import VERSION


def _of_target(name: str) -> dict[str, str]:
    """A target's package may list its own in a `RESOURCES` like this one."""
    package = f"skyiac.targets.{name}.provider"
    return getattr(import_module(package), "RESOURCES", {}) if find_spec(package) else {}


RESOURCES = {
    **{token: path for name in TARGET_NAMES for token, path in _of_target(name).items()},
    RECORD: "skyiac.provider.record:Record",
    AGENT: "skyiac.provider.agent:Agent",
    JOB: "skyiac.provider.job:Job",
    BUCKET: "skyiac.provider.bucket:Bucket",
    "skyiac:local:Node": "skyiac.targets.local.provider.node:LocalNode",
    "skyiac:local:Directory": "skyiac.targets.local.provider.directory:Directory",
    "skyiac:kubernetes:Reservation": "skyiac.targets.kubernetes.provider.reservation:Reservation",
    "skyiac:kubernetes:Keys": "skyiac.targets.kubernetes.provider.keys:Keys",
    "skyiac:kubernetes:Node": "skyiac.targets.kubernetes.provider.node:PodNode",
    "skyiac:kubernetes:Endpoints": "skyiac.targets.kubernetes.provider.endpoints:Endpoints",
    "skyiac:ssh:Node": "skyiac.targets.ssh.provider.node:HostNode",
    "skyiac:ssh:Peers": "skyiac.targets.ssh.provider.peers:Peers",
    "skyiac:ssh:Directory": "skyiac.targets.ssh.provider.directory:PoolDirectory",
    "skyiac:vm:Key": "skyiac.targets.common.provider.key:Key",
    "skyiac:vm:Login": "skyiac.targets.common.provider.login:Login",
}


def load_for(cloud: str) -> None:
    """Import what a cluster there is likely to need. A missing SDK is reported when its resource is asked for."""
    for token in (RECORD, AGENT, JOB, *(token for token in RESOURCES if token.startswith(f"skyiac:{cloud}:"))):
        with suppress(SkyiacError):
            resource_type(token)


def resource_type(token: str) -> type[Resource[Any, Any]]:
    if token not in RESOURCES:
        raise SkyiacError("unknown-resource", f"skyiac {VERSION} has no resource {token}", "upgrade skyiac")
    module, name = RESOURCES[token].split(":")
    try:
        found: type[Resource[Any, Any]] = getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        if (sdk := (error.name or "").partition(".")[0]) not in TARGET_NAMES:
            raise
        message = f"{token} needs the SDK of {sdk}, which is not installed"
        raise SkyiacError("missing-sdk", message, f"pip install 'skyiac[{sdk}]'") from None
    return found
