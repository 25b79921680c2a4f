import pytest

from tests.rig.contract import Contract, Target


class Account(Target):
    infra = "runpod"
    most_nodes = 1
    connects_clusters = False

    def __init__(self, runpod):
        self._runpod = runpod

    def volume(self, name):
        return {"name": name, "type": "runpod-network-volume", "infra": "runpod/US/US-TX-3", "size": "10GB"}

    def delete_head(self, cluster):
        (pod,) = self._runpod.pods.values()
        self._runpod.remove(pod)

    def leftovers(self):
        return self._runpod.leftovers()


class TestRunpod(Contract):
    @pytest.fixture
    def target(self, runpod):
        return Account(runpod)
