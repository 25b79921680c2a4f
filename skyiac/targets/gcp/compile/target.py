"""The compiler's `Target` for Compute Engine."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.accelerators import Accelerator
from skyiac.compiler.model.resources import AcceleratorArgs, Resources
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import IdleScripts, Offer, Placement, Plan
from skyiac.compiler.roles import Front
from skyiac.compiler.targets import BucketAccess, LoweredVolume, Storage, Target, VolumeRequest
from skyiac.targets.common.compile.vm.guest import lower_guest
from skyiac.targets.common.compile.vm.names import resource_name, stem
from skyiac.targets.common.compile.vm.prices import note_if_stale
from skyiac.targets.common.compile.volumes import require_size
from skyiac.targets.gcp.compile import idle, names, storage
from skyiac.targets.gcp.compile.disks import WantedDisk, wanted_disks
from skyiac.targets.gcp.compile.gpu_direct import with_gpu_direct
from skyiac.targets.gcp.compile.images import without_login_profile
from skyiac.targets.gcp.compile.layout import Attachment, ClusterLayout, DiskLayout, GcpFacts, Request, project_of
from skyiac.targets.gcp.compile.machines import Machine, all_machines
from skyiac.targets.gcp.compile.network import for_front, lower_network, proxy_command, why_unreachable
from skyiac.targets.gcp.compile.nodes import lower_node, mounts_of
from skyiac.targets.gcp.compile.offers import find_offers

_TPU_RUNTIMES = {"tpu-v5l": "v2-alpha-tpuv5-lite", "tpu-v5p": "v2-alpha-tpuv5", "tpu-v6e": "v2-alpha-tpuv6e"}


class Gcp(Target[GcpFacts]):
    honoured = frozenset(
        {"instance_type", "accelerator_args", "use_spot", "disk_size", "disk_tier", "disks", "local_disk", "image_id"}
        | {"labels", "network_tier", "ports"}
    )
    front_size: ClassVar = {"instance_type": "e2-small", "disk_size": 20}
    connects_clusters = True

    def bucket_access(self, request: Request) -> BucketAccess:
        return BucketAccess(identity="their service account", store="gcs", has_role=True, makes_buckets=True)

    def is_default_for(self, tpu: Accelerator) -> bool:
        return not tpu.is_gke_tpu

    def with_tpu_defaults(self, candidate: Resources, tpu: Accelerator) -> Resources:
        arguments = candidate.accelerator_args or AcceleratorArgs.model_construct()
        if tpu.is_gke_tpu or arguments.runtime_version:
            return candidate
        version = _TPU_RUNTIMES.get(tpu.name[:7], "tpu-ubuntu2204-base") if arguments.tpu_vm else "2.12.0"
        return candidate.but(accelerator_args=arguments.but(runtime_version=version))

    def check_volume(self, volume: VolumeSpec, diagnostics: Diagnostics) -> None:
        require_size(volume, diagnostics)

    def for_role(self, request: Request) -> Request:
        return for_front(request, request.role.beside) if isinstance(request.role, Front) else request

    def why_unreachable(self, request: Request, placement: Placement, front: Plan) -> str | None:
        return why_unreachable(request)

    def offers(self, request: Request) -> Sequence[Offer]:
        return find_offers(request)

    def lower(self, request: Request, placement: Placement, diagnostics: Diagnostics) -> ClusterLayout:
        machine = _machine_of(request, placement)
        attachments = tuple(_attachments(request, machine, diagnostics))
        network = lower_network(request, machine, placement.zone, diagnostics)
        node = lower_node(request, machine, placement, attachments, network, diagnostics)
        guest = lower_guest(
            request,
            placement,
            cpus=machine.shape.cpus,
            memory_gib=machine.shape.memory_gib,
            mounts=list(mounts_of(request, node, attachments)),
            proxy_command=proxy_command(request, placement.region),
            diagnostics=diagnostics,
        )
        guest = with_gpu_direct(without_login_profile(guest, node), network.fast, request.task, diagnostics)
        facts = request.facts
        note_if_stale(facts.card.date, facts.today, request.resources, "run `skyiac catalog update`", diagnostics)
        return ClusterLayout(
            project=project_of(request),
            labels=_labels(request, diagnostics),
            stem=stem(request.name),
            node=node,
            guest=guest,
            network=network,
            attachments=attachments,
            buckets=storage.own_buckets(request, diagnostics),
        )

    def storage(self, request: Request, placement: Placement) -> Iterator[Storage]:
        for wanted, disk in _network_disks(request, _machine_of(request, placement)):
            if wanted.is_volume and wanted.spec in request.resources.disks:
                yield storage.disk_storage(request, wanted, disk, placement)
        yield from storage.bucket_storage(request, placement)

    def lower_volume(self, request: VolumeRequest[GcpFacts], diagnostics: Diagnostics) -> LoweredVolume:
        return storage.lower_disk_file(request, diagnostics)

    def network_of(self, plan: Plan) -> object:
        layout = ClusterLayout.model_validate(plan.infrastructure)
        return layout.network.host_project or layout.project, layout.network.name

    def why_no_autostop(self, plan: Plan) -> str | None:
        return idle.why_no_autostop(plan)

    def idle_scripts(self, plan: Plan) -> IdleScripts | None:
        return idle.idle_scripts(plan)

    def what_halting_leaves(self, plan: Plan) -> str:
        return idle.what_halting_leaves(plan)

    def why_not_stoppable(self, plan: Plan) -> str | None:
        return idle.why_not_stoppable(plan)


def _machine_of(request: Request, placement: Placement) -> Machine:
    return next(each for each in all_machines(request.facts.card) if each.matches(placement))


def _network_disks(request: Request, machine: Machine) -> Iterator[tuple[WantedDisk, DiskLayout]]:
    for wanted in wanted_disks(request):
        disk = wanted.on(machine, request.task.num_nodes)
        assert disk, "the machine was offered"
        yield wanted, disk


def _attachments(request: Request, machine: Machine, diagnostics: Diagnostics) -> Iterator[Attachment]:
    for position, (wanted, disk) in enumerate(_network_disks(request, machine), 1):
        storage.explain_disk(wanted, disk, machine, diagnostics)
        if request.replica and wanted.is_volume and not wanted.read_only:
            message = f"only one VM can write to the disk `{disk.name}`, and each replica, old or new, would attach it"
            hint = "attach it as `read_only`, or mount a bucket"
            diagnostics.error(wanted.spec.span(), "volume-not-shareable", message, hint)
        # A TPU VM numbers its disks itself.
        device = f"persistent-disk-{position}" if machine.is_tpu else resource_name(f"data-{disk.name}")
        yield Attachment(
            disk=disk, path=wanted.spec.path, device=device, read_only=wanted.read_only, is_volume=wanted.is_volume
        )


def _labels(request: Request, diagnostics: Diagnostics) -> dict[str, str]:
    needs = request.resources
    labels = names.checked_labels(needs.labels, lambda key: needs.span("labels", key), request.config, diagnostics)
    return dict(sorted((labels | {names.CLUSTER_LABEL: resource_name(request.name)}).items()))


TARGET = Gcp()
