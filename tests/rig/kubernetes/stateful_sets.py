"""Bare StatefulSets, for the tests of what lies below the compiler."""

from skyiac.targets.kubernetes.api.client import path_of
from skyiac.targets.kubernetes.api.pod import Pod
from tests.rig.kubernetes.cluster import CONTEXT, IMAGE


def start(kube, container=(), pod=(), name="plain"):
    main = {"name": "task", "image": IMAGE, "command": ["sleep", "3600"], **dict(container)}
    main["terminationMessagePolicy"] = "FallbackToLogsOnError"
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"terminationGracePeriodSeconds": 1, "containers": [main], **dict(pod)},
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    kube.request("POST", path_of("statefulsets", kube.namespace), {"metadata": {"name": name}, "spec": spec})
    return Pod(CONTEXT, kube.namespace, name, 0, "task", "python3")
