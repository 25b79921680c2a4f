import pytest

from tests.support.service_plans import Services


@pytest.fixture
def services(tmp_path):
    return Services(tmp_path)
