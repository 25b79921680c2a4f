"""The rights of the hosted controller's pod: those that it takes to manage clusters in its own namespace."""

from skyiac.targets.kubernetes.compile.metadata import CommonMetadata
from skyiac.targets.kubernetes.compile.sections import Manifest
from skyiac.targets.kubernetes.config import ContextConfig

_RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]
_MANAGE = [*_READ, "create", "patch", "delete"]
_RULES = [
    ("", ["configmaps", "persistentvolumeclaims", "secrets", "serviceaccounts", "services"], _MANAGE),
    ("apps", ["statefulsets"], _MANAGE),
    ("", ["pods", "events"], _READ),
    ("", ["pods/exec"], ["get", "create"]),
    ("networking.k8s.io", ["networkpolicies"], _MANAGE),  # For the replicas of services.
    # For clusters with autostop. Kubernetes lets nobody grant a right that they lack.
    (_RBAC, ["roles", "rolebindings"], _MANAGE),
    ("apps", ["statefulsets/scale"], ["patch"]),
]


def role_objects(name: str, namespace: str, common: CommonMetadata, config: ContextConfig) -> list[Manifest]:
    """Return a Role, and its binding to the service account `name`."""
    rules = _RULES + [("networking.k8s.io", ["ingresses"], _MANAGE)] * (config.ports == "ingress")
    role = [{"apiGroups": [group], "resources": resources, "verbs": verbs} for group, resources, verbs in rules]
    subject = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
    reference = {"apiGroup": _RBAC, "kind": "Role", "name": name}
    objects = (
        common.object("Role", name, rules=role),
        common.object("RoleBinding", name, roleRef=reference, subjects=[subject]),
    )
    return [each | {"apiVersion": f"{_RBAC}/v1"} for each in objects]
