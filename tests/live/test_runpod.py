"""Against a real account, in the data centre that SKYIAC_LIVE_RUNPOD_ZONE names. It costs a few cents."""

import os

from tests.live.volume_life import check_a_volume_outlives_its_cluster

ZONE = os.environ["SKYIAC_LIVE_RUNPOD_ZONE"]


def test_a_network_volume_outlives_its_pod(skyiac):
    volume = {"type": "runpod-network-volume", "infra": f"runpod/*/{ZONE}"}
    check_a_volume_outlives_its_cluster(skyiac, volume, stops=False)
