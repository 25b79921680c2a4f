"""The reasons that a real cluster gives for a pod that cannot start."""

import pytest

from skyiac.errors import SkyiacError
from tests.rig.kubernetes import stateful_sets

NEVER_STARTED = {"startupProbe": {"exec": {"command": ["false"]}, "failureThreshold": 1000}}
AT_ONCE = {"scheduling": 0, "admission": 0, "refused": 2}


def failure_of(pod):
    with pytest.raises(SkyiacError) as raised:
        pod.wait(AT_ONCE, print)
    return raised.value


@pytest.mark.parametrize(
    ("container", "pod", "code", "words"),
    [
        ({"resources": {"requests": {"cpu": "999"}}}, {}, "unschedulable", "1 Insufficient cpu"),
        ({}, {"nodeSelector": {"no": "such"}}, "unschedulable", "didn't match Pod's node affinity/selector"),
        ({}, {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}, "not-admitted", "kueue.x-k8s.io/admission"),
        ({"image": "localhost/absent:1"}, {}, "image-pull", "localhost/absent:1"),
        ({"command": ["sh", "-c", "echo no licence; exit 3"], **NEVER_STARTED}, {}, "crash-loop", "no licence"),
        (
            {"command": ["python3", "-c", "b'x' * 2**30"], "resources": {"limits": {"memory": "50Mi"}}} | NEVER_STARTED,
            {},
            "out-of-memory",
            "OOMKilled",
        ),
        ({"envFrom": [{"secretRef": {"name": "absent"}}]}, {}, "container-error", 'secret "absent" not found'),
        (
            {"volumeMounts": [{"name": "v", "mountPath": "/v"}]},
            {"volumes": [{"name": "v", "configMap": {"name": "absent"}}]},
            "pod-stuck",
            'configmap "absent" not found',
        ),
        ({}, {"serviceAccountName": "absent"}, "pod-rejected", 'serviceaccount "absent" not found'),
    ],
    ids=["too-large", "no-node", "gated", "image", "crash", "memory", "secret", "mount", "account"],
)
def test_the_clusters_own_reason_is_given(kube, container, pod, code, words):
    failure = failure_of(stateful_sets.start(kube, container, pod))
    assert (failure.code, words in failure.message) == (code, True), failure.message


def test_a_claim_on_an_unknown_storage_class_is_named(kube):
    spec = {"storageClassName": "absent", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
    kube.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    failure = failure_of(stateful_sets.start(kube, pod={"volumes": volumes}))
    assert "its claim data has no volume" in failure.message
    assert '"absent" not found' in failure.message


def test_a_full_quota_is_reported_and_waiting_again_succeeds_once_it_has_room(kube):
    kube.kubectl("create", "quota", "small", "--hard=pods=0")
    kube.kubectl("wait", "quota/small", "--for=jsonpath={.status.hard.pods}=0")
    pod = stateful_sets.start(kube)
    failure = failure_of(pod)
    assert (failure.code, "exceeded quota: small" in failure.message) == ("quota-exceeded", True)

    kube.kubectl("delete", "quota", "small")
    assert pod.wait({}, print)["status"]["phase"] == "Running"
