"""Bare StatefulSets, for the tests of what lies below the compiler."""

from skyiac.remote.kubernetes.api import Api
from skyiac.remote.kubernetes.pods import PodSet
from tests.rig.kubernetes.cluster import CONTEXT, IMAGE


def start(kube, container=(), pod=(), replicas=1):
    main = {"name": "task", "image": IMAGE, "command": ["sleep", "3600"], **dict(container)}
    main["terminationMessagePolicy"] = "FallbackToLogsOnError"
    template = {
        "metadata": {"labels": {"app": "plain"}},
        "spec": {"terminationGracePeriodSeconds": 1, "containers": [main], **dict(pod)},
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "plain"}}, "template": template}
    kube.apply({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "plain"}, "spec": spec})
    return PodSet(Api.of(CONTEXT), kube.namespace, "plain")
