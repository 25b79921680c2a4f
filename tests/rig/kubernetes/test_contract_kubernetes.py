import pytest

from tests.rig import groups
from tests.rig.contract import Contract, Target
from tests.rig.kubernetes.cluster import built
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


@pytest.fixture(scope="session")
def current_engine():
    return built("engine") / "pulumi"


class TestKubernetes(Contract):
    """On a current engine, as users have. All other tests run on conda-forge's older one."""

    @pytest.fixture
    def target(self, user, kube, current_engine, monkeypatch):
        monkeypatch.setenv("SKYIAC_PULUMI", str(current_engine))
        return Kubernetes(kube)

    @pytest.mark.full
    def test_a_job_groups_replaced_pod_keeps_its_name_with_no_controller(self, skyiac, target, kube):
        skyiac("up", groups.write_group(skyiac, target, addresses=2), "-y", "-d")
        eventually(lambda: "the server of rl 1" in skyiac("logs", groups.CLIENT, "--no-follow", code=None).out, 120)

        kube.kubectl("delete", "pod", *(name for name in kube.names("pods") if "server" in name))

        skyiac.await_status(groups.CLIENT, 1, "SUCCEEDED")
