import pytest

from tests.rig.hosts.lab import running_lab


@pytest.fixture(scope="package")
def lab():
    with running_lab() as lab:
        yield lab


@pytest.fixture
def host(lab):
    return lab.hosts[0]
