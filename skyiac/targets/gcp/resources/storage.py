"""Declares disks and buckets."""

from collections.abc import Mapping

import pulumi
import pulumi_gcp as gcp

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.components.targets import Json, ResourceOwner
from skyiac.targets.gcp.compile.layout import ClusterLayout, DiskLayout, InProject, VolumeLayout
from skyiac.targets.gcp.compile.names import OWNER_LABEL


def owned(owner: ResourceOwner, **options: object) -> pulumi.ResourceOptions:
    """Return the options of an owned resource. Names are fixed, so it is deleted before its replacement is created."""
    return pulumi.ResourceOptions(parent=owner.parent, delete_before_replace=True, **options)  # type: ignore[arg-type]


def labels_of(layout: InProject, owner: ResourceOwner) -> Mapping[str, str]:
    return layout.labels | {OWNER_LABEL: owner.label}


def declare_disk(
    title: str, disk: DiskLayout, layout: InProject, zone: str | None, owner: ResourceOwner, *, retain: bool = False
) -> gcp.compute.Disk:
    return gcp.compute.Disk(
        title,
        name=disk.name,
        project=layout.project,
        zone=zone,
        type=disk.type,
        size=disk.size_gb,
        provisioned_iops=disk.iops,
        labels=labels_of(layout, owner),
        opts=owned(owner, retain_on_delete=retain),
    )


def _declare_bucket(
    title: str, name: str, layout: InProject, region: str | None, owner: ResourceOwner, *, retain: bool = False
) -> gcp.storage.Bucket:
    return gcp.storage.Bucket(
        title,
        name=name,
        project=layout.project,
        location=(region or "").upper(),
        uniform_bucket_level_access=True,
        public_access_prevention="enforced",
        force_destroy=True,  # The guard has asked by then.
        labels=labels_of(layout, owner),
        opts=owned(owner, retain_on_delete=retain),
    )


def declare_own_buckets(plan: Plan, owner: ResourceOwner) -> list[gcp.storage.Bucket]:
    layout, region = ClusterLayout.model_validate(plan.infrastructure), plan.placement.region
    return [_declare_bucket(f"{owner.name}-bucket-{name}", name, layout, region, owner) for name in layout.buckets]


def declare_volume(plan: VolumePlan, owner: ResourceOwner, *, retain: bool) -> pulumi.Output[Json]:
    """Declare a volume, and return its handle. A borrowed one is no resource, so nothing can change or delete it."""
    layout, place = VolumeLayout.model_validate(plan.infrastructure), plan.placement
    handle: dict[str, pulumi.Input[object]]
    if layout.disk is None:
        handle = {"url": f"gs://{plan.physical_name}"}
        if not plan.borrowed:
            handle["url"] = _declare_bucket(
                owner.name, plan.physical_name, layout, place.region, owner, retain=retain
            ).url
    elif plan.borrowed:
        prefix = f"projects/{layout.project}/zones/{place.zone}/disks/" if layout.project else ""
        handle = {"id": prefix + plan.physical_name}
    else:
        handle = {"id": declare_disk(owner.name, layout.disk, layout, place.zone, owner, retain=retain).id}
    return pulumi.Output.from_input(handle)
