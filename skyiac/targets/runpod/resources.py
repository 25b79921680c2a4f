"""Pods and network volumes on RunPod."""

from collections.abc import Mapping, Sequence

import pulumi

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Json, Loss, Machines, OffReason, ResourceOwner, StoredResource, TargetResources
from skyiac.errors import SkyiacError
from skyiac.targets.common.compile.console import STATUS_PREFIX, status_in
from skyiac.targets.common.resources.vm import ssh_key
from skyiac.targets.runpod.compile.idle import QUEUE_PREFIX
from skyiac.targets.runpod.compile.layout import PodLayout

_POD = "skyiac:runpod:Pod"
_VOLUME = "skyiac:runpod:NetworkVolume"
_LOG_SECONDS = 5
_QUEUE_SECONDS = 15


class RunpodResources(TargetResources):
    def machines(self, plan: Plan, owner: ResourceOwner, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        layout, key = PodLayout.model_validate(plan.infrastructure), ssh_key(owner)
        volume = pulumi.Output.from_input(volumes[layout.mount.volume]) if layout.mount else None
        inputs = {
            **layout.to_json(),
            "label": owner.label,
            "data_centre": plan.placement.zone,
            "ports": list(plan.ports),
            "volume_id": volume.apply(lambda handle: handle["id"]) if volume else None,
            "public_key": key.output("public_key"),
            "private_key": key.output("private_key"),
            "earlier_keys": key.output("earlier_keys"),
        }
        outputs = ("node", "settings", "host", "endpoints")
        pod = PluginResource(_POD, f"{owner.name}-head", inputs, outputs, pulumi.ResourceOptions(parent=owner.parent))
        settings = pod.output("settings").apply(_for_jobs)
        return Machines([pod.output("node")], [settings], pod.output("host"), pod.output("endpoints"))

    def storage(self, plan: VolumePlan, owner: ResourceOwner, *, adopt: bool, retain: bool) -> pulumi.Output[Json]:
        inputs = {"name": plan.physical_name, "label": owner.label, "borrowed": plan.borrowed, "adopt": adopt}
        volume = PluginResource(
            _VOLUME,
            owner.name,
            {**inputs, "data_centre": plan.placement.zone, **plan.infrastructure},
            outputs=("volume_id",),
            opts=pulumi.ResourceOptions(parent=owner.parent, retain_on_delete=retain),
        )
        return volume.output("volume_id").apply(lambda volume_id: {"id": volume_id})

    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        if op == "update":
            return None
        if type_token == _VOLUME:
            return None if old_inputs.get("borrowed") else "data"
        return "results" if type_token == _POD else None

    def why_off(self, type_token: str, outputs: Json) -> OffReason | None:
        return "stopped" if type_token == _POD and outputs.get("state") == "EXITED" else None

    def read_status_report(self, plan: Plan, resources: Sequence[StoredResource]) -> str | None:
        """Return the status report, or None if the log cannot be read.

        If nothing can be read, the refresh that runs beside this fails.
        """
        lines = _logged(resources, STATUS_PREFIX, _LOG_SECONDS)
        return status_in(lines[-1]) if lines else None

    def read_printed_queue(self, plan: Plan, resources: Sequence[StoredResource]) -> Sequence[str]:
        return _logged(resources, QUEUE_PREFIX, _QUEUE_SECONDS)


def _logged(resources: Sequence[StoredResource], prefix: str, seconds: float) -> list[str]:
    """Return the lines of the pod's log that have this prefix, or none if it cannot be read."""
    from skyiac.targets.runpod.api.client import connect
    from skyiac.targets.runpod.api.logs import lines_starting

    pod_id = next((each.outputs.get("pod_id") for each in resources if each.type == _POD), None)
    try:
        with connect(seconds) as api:
            return list(lines_starting(api, pod_id, prefix, seconds)) if pod_id else []
    except SkyiacError:
        return []


def _for_jobs(settings: Json) -> Json:
    # RunPod's images set it without the package that it asks for, so every download from Hugging Face would fail.
    env = {name: value for name, value in settings["env"].items() if name != "HF_HUB_ENABLE_HF_TRANSFER"}
    return {**settings, "env": env, "installs_tools": True}


RESOURCES = RunpodResources()
