"""Kubernetes' API server, and the pods behind it."""

from collections.abc import Mapping
from typing import Any

from skyiac.remote.transport import Transport


def connect(address: Mapping[str, Any]) -> Transport:
    from skyiac.remote.kubernetes.transport import PodAddress, PodTransport  # Reading a kubeconfig needs none of it.

    return PodTransport(PodAddress.from_json(address))
