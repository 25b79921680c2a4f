from contextlib import ExitStack

import pytest

from tests.support.agents import running_cluster


@pytest.fixture
def start(tmp_path):
    """Starts clusters that are the test's own."""
    with ExitStack() as stack:
        yield lambda *arguments, root=tmp_path, **options: stack.enter_context(
            running_cluster(root, *arguments, **options)
        )


@pytest.fixture(scope="package")
def _shared(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("shared"), cpus=2, gpus=4) as cluster:
        yield cluster


@pytest.fixture
def cluster(_shared):
    """One idle node with 2 CPUs and 4 H100s, for tests that leave it as they found it."""
    yield _shared
    _shared.client.wait(_shared.client.cancel_all(all_users=True))
