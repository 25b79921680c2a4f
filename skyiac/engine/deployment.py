"""A stack's state, which Pulumi calls a deployment. The quick commands read it, so it needs no pydantic and no SDK.

Keys that skyiac does not use are kept in `other`, so that a state which is edited and imported loses nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any

from skyiac.engine.secrets import Encryption, provider_state, without_secrets
from skyiac.engine.urns import ROOT, name_of, root_urn
from skyiac.errors import SkyiacError

Json = dict[str, Any]

_PLAIN_VERSION = 3
_VERSIONS = (_PLAIN_VERSION, 4)
"""Version 4 is version 3 with a list of the features that a reader must know."""
_FEATURES = frozenset({"refreshBeforeUpdate", "replaceWith", "taint"})
"""Each of these only adds a key to a resource, which the engine acts on and its preview shows."""
_RESOURCE_KEYS = {
    "urn": "urn",
    "type": "type",
    "id": "id",
    "custom": "is_custom",
    "inputs": "inputs",
    "outputs": "outputs",
    "parent": "parent",
    "provider": "provider",
    "dependencies": "dependencies",
    "delete": "is_replaced",
    "pendingReplacement": "awaits_replacement",
    "retainOnDelete": "retain_on_delete",
    "initErrors": "init_errors",
}
_SETTINGS = {"salt": "encryptionsalt", "url": "secretsprovider", "encryptedkey": "encryptedkey"}


class UnknownFormatError(SkyiacError):
    def __init__(self, stack: str, what: str) -> None:
        hint = "upgrade skyiac; another release of Pulumi wrote it, and it is left as it is"
        super().__init__("unknown-state-format", f"the state of {stack} has {what}, which skyiac does not know", hint)


@dataclass(frozen=True)
class Resource:
    urn: str
    type: str
    id: str | None = None
    is_custom: bool = False
    """Whether a plugin manages it. The others only group resources."""
    inputs: Json = field(default_factory=dict)
    outputs: Json = field(default_factory=dict)
    parent: str | None = None
    provider: str | None = None
    dependencies: Sequence[str] = ()
    is_replaced: bool = False
    """Whether its replacement exists, under the same URN, and it is yet to be deleted."""
    awaits_replacement: bool = False
    """Whether it was deleted, and its replacement is yet to be created."""
    retain_on_delete: bool = False
    init_errors: Sequence[str] = ()
    """Why its creation is incomplete. The next `up` updates it."""
    other: Json = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return name_of(self.urn)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Resource":
        known = {name: stored[key] for key, name in _RESOURCE_KEYS.items() if stored.get(key)}
        return cls(**known, other={key: value for key, value in stored.items() if key not in _RESOURCE_KEYS})

    def to_json(self) -> Json:
        known = {key: value for key, name in _RESOURCE_KEYS.items() if (value := vars(self)[name])}
        return known | {"custom": self.is_custom} | self.other

    def without_secrets(self) -> "Resource":
        return Resource.from_json(without_secrets(self.to_json()))


@dataclass(frozen=True)
class Operation:
    """A step that was begun by an engine which is still running, or was killed."""

    kind: str
    resource: Resource
    other: Json = field(default_factory=dict, repr=False)

    @property
    def is_creation(self) -> bool:
        return self.kind == "creating"

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Operation":
        other = dict(stored)
        return cls(other.pop("type"), Resource.from_json(other.pop("resource")), other)

    def to_json(self) -> Json:
        return {"type": self.kind, "resource": self.resource.to_json()} | self.other


@dataclass(frozen=True)
class Deployment:
    resources: tuple[Resource, ...] = ()
    pending: tuple[Operation, ...] = ()
    secrets_provider: Json | None = None
    version: int = _PLAIN_VERSION
    features: tuple[str, ...] = ()
    other: Json = field(default_factory=dict, repr=False)

    @classmethod
    def of_outputs(cls, project: str, stack: str, outputs: Json) -> "Deployment":
        """Returns a state that holds only `outputs`. It has the current time, by which a listing shows a change."""
        manifest = {"time": datetime.now(timezone.utc).isoformat(), "magic": "", "version": ""}
        return cls((Resource(root_urn(project, stack), ROOT, outputs=outputs),), other={"manifest": manifest})

    def encrypted_with(self, encryption: Encryption) -> "Deployment":
        """Returns a state whose secrets an import encrypts anew. Its time is now, by which a listing shows a change."""
        manifest = (self.other.get("manifest") or {}) | {"time": datetime.now(timezone.utc).isoformat()}
        return replace(self, secrets_provider=provider_state(encryption), other=self.other | {"manifest": manifest})

    def find(self, type_token: str) -> Resource | None:
        """Returns the first resource of a type that has not been replaced."""
        return next((each for each in self.resources if each.type == type_token and not each.is_replaced), None)

    @property
    def outputs(self) -> Json:
        return root.outputs if (root := self.find(ROOT)) else {}

    @property
    def encryption(self) -> Encryption:
        stored = (self.secrets_provider or {}).get("state") or {}
        return {setting: stored[key] for key, setting in _SETTINGS.items() if stored.get(key)}

    @classmethod
    def from_json(cls, exported: Mapping[str, Any], stack: str) -> "Deployment":
        """Reads what `pulumi stack export` prints. Raises `UnknownFormatError` for what might be misread."""
        version, features = require_known_format(exported, stack)
        other = dict(exported["deployment"] or {})
        resources = tuple(map(Resource.from_json, other.pop("resources", None) or ()))
        pending = tuple(map(Operation.from_json, other.pop("pending_operations", None) or ()))
        return cls(resources, pending, other.pop("secrets_providers", None), version, features, other)

    def to_json(self) -> Json:
        known = {
            "secrets_providers": self.secrets_provider,
            "resources": [each.to_json() for each in self.resources],
            "pending_operations": [each.to_json() for each in self.pending],
        }
        features = {"features": list(self.features)} if self.features else {}
        deployment = self.other | {key: value for key, value in known.items() if value}
        return {"version": self.version, **features, "deployment": deployment}


def require_known_format(envelope: Mapping[str, Any], stack: str) -> tuple[int, tuple[str, ...]]:
    """Returns the version and features of an export or a checkpoint. The first release's mirrors have no version."""
    version, features = envelope.get("version", _PLAIN_VERSION), tuple(envelope.get("features") or ())
    if version not in _VERSIONS:
        raise UnknownFormatError(stack, f"format version {version}")
    if unknown := sorted(set(features) - _FEATURES):
        raise UnknownFormatError(stack, f"the feature {' and '.join(unknown)}")
    return version, features
