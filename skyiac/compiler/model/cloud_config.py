"""The sections of the config that belong to one cloud."""

from typing import Annotated, Any, Literal

from skyiac.compiler.merge import merge
from skyiac.compiler.model.accelerators import Accelerator, parse_accelerator
from skyiac.compiler.model.base import REQUIRED, BadValueError, Model, Parsed, key, only_skypilot
from skyiac.compiler.model.values import Anything, FreeMap, Gib, Texts, choice

PortMode = Literal["loadbalancer", "ingress", "podip"]
Networking = Literal["portforward", "nodeport"]
Autoscaler = Literal["gke", "karpenter", "coreweave", "nebius", "generic"]
FilesystemMode = Literal["READ_WRITE", "READ_ONLY"]
Capability = Literal["compute", "storage"]


def _parse_text_by_name(value: object) -> object:
    texts = value.values() if isinstance(value, dict) else [value]
    if not all(text is None or isinstance(text, str) for text in texts):
        raise BadValueError("must be text, or a map of texts", "put the value in quotes")
    return dict(value) if isinstance(value, dict) else value


def _parse_limits(value: object) -> object:
    if not (isinstance(value, bool) or (isinstance(value, int | float) and value >= 1)):
        raise BadValueError("must be `true`, `false` or a factor of at least 1", "write `true`")
    return value


def _parse_offered(value: object) -> tuple[Accelerator, ...]:
    if isinstance(value, dict):
        texts = [name if count is None else f"{name}:{count}" for name, count in value.items() if count != 0]
    else:
        texts = [item if isinstance(item, str) else "" for item in (value if isinstance(value, tuple) else [value])]
    offered = tuple(accelerator for text in texts for accelerator in parse_accelerator(text))
    if len(offered) != len(texts) or any(accelerator.count % 1 for accelerator in offered):
        raise BadValueError("must give each name a whole count", "write `{H100: 4}`")
    return offered


TextByName = Annotated[str | dict[str, str | None], Parsed(_parse_text_by_name, {"type": ["string", "object"]})]
Offered = Annotated[tuple[Accelerator, ...], Parsed(_parse_offered, {"type": ["object", "string", "array"]})]


class LocalConfig(Model):
    """What a local node offers, instead of what is detected."""

    cpus: float | None = key("CPUs.", gt=0)
    memory: Gib | None = key("Memory in GB.")
    accelerators: Offered | None = key("Accelerators and their counts, such as `{H100: 4}`.")


class CloudConfig(Model):
    """What can be set for any cloud."""

    disabled: bool = key("Never place anything here.", False)


class InstanceGroup(Model):
    """A managed instance group, for Dynamic Workload Scheduler."""

    run_duration: int = key("Seconds that the nodes run.", REQUIRED, ge=1)
    provision_timeout: int = key("Seconds to wait for them.", 900)


class GcpConfig(CloudConfig):
    """Google Cloud."""

    project_id: str | None = key("The project. By default that of the credentials.")
    vpc_name: str | None = key("A network: `NAME` or `PROJECT/NAME`.")
    subnet_names: Texts = key("Subnets to use.", ())
    source_ranges: Texts = key("The IPv4 ranges that may reach SSH and `ports`. By default the whole internet.", ())
    managed_instance_group: InstanceGroup | None = key("Ask for nodes through Dynamic Workload Scheduler.")
    enable_gvnic: bool = key("Use the gVNIC network interface.", False)
    enable_gpu_direct: bool = key("Use GPUDirect.", False)
    placement_policy: str | None = key("A placement policy, such as `compact`.")
    labels: dict[str, str] = key("Labels for every node.", {})
    use_internal_ips: bool = key("Give nodes no public address.", False)
    force_enable_external_ips: bool = key("Give them one even with `use_internal_ips`.", False)
    ssh_proxy_command: TextByName | None = key("An SSH ProxyCommand, or a map of them by region.")
    prioritize_reservations: bool = key("Prefer zones with a reservation.", False)
    specific_reservations: tuple[str, ...] = key("Reservations to use.", ())
    capabilities: tuple[Annotated[Capability, choice(Capability, any_case=True)], ...] = key(
        "What the cloud is used for.", ("compute", "storage")
    )
    remote_identity: TextByName | None = key("The nodes' service account, by its email, or `none`.")


class Kueue(Model):
    """Admission through Kueue."""

    local_queue_name: str | None = key("The LocalQueue of the pods.")
    admission_timeout: int | None = key("Seconds to wait for admission.")


class Quota(Model):
    """Another spelling of `kueue`."""

    queue: str | None = key("The LocalQueue of the pods.")


class Dws(Model):
    """GKE's Dynamic Workload Scheduler."""

    enabled: bool = key("Use it.", False)
    max_run_duration: Anything = key("How long the nodes run.")


class AllowedNodes(Model):
    """The nodes that pods may land on."""

    label_selector: dict[str, str] = key("Nodes with these labels.", {})
    names: tuple[str, ...] = key("Nodes with these names.", ())
    ips: tuple[str, ...] = key("Nodes with these addresses.", ())


class HighAvailability(Model):
    """Where the queue's state is kept."""

    storage_class_name: str | None = key("The storage class of its volume.")


