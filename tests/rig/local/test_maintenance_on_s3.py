"""`state rotate` and `state move` on a real S3 server, under `kill -9`."""

import pytest

from tests.rig.local.seaweed import running_s3
from tests.support.maintenance import check_move, check_rotation
from tests.support.team import two_users

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(autouse=True)
def _credentials(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)


def test_a_rotation_converges_after_kills(skyiac, s3):
    url = s3.backend("rotated")
    check_rotation(*two_users(skyiac, url), url)


def test_a_move_to_a_bucket_converges_after_kills(skyiac, s3, tmp_path):
    old = f"file://{tmp_path / 'old'}"
    check_move(*two_users(skyiac, old), old, s3.backend("arrived"), first_delay=0.2)


def test_a_move_from_a_bucket_converges_after_kills(skyiac, s3, tmp_path):
    old = s3.backend("left")
    check_move(*two_users(skyiac, old), old, f"file://{tmp_path / 'new'}", first_delay=0.2)
