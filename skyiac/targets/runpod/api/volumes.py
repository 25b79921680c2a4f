"""Network volumes by the names that users know, and the pods that mount them."""

import re

from skyiac.targets.runpod.api.client import Api, Json

LABELLED = re.compile("(?P<name>.+)(?<!-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4})-(?P<label>[0-9a-f]{12})")
"""The name of something that skyiac made. Other tools end theirs with a UUID, which ends in the same way."""


def volumes_called(api: Api, name: str, data_centre: str) -> list[Json]:
    """Returns the volumes with that name or id, and those that a stack of that name made."""

    def is_called(volume: Json) -> bool:
        labelled = LABELLED.fullmatch(volume["name"])
        return name in (volume["id"], volume["name"], labelled and labelled["name"])

    return [volume for volume in api.volumes.all() if volume["dataCenter"] == data_centre and is_called(volume)]


def pods_mounting(api: Api, *volume_ids: str) -> list[str]:
    """Returns the names of the pods that mount the volumes. A stopped pod counts: it cannot start without them."""
    return sorted(pod["name"] for pod in api.pods.all() if _mounted_volumes(pod).intersection(volume_ids))


def _mounted_volumes(pod: Json) -> set[str]:
    return {mount["volumeId"] for mount in (pod.get("mounts") or {}).get("network") or ()}