class ContextConfig(Model):
    """Settings for one Kubernetes context."""

    unused = only_skypilot("max_inline_command_length")

    pod_config: FreeMap = key("Part of a Pod, merged into each node's as Kubernetes merges.", {})
    custom_metadata: FreeMap = key("Labels and annotations for every object.", {})
    provision_timeout: int | None = key("Seconds to wait for a pod to be scheduled; negative for no limit.")
    remote_identity: TextByName | None = key("The pods' service account, or a map of them by context.")
    namespace: str | None = key("The namespace. By default the context's.")
    image_pull_secrets: Texts = key("The Secrets with which to pull images.", ())
    kueue: Kueue | None = key("Admission through Kueue.")
    quota: Quota | None = key("Another spelling of `kueue`.")
    dws: Dws | None = key("GKE's Dynamic Workload Scheduler.")
    enable_docker: Anything = key("Docker inside the pods.")
    set_pod_resource_limits: Annotated[bool | float, Parsed(_parse_limits, {"type": ["boolean", "number"]})] = key(
        "Set limits equal to the requests, or to this multiple of them.", False
    )
    allowed_nodes: AllowedNodes | None = key("The nodes that pods may land on.")
    ports: Annotated[PortMode, choice(PortMode, any_case=True)] = key("How `ports` are exposed.", "loadbalancer")
    networking: Annotated[Networking, choice(Networking, any_case=True)] | None = key("How SkyPilot reaches pods.")
    autoscaler: Annotated[Autoscaler, choice(Autoscaler, any_case=True)] | None = key(
        "The cluster's autoscaler. With one, no matching node need exist yet."
    )
    high_availability: HighAvailability | None = key("Where the queue's state is kept.")
    rdma: Anything = key("RDMA settings.")
    pricing: Anything = key("Prices of the cluster's resources.")
    auto_mounts: Anything = key("Volumes for every pod.")
    apt_mirrors: Anything = key("Package mirrors.")
    post_provision_runcmd: tuple[str, ...] = key("Commands to run in each new pod.", ())


class KubernetesConfig(ContextConfig, CloudConfig):
    """Kubernetes."""

    context: str | None = key("The context for a task that names none.")
    allowed_contexts: Texts | None = key("The contexts to use, in order, or `all`. By default the current one.")
    context_configs: dict[str, ContextConfig] = key("The same settings, for one context.", {})

    def for_context(self, context: str | None) -> ContextConfig:
        """The settings in force there: the context's own, over those for all."""
        own = self.context_configs.get(context or "")
        if own is None:
            return self
        node = merge(self.node, own.node)
        values: dict[str, Any] = {name: getattr(own, name) for name in own.model_fields_set}
        for name in values.keys() & {"pod_config", "custom_metadata"}:
            values[name] = node.entries[name].data()
        return self.but(**values).located(node)


class SshConfig(CloudConfig):
    """SSH node pools."""

    unused = only_skypilot("max_inline_command_length", "provision_timeout", "remote_identity") | dict.fromkeys(
        ("pod_config", "custom_metadata", "context_configs"), "skyiac installs no Kubernetes on a pool"
    )

    allowed_node_pools: tuple[str, ...] | None = key("The pools to use. By default all.")


class Filesystem(Model):
    """A shared filesystem that exists already."""

    filesystem_id: str = key("Its id.", REQUIRED)
    attach_mode: Annotated[FilesystemMode, choice(FilesystemMode, any_case=True)] = key(
        "Whether nodes may write to it.", "READ_WRITE"
    )
    mount_path: str | None = key("By default `/mnt/filesystem-skypilot-N`.")


class NebiusRegion(Model):
    """Settings for one Nebius region."""

    project_id: str | None = key("The project.")
    subnet_id: str | None = key("The subnet.")
    fabric: str | None = key("The InfiniBand fabric.")
    disk_encrypted: bool | None = key("Encrypt the disks.")
    filesystems: tuple[Filesystem, ...] = key("Filesystems to mount on every node.", ())


class NebiusConfig(CloudConfig):
    """Nebius."""

    tenant_id: str | None = key("The tenant.")
    domain: str | None = key("The API's address.")
    credentials_file_path: str | None = key("A service account's credentials.")
    use_internal_ips: bool = key("Give nodes no public address.", False)
    use_static_ip_address: bool = key("Keep a node's address while it is stopped.", False)
    disk_encrypted: bool = key("Encrypt the disks.", False)
    use_personal_pricing: bool | None = key("Use the tenant's own prices.")
    ssh_proxy_command: TextByName | None = key("An SSH ProxyCommand, or a map of them by region.")
    security_group_name: TextByName | None = key("A security group that exists already.")
    source_ranges: Texts = key("The IPv4 ranges that may reach SSH and `ports`. By default the whole internet.", ())
    remote_identity: TextByName | None = key("The nodes' service account, by its name or id.")
    region_configs: dict[str, NebiusRegion] = key("Settings by region.", {})


class RunpodConfig(CloudConfig):
    """RunPod."""

    registry_id: str | None = key("The id of a registry's credentials that are saved in RunPod, for a private image.")
