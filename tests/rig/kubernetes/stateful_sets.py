"""Bare StatefulSets, for the tests of what lies below the compiler."""

from skyiac.remote.kubernetes.pod import Pod
from tests.rig.kubernetes.cluster import CONTEXT, IMAGE


def start(kube, container=(), pod=()):
    main = {"name": "task", "image": IMAGE, "command": ["sleep", "3600"], **dict(container)}
    main["terminationMessagePolicy"] = "FallbackToLogsOnError"
    template = {
        "metadata": {"labels": {"app": "plain"}},
        "spec": {"terminationGracePeriodSeconds": 1, "containers": [main], **dict(pod)},
    }
    spec = {"selector": {"matchLabels": {"app": "plain"}}, "template": template}
    kube.apply({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "plain"}, "spec": spec})
    return Pod(CONTEXT, kube.namespace, "plain", 0, "task", "python3")
