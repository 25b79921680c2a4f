import pytest

from tests.rig.contract import Contract, Target


class Tenant(Target):
    infra = "nebius"

    def __init__(self, nebius):
        self._nebius = nebius

    def volume(self, name):
        return {"name": name, "type": "nebius-filesystem", "infra": "nebius/eu-north1", "size": "10Gi"}

    def delete_head(self, cluster):
        self._nebius.remove(self._nebius.only("Instance"))

    def leftovers(self):
        return self._nebius.leftovers()


class TestNebius(Contract):
    @pytest.fixture
    def target(self, nebius):
        return Tenant(nebius)
