"""Fits a task into one context: its namespace, the size of its pods, and the nodes that they may land on."""

import re
from dataclasses import dataclass, replace

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.model.accelerators import parse_accelerator
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.tpus import hosts_of
from skyiac.compiler.model.values import NUMBER, Memory, Quantity
from skyiac.compiler.roles import Front
from skyiac.compiler.targets import ClusterRequest
from skyiac.compiler.work import asked_accelerators
from skyiac.errors import SkyiacError
from skyiac.targets.kubernetes.compile.facts import ContextFacts, KubernetesFacts
from skyiac.targets.kubernetes.compile.inventory import ClusterNode
from skyiac.targets.kubernetes.compile.labels import SPOT_LABELS
from skyiac.targets.kubernetes.compile.sections import Workload, storage_in, workload_in
from skyiac.targets.kubernetes.compile.selection import Selection, select
from skyiac.targets.kubernetes.compile.slices import hosts_in, select_slice
from skyiac.targets.kubernetes.config import ClaimConfig, ContextConfig, KubernetesConfig

Request = ClusterRequest[KubernetesFacts]

_INSTANCE_TYPE = rf"{NUMBER}CPU--{NUMBER}GB(?:--([\w.-]+:[1-9][0-9]*))?"


@dataclass(frozen=True)
class Shape:
    config: ContextConfig
    facts: ContextFacts
    before: Workload | None
    """The cluster's current workload, if it is in this context and namespace."""
    namespace: str
    resources: Resources
    """The task's resources, with `instance_type` expanded."""
    image: str | None
    cpus: float
    memory_gib: float
    nodes: tuple[ClusterNode, ...] | None
    """The nodes that the config allows, if they are known."""
    selection: Selection | None
    spot_label: tuple[str, str] | None

    @property
    def is_autopilot(self) -> bool:
        admission = self.facts.admission(self.namespace, None)
        return admission is not None and admission.is_autopilot

    @property
    def exceeds_every_node(self) -> bool:
        if not self.nodes or self.config.autoscaler:
            return False
        suitable = (node for node in self.nodes if not self.selection or self.selection.admits(node))
        return not any(node.cpus >= self.cpus and node.memory_gib >= self.memory_gib for node in suitable)


def with_a_pod_per_host(request: Request) -> Request:
    """Return the request with `num_nodes` as the number of pods. A TPU's name can stand for several hosts."""
    hosts = hosts_of(request.resources.accelerators)
    return replace(request, task=request.task.but(num_nodes=request.task.num_nodes * hosts))


def shape_in(context: str, request: Request) -> Shape:
    """Fit the task into a context, or raise `InvalidInputError` if it cannot run there."""
    resources = _expand_instance_type(request.resources)
    if resources.disks:
        message, hint = "Kubernetes has no cloud disks", "mount a `k8s-pvc` volume under `volumes`"
        raise InvalidInputError.at(resources.span("disks"), "does-not-fit", message, hint)
    facts = request.facts.of(context, request.config.section(KubernetesConfig), resources.span("region"))
    config = _for_role(request.config.section(KubernetesConfig).for_context(context), context, request)
    previous = request.previous
    before = workload_in(previous) if previous and previous.placement.infra == f"kubernetes/{context}" else None
    namespace = _namespace(request, config.namespace) or (before.namespace if before else facts.namespace)
    nodes = allowed_nodes(facts, config)

    cpus = resources.cpus.amount if resources.cpus else 4 if resources.accelerators else 2
    memory = resources.memory or Memory(4 if resources.accelerators else 1, per_cpu=True)
    if before and before.namespace != namespace:
        before = None
    return Shape(
        config=config,
        facts=facts if before else replace(facts, claim=lambda namespace, name: None),  # No claim is its own yet.
        before=before,
        namespace=namespace,
        resources=resources,
        image=_image(resources, context),
        cpus=cpus,
        memory_gib=memory.for_cpus(cpus).amount,
        nodes=nodes,
        selection=_selection(resources, request.task.num_nodes, nodes, config, _kept(request, resources, before)),
        spot_label=_spot_label(resources, nodes, config, before.spot_label if before else None),
    )


def _for_role(config: ContextConfig, context: str, request: Request) -> ContextConfig:
    """Return the settings for a service's front or replica. An Ingress cannot pass on the front's certificate."""
    if isinstance(request.role, Front):
        if request.role.has_tls and config.ports == "ingress":
            message = "an Ingress speaks plain HTTP to it, so it cannot have `service.tls`"
            hint = "give the Ingress the certificate with `kubernetes.ingress.tls_secret`"
            raise InvalidInputError.at(request.resources.span(), "conflict", message, hint)
        return config.but(namespace=workload_in(request.role.beside).namespace, remote_identity=None)
    if request.replica is None:
        return config
    front = request.replica.front
    is_inside = front is None or front.placement.infra == f"kubernetes/{context}"
    return config.but(ports="podip" if is_inside else "loadbalancer", ingress=None)


