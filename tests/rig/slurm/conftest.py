import pytest

from tests.rig.slurm.site import running_site
from tests.support.waiting import eventually


@pytest.fixture(scope="package")
def running():
    with running_site() as site:
        yield site


@pytest.fixture
def site(running, skyiac):
    """The cluster as `slurm/lab`, for an ordinary user. Whatever the test leaves is taken down."""
    running.write_config()
    yield running
    skyiac("down", "*", "-y", code=None)
    skyiac("volumes", "delete", "*", "-y", code=None)
    eventually(lambda: not running.leftovers())
