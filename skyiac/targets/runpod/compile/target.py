"""The compiler's `Target` for RunPod."""

import math
import posixpath
import re
from collections.abc import Sequence
from typing import ClassVar

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import Cost, IdleScripts, Location, Offer, Placement, Plan
from skyiac.compiler.script_tools import ON_FIRST_USE, warn_of_missing
from skyiac.compiler.targets import BucketAccess, LoweredVolume, Target, VolumeRequest
from skyiac.compiler.work import reserved_memory
from skyiac.targets.common.compile.vm.access import and_ports
from skyiac.targets.common.compile.vm.names import stem
from skyiac.targets.common.compile.volumes import check_growth, note_unused_settings, report_missing, require_size
from skyiac.targets.runpod.compile import idle
from skyiac.targets.runpod.compile.catalog import Pod, RunpodFacts, country_of, volume_hourly
from skyiac.targets.runpod.compile.layout import HOME, Gpus, PodLayout, VolumeLayout, VolumeMount
from skyiac.targets.runpod.compile.offers import Request, check_place, disk_of, find_offers
from skyiac.targets.runpod.config import RunpodConfig

_CUDA_IMAGE, _ITS_CUDA = "runpod/pytorch:1.0.2-cu1281-torch280-ubuntu2404", "12.8"
_PLAIN_IMAGE = "runpod/base:1.0.2-ubuntu2204"
_SMALLEST_VOLUME_GB, _LARGEST_VOLUME_GB = 10, 4096


class Runpod(Target[RunpodFacts]):
    honoured = frozenset({"instance_type", "disk_size", "image_id", "ports"})
    front_size: ClassVar = {**Target.front_size, "disk_size": 10}

    def bucket_access(self, request: Request) -> BucketAccess:
        return BucketAccess(identity="no identity of their own", mount_problem="a RunPod pod has no FUSE")

    def offers(self, request: Request) -> Sequence[Offer]:
        return find_offers(request)

    def lower(self, request: Request, placement: Placement, diagnostics: Diagnostics) -> PodLayout:
        needs = request.resources
        pod = next(each for each in request.facts.pods if each.name == placement.instance_type)
        named = needs.image_id.container_in(placement.region) if needs.image_id else None
        if needs.image_id and not named:
            message = f"`image_id` names no image for {placement.region}"
            diagnostics.error(needs.span("image_id"), "does-not-fit", message, "write `image_id: docker:IMAGE`")
        image = named or (_CUDA_IMAGE if pod.kind.startswith("NVIDIA") else _PLAIN_IMAGE)
        tools = None if named else ON_FIRST_USE | {"sudo"}
        warn_of_missing(request.task, tools, "a RunPod pod", diagnostics, has_miniconda=True)
        message = f"SSH {and_ports(needs, request.replica)} open to the whole internet, on ports that RunPod chooses"
        diagnostics.note(needs.span("ports" if needs.ports else "cloud"), "open-to-internet", message)
        return PodLayout(
            stem=stem(request.name),
            kind=pod.kind,
            gpus=_gpus(pod, placement, needs, _ITS_CUDA if image == _CUDA_IMAGE else None),
            cpus=pod.cpus,
            image=image,
            registry_id=request.config.section(RunpodConfig).registry_id if named else None,
            disk_gb=disk_of(pod, needs),
            mount=next((_mount(request, each) for each in request.task.volumes if isinstance(each, NamedVolume)), None),
        )

    def check_volume(self, volume: VolumeSpec, diagnostics: Diagnostics) -> None:
        require_size(volume, diagnostics)
        if volume.infra.zone is None:
            hint = "write `infra: runpod/COUNTRY/DATA_CENTRE`"
            report_missing(volume, "a data centre", hint, diagnostics, at="infra")
        if volume.size is not None and volume.size < _SMALLEST_VOLUME_GB:
            message = f"a RunPod volume must be at least {_SMALLEST_VOLUME_GB} GB"
            diagnostics.error(volume.span("size"), "invalid-value", message, f"write `{_SMALLEST_VOLUME_GB}GB`")

    def lower_volume(self, request: VolumeRequest[RunpodFacts], diagnostics: Diagnostics) -> LoweredVolume:
        spec = request.spec
        check_place(spec.infra.region, spec.infra.zone, spec.span("infra"), diagnostics)
        if (spec.size or 0) > _LARGEST_VOLUME_GB:
            message = f"a RunPod volume holds at most {_LARGEST_VOLUME_GB} GB"
            diagnostics.error(spec.span("size"), "invalid-value", message, f"write `{_LARGEST_VOLUME_GB}GB`")
        location = Location(cloud="runpod", region=country_of(spec.infra.zone or ""), zone=spec.infra.zone)
        check_growth(request, location, diagnostics)
        note_unused_settings(spec, diagnostics, has_labels=False)
        cost = Cost(hourly=spec.size and volume_hourly(spec.size))
        return LoweredVolume(location, cost, spec.use_existing, VolumeLayout(size_gb=spec.size))

    def why_no_autostop(self, plan: Plan) -> str | None:
        return idle.why_no_autostop(plan)

    def idle_scripts(self, plan: Plan) -> IdleScripts | None:
        return idle.idle_scripts(plan)

    def what_halting_leaves(self, plan: Plan) -> str:
        return "its pod stops, loses its disk, and stays listed at no cost"

    def why_not_stoppable(self, plan: Plan) -> str | None:
        return "RunPod wipes the disk of a pod that stops, with its queue"


def _gpus(pod: Pod, placement: Placement, needs: Resources, min_cuda: str | None) -> Gpus | None:
    """Return a pod's GPUs. RunPod accepts only lower bounds for their host."""
    if not placement.accelerators:
        return None
    return Gpus(
        name=next(iter(placement.accelerators)),
        count=pod.gpus,
        min_cpus_each=math.ceil(needs.cpus.amount / pod.gpus) if needs.cpus else None,
        min_memory_gib_each=math.ceil(reserved_memory(needs) / pod.gpus) or None,
        min_cuda=min_cuda,
    )


def _mount(request: Request, volume: NamedVolume) -> VolumeMount:
    path = posixpath.normpath(re.sub("^~(?=/|$)", HOME, volume.path))
    return VolumeMount(volume=request.volumes[volume.name].physical_name, path=path, sub_path=volume.sub_path)


TARGET = Runpod()