def _expand_instance_type(resources: Resources) -> Resources:
    """Expand an `instance_type` such as `4CPU--16GB`, by which SkyPilot names a pod's size."""
    if resources.instance_type is None:
        return resources
    if not (size := re.fullmatch(_INSTANCE_TYPE, resources.instance_type)):
        message = f"`{resources.instance_type}` is no size of a pod"
        hint = "give `cpus`, `memory` and `accelerators`, or write `4CPU--16GB`"
        raise InvalidInputError.at(resources.span("instance_type"), "does-not-fit", message, hint)
    accelerators = parse_accelerator(size[3])[0] if size[3] else resources.accelerators
    return resources.but(cpus=Quantity(float(size[1])), memory=Memory(float(size[2])), accelerators=accelerators)


def _image(resources: Resources, context: str) -> str | None:
    if resources.image_id is None:
        return None
    image, at = resources.image_id.container_in(context), resources.span("image_id")
    if image is None:
        message = f"`image_id` has no image for the context `{context}`"
        raise InvalidInputError.at(at, "does-not-fit", message, "add one, or write `docker:IMAGE`")
    if image.startswith("skypilot:"):
        message = f"`{image}` is SkyPilot's own name for an image"
        raise InvalidInputError.at(at, "does-not-fit", message, "name a container image, or leave `image_id` out")
    return image


def _namespace(request: Request, configured: str | None) -> str | None:
    """Return the namespace that the config or the volumes require.

    A pod can mount only the claims of its own namespace.
    """
    namespace = configured
    for mount in request.task.volumes:
        if isinstance(mount, NamedVolume):
            storage = storage_in(request.volumes[mount.name])
            needed = None if storage.host_path else storage.namespace
        else:
            needed = mount.config.view(ClaimConfig).namespace
        if needed and namespace not in (None, needed):
            message = f"this volume is in the namespace `{needed}`, and the pods go to `{namespace}`"
            hint = f"set `kubernetes.namespace: {needed}`, or make the volume in `{namespace}`"
            raise InvalidInputError.at(request.task.span("volumes", mount.path), "does-not-fit", message, hint)
        namespace = namespace or needed
    return namespace


def allowed_nodes(facts: ContextFacts, config: ContextConfig) -> tuple[ClusterNode, ...] | None:
    allowed = config.allowed_nodes
    if facts.nodes is None or allowed is None or not allowed.given:
        return facts.nodes
    labels, names, ips = allowed.label_selector.items(), set(allowed.names), set(allowed.ips)
    return tuple(
        node for node in facts.nodes if node.name in names or labels & node.labels.items() or ips & set(node.addresses)
    )


def _kept(request: Request, resources: Resources, before: Workload | None) -> Selection | None:
    """Return the cluster's current selection, if the task still asks for the same."""
    placed, asked = request.previous and request.previous.placement, resources.accelerators
    if not (before and placed and asked) or placed.accelerators != asked_accelerators(resources):
        return None
    is_same_slice = placed.num_nodes == request.task.num_nodes and hosts_of(asked) in (1, hosts_in(before.selection))
    return before.selection if is_same_slice or not asked.is_tpu else None


def _selection(
    resources: Resources,
    pods: int,
    nodes: tuple[ClusterNode, ...] | None,
    config: ContextConfig,
    kept: Selection | None,
) -> Selection | None:
    """Return the node selection, and keep the current one if possible.

    A new one replaces the pods, so nodes that come and go must not change it.
    """
    if (asked := resources.accelerators) is None:
        return None
    if kept and (any(map(kept.admits, nodes or ())) or (asked.is_tpu and config.autoscaler)):
        return kept
    try:
        if asked.is_tpu:
            fresh = select_slice(asked, pods, nodes, config.autoscaler)
        else:
            fresh = select(asked, nodes, config.autoscaler)
    except SkyiacError as error:
        if kept:
            return kept
        raise InvalidInputError.at(resources.span("accelerators"), error.code, error.message, error.hint) from None
    # With an autoscaler, the nodes need not be there. It matters only that it would still make such a node.
    return kept if kept and (kept.overlaps(fresh) if config.autoscaler else nodes is None) else fresh


def _spot_label(
    resources: Resources, nodes: tuple[ClusterNode, ...] | None, config: ContextConfig, kept: tuple[str, str] | None
) -> tuple[str, str] | None:
    if not resources.use_spot:
        return None
    if kept:
        return kept
    if config.autoscaler in SPOT_LABELS:
        return SPOT_LABELS[config.autoscaler]
    for key, value in SPOT_LABELS.values():
        if any(node.labels.get(key) == value for node in nodes or ()):
            return key, value
    hint = "leave `use_spot` out, or set `kubernetes.autoscaler` to `gke` or `karpenter`"
    raise InvalidInputError.at(resources.span("use_spot"), "does-not-fit", "no node is labelled as a spot node", hint)
