"""Kubernetes' API server, and the pods behind it."""

from collections.abc import Mapping
from typing import Any

from skyiac.remote.transport import Transport


def connect(address: Mapping[str, Any]) -> Transport:
    # Reading a kubeconfig, which every compilation does, needs neither.
    from skyiac.targets.kubernetes.api.pod import Pod
    from skyiac.targets.kubernetes.api.transport import PodTransport

    return PodTransport(Pod.from_json(address))
