"""The plugin's resources, by type token. Each is imported when the engine first asks for it."""

from typing import Any

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Resource
from skyiac.targets import all_specs
from skyiac.targets.spec import Lazy
from skyiac.tokens import AGENT, BUCKET, JOB, RECORD
from skyiac.version import VERSION

_GENERIC: dict[str, Lazy[type[Resource[Any, Any]]]] = {
    RECORD: Lazy("skyiac.provider.record:Record"),
    AGENT: Lazy("skyiac.provider.agent:Agent"),
    JOB: Lazy("skyiac.provider.job:Job"),
    BUCKET: Lazy("skyiac.provider.bucket:Bucket"),
}
_SPEC_OF_TOKEN = {token: spec for spec in all_specs() for token in spec.plugin_resources}
TYPE_TOKENS = (*_GENERIC, *_SPEC_OF_TOKEN)


def resource_type(token: str) -> type[Resource[Any, Any]]:
    if token in _GENERIC:
        return _GENERIC[token].load()
    if spec := _SPEC_OF_TOKEN.get(token):
        return spec.load(spec.plugin_resources[token])
    raise SkyiacError("unknown-resource", f"skyiac {VERSION} has no resource {token}", "upgrade skyiac")
