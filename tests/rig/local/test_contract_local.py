import pytest

from tests.rig import groups
from tests.rig.contract import Contract, Target
from tests.support.lifetime import lose
from tests.support.processes import processes_under


class Local(Target):
    infra = "local"

    def __init__(self, home):
        self._home = home

    def volume(self, name):
        return {"name": name, "type": "local-dir", "infra": "local", "size": "1Gi"}

    def delete_head(self, cluster):
        lose(*self._home.glob(f"nodes/{cluster}-*-0"))

    def leftovers(self):
        return [*self._home.glob("nodes/*"), *self._home.glob("volumes/*"), *processes_under(self._home)]


class TestLocal(Contract):
    @pytest.fixture
    def target(self, skyiac):
        return Local(skyiac.home)

    def test_a_job_group_runs_together_and_ends_its_bill(self, skyiac, target):
        """Here it is in the default tier."""
        groups.a_detached_group_finds_its_peers_and_ends_with_its_primary(skyiac, target)
