import pytest

from tests.rig.contract import Contract, Target


class Gcp(Target):
    infra = "gcp/us-central1"

    def __init__(self, project):
        self._project = project

    def volume(self, name):
        return {"name": name, "type": "gcp-disk", "infra": "gcp/us-central1/us-central1-b", "size": "10Gi"}

    def delete_head(self, cluster):
        with self._project.lock:
            self._project.delete(self._project.path_of(cluster))

    def leftovers(self):
        return list(self._project.resources)


class TestGcp(Contract):
    @pytest.fixture
    def target(self, project):
        return Gcp(project)
