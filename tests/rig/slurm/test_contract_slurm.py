import pytest

from tests.rig.contract import Contract, Target


class Slurm(Target):
    infra = "slurm/lab"
    resources = {"accelerators": "H100:1"}  # noqa: RUF012
    most_nodes = 2
    connects_clusters = resizes = serves = False

    def __init__(self, site):
        self._site = site

    def volume(self, name):
        return {"name": name, "type": "local-dir", "infra": self.infra, "size": "1Gi"}

    def delete_head(self, cluster):
        remove = f"mv .skyiac-slurm/clusters/{cluster}-* lost; until rm -rf lost; do :; done"
        self._site.run(f"scancel --me; {remove}", user="alice")

    def leftovers(self):
        return self._site.leftovers()


class TestSlurm(Contract):
    @pytest.fixture
    def target(self, site):
        return Slurm(site)
