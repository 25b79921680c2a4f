"""A local node's claim on this machine's GPUs.

Claims are kept as on a pool's host, so all clusters and users see them.
"""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from skyiac.client.agent import Device
from skyiac.client.refusals import refusals_as_errors
from skyiac.runtime import hardware, processes
from skyiac.runtime.machine import claims


def claim_gpus(node: Path, cluster: str, accelerator: str, count: int, *, used_all_gpus: bool) -> list[Device]:
    """Claim GPUs for a node, and return them.

    `used_all_gpus` is for a node of the first release, whose jobs may be using any GPU. While they run, it keeps those.
    """
    detected, is_busy = hardware.detect(os.environ), _is_busy(node)
    in_use = _used_without_claim(node)
    detected["devices"] = [(name, device) for name, device in detected["devices"] if device not in in_use]
    if used_all_gpus and is_busy:
        taken = {device for key, each in claims.all_claims().items() if key != node.name for device in each["devices"]}
        free = [name for name, device in detected["devices"] if device not in taken]
        count = max(count, sum(name.lower() == accelerator.lower() for name in free))
    share = {"accelerator": accelerator, "count": count, "cpus": 0, "memory_gib": 0}
    with refusals_as_errors():
        granted = claims.claim(node.name, cluster, detected, share, is_busy=is_busy, directory=str(node))
    return [Device(*device) for device in granted]


def release_gpus(node: Path) -> None:
    if has_claim(node):
        with refusals_as_errors():
            claims.refuse_if_busy(_is_busy(node))
        claims.release(node.name)


def has_claim(node: Path) -> bool:
    return node.name in claims.all_claims()


def _used_without_claim(node: Path) -> set[str]:
    """Return the GPUs that jobs use on this home's other nodes without a claim.

    Those nodes have declared GPUs, or are of the first release.
    """
    claimed = claims.all_claims()
    own = claimed.get(node.name, {}).get("devices", ())
    used: set[str] = set()
    for other in node.parent.iterdir():
        for pid in _job_processes(other) if other != node and other.name not in claimed else ():
            with suppress(psutil.Error):
                used.update(psutil.Process(pid).environ().get("CUDA_VISIBLE_DEVICES", "").split(","))
    return used.difference(own)


def _is_busy(node: Path) -> bool:
    return bool(_job_processes(node))


def _job_processes(node: Path) -> list[int]:
    return processes.Marks(str(node / "agent")).find(daemons=False)
