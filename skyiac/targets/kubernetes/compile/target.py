"""Offers each context in which a task fits, and lowers it to manifests there."""

from collections.abc import Sequence
from typing import ClassVar

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.model.accelerators import Accelerator
from skyiac.compiler.model.values import Memory, Quantity
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import Cost, IdleScripts, Offer, Placement, Plan, VolumePlan
from skyiac.compiler.targets import LoweredVolume, Target, VolumeRequest
from skyiac.compiler.work import asked_accelerators
from skyiac.targets.common.compile.volumes import check_host_path, require_size
from skyiac.targets.kubernetes.compile import idle
from skyiac.targets.kubernetes.compile.facts import KubernetesFacts
from skyiac.targets.kubernetes.compile.image import check_tools
from skyiac.targets.kubernetes.compile.ports import has_load_balancer
from skyiac.targets.kubernetes.compile.sections import Manifest, Workload, storage_in, workload_in
from skyiac.targets.kubernetes.compile.shape import Request, Shape, shape_in, with_a_pod_per_host
from skyiac.targets.kubernetes.compile.slices import note_separate_slices
from skyiac.targets.kubernetes.compile.volumes import lower_volume
from skyiac.targets.kubernetes.compile.workload import MAX_NODES, lower_workload
from skyiac.targets.kubernetes.config import KubernetesConfig

_IGNORED_KEYS = {
    "dws": "the pods are scheduled as any others",
    "enable_docker": "the pods get no Docker; `pod_config` can add a sidecar",
    "networking": "skyiac reaches pods through the API server",
    "rdma": "use `network_tier: best`, or ask for RDMA devices in `pod_config`",
    "pricing": "the cost shown leaves the cluster's own out",
    "auto_mounts": "mount volumes in the task, or in `pod_config`",
    "apt_mirrors": "the image's own mirrors are used",
    "post_provision_runcmd": "put the commands in `setup`",
    "max_inline_command_length": "commands of any length are sent",
}


