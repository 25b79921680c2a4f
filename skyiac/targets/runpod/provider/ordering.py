"""Asks RunPod for a pod, and tells a shortage from a request that can never succeed."""

import os
import re

from skyiac.errors import SkyiacError
from skyiac.targets.runpod.api.client import BASE_URL_VARIABLE, Api, Json, RunpodError
from skyiac.targets.runpod.compile.catalog import stock_of
from skyiac.targets.runpod.compile.layout import PodLayout
from skyiac.targets.runpod.provider import entry

# RunPod has no code for either: a 400 may also be a broken rule, and a 403 a key that may only read.
_NO_CAPACITY = re.compile(
    r"no (longer any )?(instances|machines|gpus)\b.*available|not have the resources|not enough free|capacity|"
    r"could not be placed|out of stock",
    re.IGNORECASE,
)
_NO_QUOTA = re.compile(r"\bpool\b|quota|spend(ing)? limit", re.IGNORECASE)


class PodInputs(PodLayout):
    label: str
    data_centre: str
    ports: tuple[int, ...] = ()
    volume_id: str | None = None
    public_key: str
    private_key: str = ""
    """Empty in a stack that is deleted without its passphrase."""
    earlier_keys: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        return f"{self.stem}-{self.label}"

    @property
    def editable(self) -> Json:
        """The settings that a user can change in RunPod's console."""
        return {
            "image": self.image,
            "ports": [f"{port}/tcp" for port in sorted({22, *self.ports})],
            "disk": self.disk_gb,
        }


def order_pod(api: Api, inputs: PodInputs) -> Json:
    try:
        return api.pods.create_once(_request(inputs))
    except RunpodError as error:
        if error.status in (400, 403) and _NO_QUOTA.search(error.detail):
            raise SkyiacError("no-quota", error.message, "ask RunPod's support for more, or for another GPU") from None
        if error.status != 400:
            raise
        if _NO_CAPACITY.search(error.detail) or _is_sold_out(api, inputs):
            hint = "try another data centre, or pass `--retry-until-up`"
            raise SkyiacError("no-capacity", error.message, hint) from None
        hint = f"RunPod lists such a pod as free in {inputs.data_centre}, so check the task's image, disk and volume"
        raise SkyiacError("cloud-refused", error.message, hint) from None


def _is_sold_out(api: Api, inputs: PodInputs) -> bool:
    """Return whether the catalog shows no stock, for an error text that is not recognised.

    An invalid request is thus repeated only until there is stock.
    """
    if gpus := inputs.gpus:
        kinds = api.catalog("gpus", cloud="SECURE", count=gpus.count, minCudaVersion=gpus.min_cuda)
    else:
        kinds = api.catalog("cpus", vcpuCount=inputs.cpus)
    return not any(kind["id"] == inputs.kind and inputs.data_centre in stock_of(kind) for kind in kinds)


def _request(inputs: PodInputs) -> Json:
    body: Json = {
        **inputs.editable,
        "name": inputs.name,
        "cloud": "SECURE",
        "dataCenterIds": [inputs.data_centre],
        "registry": inputs.registry_id,
        "entrypoint": ["/bin/sh", "-c"],
        "cmd": [entry.SCRIPT],
        "env": {"PUBLIC_KEY": inputs.public_key},
    }
    if base_url := os.environ.get(BASE_URL_VARIABLE):
        body["env"][BASE_URL_VARIABLE] = base_url  # Where the pod asks to be stopped.
    if gpus := inputs.gpus:
        floors = {"minVcpuCountPerGpu": gpus.min_cpus_each, "minRamPerGpu": gpus.min_memory_gib_each}
        wanted = {"id": inputs.kind, "count": gpus.count, "minCudaVersion": gpus.min_cuda, **floors}
        body["gpu"] = {name: value for name, value in wanted.items() if value}
    else:
        body["cpu"] = {"id": inputs.kind, "vcpuCount": inputs.cpus}
    if mount := inputs.mount:
        path = entry.WHOLE_VOLUME if mount.sub_path else mount.path
        body["mounts"] = {"network": [{"volumeId": inputs.volume_id, "path": path}]}
        body["env"] |= {"SKYIAC_LINK": mount.path, "SKYIAC_SUB_PATH": mount.sub_path} if mount.sub_path else {}
    return body
