"""Team state on a real S3 server: SeaweedFS, on loopback."""

import pytest

from tests.rig.local.seaweed import running_s3
from tests.support.team import check_locks, check_sharing, two_users


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


def test_teammates_share_a_bucket(skyiac, s3):
    check_sharing(*two_users(skyiac, s3.backend("sharing"), **s3.env))


def test_locks(skyiac, s3):
    user, _ = two_users(skyiac, s3.backend("locks"), **s3.env)
    check_locks(user, lambda stack, text: s3.put(f"locks/.pulumi/locks/organization/skyiac/{stack}/left.json", text))


def test_of_two_ups_at_once_from_two_homes_one_makes_the_cluster(skyiac, s3):
    users = two_users(skyiac, s3.backend("race"), **s3.env)
    skyiac.write("t.yaml", "name: raced\nresources: {infra: local}\nrun: echo once\n")

    ups = [user.start("up", "t.yaml", "-y") for user in users]
    said = [up.communicate()[1] for up in ups]

    assert sorted(up.returncode for up in ups) == [0, 1], said
    assert sum(len(user.node_directories()) for user in users) == 1
    assert list(users[0].jobs("raced")) == [1]