class Kubernetes(Target[KubernetesFacts]):
    honoured = frozenset(
        {"instance_type", "use_spot", "disk_size", "ports", "image_id", "labels", "network_tier", "priority_class"}
    )

    removes_last_node_only = True
    front_size: ClassVar = {"cpus": Quantity(0.5, at_least=True), "memory": Memory(1, at_least=True), "disk_size": 10}
    connects_clusters = True

    def is_default_for(self, tpu: Accelerator) -> bool:
        return tpu.is_gke_tpu

    def check_volume(self, volume: VolumeSpec, diagnostics: Diagnostics) -> None:
        if volume.type == "k8s-hostpath":
            check_host_path(volume, diagnostics, is_required=True, allows_home=False)
        else:
            require_size(volume, diagnostics)

    def offers(self, request: Request) -> Sequence[Offer]:
        request = with_a_pod_per_host(request)
        resources, previous = request.resources, request.previous
        if request.task.num_nodes > MAX_NODES:
            message = f"a cluster has at most {MAX_NODES} pods"
            raise InvalidInputError.at(request.task.span("num_nodes"), "does-not-fit", message, "ask for fewer")
        contexts = request.facts.choices(resources.region, resources.span("cloud"))
        here = previous.placement.region if previous and previous.placement.cloud == "kubernetes" else None
        if here and not resources.region:  # `kubectl config use-context` must not move a cluster.
            request.facts.of(here, request.config.section(KubernetesConfig), resources.span("cloud"))
            contexts = tuple(dict.fromkeys((*contexts, here)))
        refusals, shapes = Diagnostics(), {}
        for context in contexts:
            try:
                shapes[context] = shape_in(context, request)
            except InvalidInputError as refusal:
                refusals.add(*refusal.diagnostics)
        if not shapes:
            refusals.raise_errors()
        roomiest_first = sorted(shapes, key=lambda context: shapes[context].exceeds_every_node)
        return [_offer(context, shapes[context], request) for context in roomiest_first]

    def lower(self, request: Request, placement: Placement, diagnostics: Diagnostics) -> Workload:
        assert placement.region
        request = with_a_pod_per_host(request)
        shape = shape_in(placement.region, request)
        _warn(shape, diagnostics)
        note_separate_slices(shape.resources, request.task.num_nodes, shape.selection, diagnostics)
        workload = lower_workload(request, placement.region, shape, diagnostics)
        check_tools(request, workload, diagnostics)
        return workload

    def lower_volume(self, request: VolumeRequest[KubernetesFacts], diagnostics: Diagnostics) -> LoweredVolume:
        return lower_volume(request, diagnostics)

    def why_unreachable(self, request: Request, placement: Placement, front: Plan) -> str | None:
        mode = request.config.section(KubernetesConfig).for_context(placement.region).ports
        if front.placement.infra == placement.infra or mode == "loadbalancer":
            return None
        return f"from outside their cluster each needs a load balancer, and `kubernetes.ports` is `{mode}`"

    def why_not_resizable(self, plan: Plan) -> str | None:
        return "Kueue admits its pods as one group, whose size is fixed" if workload_in(plan).queueing else None

    def why_no_autostop(self, plan: Plan) -> str | None:
        loses_queue = plan.autostop and not plan.autostop.down and workload_in(plan).disk is None
        return "its pods have no disk to stop on, so only `down: true` can be had" if loses_queue else None

    def idle_scripts(self, plan: Plan) -> IdleScripts | None:
        return idle.idle_scripts(plan)

    def what_halting_leaves(self, plan: Plan) -> str:
        disk, count = workload_in(plan).disk, plan.placement.num_nodes
        claims = f"{disk.size_gib * count} GiB of claims, " if disk else ""
        return f"its pods end, and its {claims}Services (a load balancer may bill) and other objects stay"

    def manifests(self, plan: Plan | VolumePlan) -> Sequence[Manifest]:
        return idle.workload_with_autostop(plan).manifests if isinstance(plan, Plan) else storage_in(plan).manifests


def _offer(context: str, shape: Shape, request: Request) -> Offer:
    placement = Placement(
        cloud="kubernetes",
        region=context,
        accelerators=asked_accelerators(shape.resources),
        num_nodes=request.task.num_nodes,
        use_spot=shape.resources.use_spot,
    )
    # Nodes that are there already add nothing to the bill. What an autoscaler's would cost is not known.
    nodes = None if shape.config.autoscaler else 0
    return Offer(placement=placement, cost=Cost(of_nodes=nodes) if has_load_balancer(shape) else Cost(hourly=nodes))


def _warn(shape: Shape, diagnostics: Diagnostics) -> None:
    config, resources = shape.config, shape.resources
    for key in _IGNORED_KEYS.keys() & config.given:
        diagnostics.warning(config.span(key), "ignored-key", f"`kubernetes.{key}` has no effect: {_IGNORED_KEYS[key]}")
    if has_load_balancer(shape):
        message = "the cost is unknown: the ports get a load balancer, for which a cloud bills until `down`"
        hint = "`kubernetes.ports: podip` makes none, and serves the ports only inside the cluster"
        diagnostics.note(resources.span("ports"), "load-balancer", message, hint)
    if shape.exceeds_every_node:
        message = f"no suitable node has {shape.cpus:g} CPUs and {shape.memory_gib:g} GB, so the pods may never start"
        hint = "ask for less with `cpus` and `memory`, or set `kubernetes.autoscaler`"
        diagnostics.warning(resources.span("cpus"), "larger-than-nodes", message, hint)
    if shape.selection and shape.nodes is None and not config.autoscaler:
        message = "you may not list the cluster's nodes, so whether one has this accelerator shows only at `up`"
        hint = "nodes that only GPU Feature Discovery has labelled cannot be found this way"
        diagnostics.warning(resources.span("accelerators"), "nodes-unknown", message, hint)


TARGET = Kubernetes()
