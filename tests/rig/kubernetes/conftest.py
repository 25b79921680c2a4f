from pathlib import Path

import pytest

from tests.rig.kubernetes.cluster import running_cluster


@pytest.fixture(scope="session")
def cluster():
    with running_cluster() as running:
        yield running


@pytest.fixture
def kube(cluster, _own_home):
    """A new namespace, which the test's `~/.kube/config` selects."""
    with cluster.new_namespace() as inside:
        inside.kubeconfig(Path.home() / ".kube/config")
        yield inside
