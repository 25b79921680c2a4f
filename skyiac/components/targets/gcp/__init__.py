"""Google Cloud's resources, through pulumi-gcp."""

from collections.abc import Mapping, Sequence

import pulumi

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.targets.gcp.names import OWNER_LABEL
from skyiac.components.targets.base import Halt, Json, Loss, Machines, Site, TargetResources
from skyiac.components.targets.gcp.failures import explain
from skyiac.errors import SkyiacError

_INSTANCE = "gcp:compute/instance:Instance"
_TPU = "gcp:tpu/v2Vm:V2Vm"
_DISK = "gcp:compute/disk:Disk"
_BUCKET = "gcp:storage/bucket:Bucket"
_IDS = {
    _INSTANCE: "projects/{project}/zones/{zone}/instances/{name}",
    _TPU: "projects/{project}/locations/{zone}/nodes/{name}",
    _DISK: "projects/{project}/zones/{zone}/disks/{name}",
    _BUCKET: "{name}",
    "gcp:compute/firewall:Firewall": "projects/{project}/global/firewalls/{name}",
}


class GcpResources(TargetResources):
    """The SDK takes a second to import, so only what declares resources does."""

    def machines(self, plan: Plan, site: Site, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        from skyiac.components.targets.gcp.cluster import declare_cluster

        return declare_cluster(plan, site, volumes)

    def buckets(self, plan: Plan, site: Site) -> Sequence[pulumi.Resource]:
        from skyiac.components.targets.gcp.storage import declare_own_buckets

        return declare_own_buckets(plan, site)

    def storage(self, plan: VolumePlan, site: Site, *, adopt: bool, retain: bool) -> pulumi.Output[Json]:
        from skyiac.components.targets.gcp.storage import declare_volume

        if adopt:
            raise SkyiacError("not-importable", "a GCP disk cannot be imported", "borrow it with `use_existing: true`")
        return declare_volume(plan, site, retain=retain)

    def find_storage(self, plan: VolumePlan) -> VolumePlan | None:
        from skyiac.components.targets.gcp.storage import find_volume

        return find_volume(plan)

    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        if op == "update":
            return None
        losses: dict[str, Loss] = {_INSTANCE: "results", _TPU: "results", _DISK: "data", _BUCKET: "data"}
        return losses.get(type_token)

    def halt_of(self, type_token: str, outputs: Json) -> Halt | None:
        if type_token != _INSTANCE or outputs.get("currentStatus") not in ("TERMINATED", "STOPPED", "SUSPENDED"):
            return None
        is_spot = outputs["scheduling"].get("provisioningModel") == "SPOT"
        return "preempted" if is_spot and outputs["currentStatus"] != "SUSPENDED" else "stopped"

    def read_mark(self, plan: Plan, resources: Sequence[Json]) -> str | None:
        from skyiac.components.targets.gcp.marks import read_mark

        heads = (each for each in resources if each["type"] == _INSTANCE and each["urn"].endswith("-head"))
        return next((read_mark(head["inputs"]) for head in heads), None)

    def physical_id(self, type_token: str, inputs: Json) -> str | None:
        return _IDS[type_token].format_map({"project": "-", **inputs}) if type_token in _IDS else None

    def is_own(self, type_token: str, outputs: Json, label: str) -> bool:
        return label in outputs["name"] or outputs.get("effectiveLabels", {}).get(OWNER_LABEL) == label

    def explain(self, error: SkyiacError) -> SkyiacError:
        return explain(error)


RESOURCES = GcpResources()
