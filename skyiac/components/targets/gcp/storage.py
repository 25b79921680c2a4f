"""Disks and buckets."""

import re
from collections.abc import Mapping

import pulumi
import pulumi_gcp as gcp

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.targets.gcp.layout import ClusterLayout, DiskLayout, InProject, VolumeLayout
from skyiac.compiler.targets.gcp.names import OWNER_LABEL
from skyiac.compiler.targets.gcp.rates import region_of
from skyiac.components.targets.base import Json, Site
from skyiac.loader.targets.gcp.catalog import load_card

_NOT_FOUND = re.compile(r"not found|Error 404|notFound")


def owned(site: Site, **options: object) -> pulumi.ResourceOptions:
    """Names are fixed, so the old resource must go before its replacement comes."""
    return pulumi.ResourceOptions(parent=site.parent, delete_before_replace=True, **options)  # type: ignore[arg-type]


def labels_of(layout: InProject, site: Site) -> Mapping[str, str]:
    return layout.labels | {OWNER_LABEL: site.label}


def declare_disk(
    title: str, disk: DiskLayout, layout: InProject, zone: str | None, site: Site, *, retain: bool = False
) -> gcp.compute.Disk:
    return gcp.compute.Disk(
        title,
        name=disk.name,
        project=layout.project,
        zone=zone,
        type=disk.type,
        size=disk.size_gb,
        provisioned_iops=disk.iops,
        labels=labels_of(layout, site),
        opts=owned(site, retain_on_delete=retain),
    )


def _declare_bucket(
    title: str, name: str, layout: InProject, region: str | None, site: Site, *, retain: bool = False
) -> gcp.storage.Bucket:
    return gcp.storage.Bucket(
        title,
        name=name,
        project=layout.project,
        location=(region or "").upper(),
        uniform_bucket_level_access=True,
        public_access_prevention="enforced",
        force_destroy=True,  # The guard has asked by then.
        labels=labels_of(layout, site),
        opts=owned(site, retain_on_delete=retain),
    )


def declare_own_buckets(plan: Plan, site: Site) -> list[gcp.storage.Bucket]:
    layout, region = ClusterLayout.model_validate(plan.infrastructure), plan.placement.region
    return [_declare_bucket(f"{site.name}-bucket-{name}", name, layout, region, site) for name in layout.buckets]


def declare_volume(plan: VolumePlan, site: Site, *, retain: bool) -> pulumi.Output[Json]:
    """What is borrowed is no resource, so nothing can change or delete it."""
    layout, place = VolumeLayout.model_validate(plan.infrastructure), plan.placement
    handle: dict[str, pulumi.Input[object]]
    if layout.disk is None:
        handle = {"url": f"gs://{plan.physical_name}"}
        if not plan.borrowed:
            handle["url"] = _declare_bucket(
                site.name, plan.physical_name, layout, place.region, site, retain=retain
            ).url
    elif plan.borrowed:
        prefix = f"projects/{layout.project}/zones/{place.zone}/disks/" if layout.project else ""
        handle = {"id": prefix + plan.physical_name}
    else:
        handle = {"id": declare_disk(site.name, layout.disk, layout, place.zone, site, retain=retain).id}
    return pulumi.Output.from_input(handle)


def find_volume(plan: VolumePlan) -> VolumePlan | None:
    """A disk is looked for in every zone of its region, that of `plan` first."""
    layout = VolumeLayout.model_validate(plan.infrastructure)
    if layout.disk is None:
        return plan.model_copy(update={"borrowed": True}) if _has_bucket(plan.physical_name, layout.project) else None
    others = sorted(zone for zone in load_card().zones() if region_of(zone) == plan.placement.region)
    for zone in dict.fromkeys([plan.placement.zone, *others]):
        if disk := _find_disk(plan.physical_name, layout.project, zone):
            return plan.model_copy(
                update={
                    "borrowed": True,
                    "placement": plan.placement.model_copy(update={"zone": zone}),
                    "infrastructure": layout.model_copy(update={"disk": disk}).to_json(),
                }
            )
    return None


def _find_disk(name: str, project: str | None, zone: str | None) -> DiskLayout | None:
    try:
        found = gcp.compute.get_disk(name=name, project=project, zone=zone)
    except Exception as error:  # The SDK raises nothing narrower.
        if _NOT_FOUND.search(str(error)):
            return None
        raise
    return DiskLayout(name=name, type=found.type, size_gb=int(found.size))


def _has_bucket(name: str, project: str | None) -> bool:
    try:
        gcp.storage.get_bucket(name=name, project=project)
    except Exception as error:
        if _NOT_FOUND.search(str(error)):
            return False
        raise
    return True
