import pytest

from tests.rig.contract import Contract, Target
from tests.support.waiting import eventually


class Kubernetes(Target):
    infra = "k8s"

    def __init__(self, kube):
        self._kube = kube

    def volume(self, name):
        return {"name": name, "type": "k8s-pvc", "infra": "k8s", "size": "1Gi"}

    def delete_head(self, cluster):
        self._kube.kubectl("delete", f"pvc/state-{cluster}-0", f"pod/{cluster}-0")
        eventually(lambda: f"state-{cluster}-0" in self._kube.names("pvc"))

    def leftovers(self):
        return self._kube.leftovers()


class TestKubernetes(Contract):
    @pytest.fixture
    def target(self, user, kube):
        return Kubernetes(kube)
