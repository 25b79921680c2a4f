"""The plugin's resources, by type token. Each is imported when the engine first asks for it."""

import threading
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Resource
from skyiac.targets import all_specs
from skyiac.targets.spec import Lazy
from skyiac.tokens import AGENT, BUCKET, COMPONENT_RECORD, JOB, RECORD, REMOVAL_GUARD, REPLICA_SET, ROUTES, SERVICE_KEYS
from skyiac.version import VERSION

_GENERIC: dict[str, Lazy[type[Resource[Any, Any]]]] = {
    RECORD: Lazy("skyiac.provider.record:Record"),
    COMPONENT_RECORD: Lazy("skyiac.provider.component_record:ComponentRecord"),
    REMOVAL_GUARD: Lazy("skyiac.provider.removal_guard:RemovalGuard"),
    AGENT: Lazy("skyiac.provider.agent:Agent"),
    JOB: Lazy("skyiac.provider.job:Job"),
    BUCKET: Lazy("skyiac.provider.bucket:Bucket"),
    SERVICE_KEYS: Lazy("skyiac.provider.service.keys:ServiceKeys"),
    REPLICA_SET: Lazy("skyiac.provider.service.replica_set:ReplicaSet"),
    ROUTES: Lazy("skyiac.provider.service.routes:Routes"),
}
_SPEC_OF_TOKEN = {token: spec for spec in all_specs() for token in spec.plugin_resources}
TYPE_TOKENS = (*_GENERIC, *_SPEC_OF_TOKEN)
importing = threading.Lock()  # Each call has a thread, and threads that import at once can see half-run modules.


def resource_type(token: str) -> type[Resource[Any, Any]]:
    with importing:
        if token in _GENERIC:
            return _GENERIC[token].load()
        if spec := _SPEC_OF_TOKEN.get(token):
            return spec.load(spec.plugin_resources[token])
    raise SkyiacError("unknown-resource", f"skyiac {VERSION} has no resource {token}", "upgrade skyiac")
