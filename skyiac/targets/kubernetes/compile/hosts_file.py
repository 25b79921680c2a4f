"""Gives the pods of a job group an `/etc/hosts` that their own user can write.

The kubelet's belongs to root. Cluster DNS could serve `TASK-0.GROUP` only from StatefulSets that are named after the
tasks alone, which two groups in a namespace could not both have.
"""

from skyiac.targets.kubernetes.compile import startup
from skyiac.targets.kubernetes.compile.patch import patched
from skyiac.targets.kubernetes.compile.sections import Manifest

_VOLUME, _DIRECTORY = "hosts", "/skyiac/hosts"
_AMOUNTS = {"cpu": "10m", "memory": "32Mi"}


def with_writable_hosts(template: Manifest) -> Manifest:
    """An init container copies the kubelet's file, as the task's user. That copy is then mounted in its place."""
    own = template["spec"]["containers"][0]
    copier = {
        "name": "skyiac-hosts",
        **{field: own[field] for field in ("image", "imagePullPolicy", "securityContext") if field in own},
        "command": ["/bin/sh", "-c", f"cat /etc/hosts >{_DIRECTORY}/hosts"],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": {"requests": _AMOUNTS, "limits": _AMOUNTS | {"cpu": "500m"}},  # A quota may demand both.
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": _VOLUME, "mountPath": _DIRECTORY}],
    }
    mount = {"name": _VOLUME, "mountPath": "/etc/hosts", "subPath": "hosts"}
    spec = {
        "initContainers": [copier],
        "containers": [{"name": startup.CONTAINER, "volumeMounts": [mount]}],
        "volumes": [{"name": _VOLUME, "emptyDir": {}}],
    }
    result: Manifest = patched(template, {"spec": spec})
    return result
