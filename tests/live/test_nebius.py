"""Against a real tenant, in the region that SKYIAC_LIVE_NEBIUS_REGION names. It costs a few cents."""

import os

from tests.live.volume_life import check_a_volume_outlives_its_cluster

REGION = os.environ["SKYIAC_LIVE_NEBIUS_REGION"]


def test_a_filesystem_outlives_a_stop_and_its_cluster(skyiac):
    check_a_volume_outlives_its_cluster(skyiac, {"type": "nebius-filesystem", "infra": f"nebius/{REGION}"}, stops=True)
