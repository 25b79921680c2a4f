import pytest

from tests.rig.contract import Contract, Target


class Pool(Target):
    infra = "ssh/lab"
    resources = {"accelerators": "L4:1"}  # noqa: RUF012

    def __init__(self, lab):
        self._lab = lab

    def volume(self, name):
        return {"name": name, "type": "local-dir", "infra": self.infra, "size": "1Gi"}

    def delete_head(self, cluster):
        for host in self._lab.hosts:
            host.run(f"rm -rf .skyiac-pool/nodes/{cluster}-*-0", "alice")

    def leftovers(self):
        return self._lab.leftovers()


class TestPool(Contract):
    @pytest.fixture
    def target(self, lab, skyiac):
        lab.write_pool()
        return Pool(lab)
