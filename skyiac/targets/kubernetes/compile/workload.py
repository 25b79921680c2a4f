"""Lowers a cluster to its Kubernetes objects."""

from fnmatch import fnmatchcase

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.hosted import HOSTED_CONTROLLER
from skyiac.targets.kubernetes.compile import fuse, image, pod
from skyiac.targets.kubernetes.compile.claims import claim_spec, cluster_claim
from skyiac.targets.kubernetes.compile.controller_role import role_objects
from skyiac.targets.kubernetes.compile.disks import choose_disk
from skyiac.targets.kubernetes.compile.metadata import (
    CLUSTER_LABEL,
    CommonMetadata,
    check_namespace,
    object_name,
)
from skyiac.targets.kubernetes.compile.mounts import claim_mounts
from skyiac.targets.kubernetes.compile.ports import replica_policy, services
from skyiac.targets.kubernetes.compile.sections import Disk, Manifest, Workload
from skyiac.targets.kubernetes.compile.shape import Request, Shape
from skyiac.targets.kubernetes.compile.stateful_set import queued, stateful_set
from skyiac.targets.kubernetes.compile.template import pod_template
from skyiac.targets.kubernetes.config import ContextConfig

REGISTRY_LOGIN = ("SKYPILOT_DOCKER_SERVER", "SKYPILOT_DOCKER_USERNAME", "SKYPILOT_DOCKER_PASSWORD")
MAX_NODES = 1000
_AUTOSCALER_SECONDS = 900
_FOR_EVER = 10 * 365 * 86400
_NO_ACCOUNT = ("SERVICE_ACCOUNT", "LOCAL_CREDENTIALS", "NO_UPLOAD")  # SkyPilot's words for "not one of mine".


def lower_workload(request: Request, context: str, shape: Shape, diagnostics: Diagnostics) -> Workload:
    name, config = object_name(request.name), shape.config
    check_namespace(shape.namespace, config.span("namespace"), diagnostics)
    diagnostics.raise_errors()
    common = CommonMetadata.of(shape.namespace, {CLUSTER_LABEL: name}, config, diagnostics)
    mounts = list(claim_mounts(request, context, name, common, shape.facts, diagnostics))
    storage = choose_disk(request, shape, mounts, f"{pod.STATE_VOLUME}-{name}-0", diagnostics)
    account = _named_account(context, config, diagnostics)
    secrets = _secrets(request, name, common, diagnostics)

    logins = (*config.image_pull_secrets, *(each["metadata"]["name"] for each in secrets if each["type"] != "Opaque"))
    identity: Manifest = {"serviceAccountName": account or name, "imagePullSecrets": [{"name": one} for one in logins]}
    if is_controller := request.name == HOSTED_CONTROLLER:
        identity["automountServiceAccountToken"] = True
    pods = pod_template(request, name, shape, common, mounts, storage, identity, diagnostics)
    template, queueing = queued(request, name, shape, pods.manifest, storage.disk, diagnostics)
    own_account = common.object("ServiceAccount", name, automountServiceAccountToken=False)
    manifests = (
        *([own_account] if template["spec"].get("serviceAccountName") == name != account else []),
        *(role_objects(name, shape.namespace, common, config) if is_controller and not account else []),
        common.object("ConfigMap", f"{name}-boot", data=image.boot_files(shape, template) | fuse.boot_files(template)),
        *secrets,
        *_disk_claims(request, name, shape, common, storage.disk),
        *(mount.manifest for mount in mounts if mount.manifest),
        *services(name, shape, common, diagnostics),
        *([replica_policy(name, shape, common)] if request.replica else []),
        stateful_set(request.task.num_nodes, name, common, template, storage.disk, queueing),
    )
    # On its way to the cluster, a misspelt field would be dropped without a word.
    if config.pod_config and not diagnostics.has_errors and (dry_run_error := shape.facts.dry_run_error(manifests[-1])):
        diagnostics.error(
            config.span("pod_config"), "invalid-pod-config", f"the cluster rejects this pod: {dry_run_error}"
        )
    # The pods that Kueue has preempted may still be on their nodes when it admits these.
    timeout, may_make_room = config.provision_timeout, config.autoscaler or queueing
    return Workload(
        namespace=shape.namespace,
        name=name,
        manifests=manifests,
        cpus=shape.cpus,
        memory_gib=shape.memory_gib,
        selection=shape.selection,
        spot_label=shape.spot_label,
        network=pods.network,
        disk=storage.disk,
        scheduling_seconds=_seconds(_AUTOSCALER_SECONDS if timeout is None and may_make_room else timeout),
        queueing=queueing,
        avoided_families=storage.avoided_families,
        ephemeral_gib=pods.ephemeral_gib,
        autoscaler_annotations=pods.autoscaler_annotations,
        admission_seconds=_seconds(config.kueue.admission_timeout if config.kueue else None),
    )


def _seconds(timeout: int | None) -> int | None:
    return _FOR_EVER if timeout is not None and timeout < 0 else timeout


def _disk_claims(
    request: Request, name: str, shape: Shape, common: CommonMetadata, disk: Disk | None
) -> list[Manifest]:
    """Return the pods' claims, named as the StatefulSet would name them.

    Declared here, they can be previewed, grown and deleted.
    """
    if disk is None:
        return []
    spec, at = claim_spec(disk.size_gib, disk.storage_class), shape.resources.span("disk_size")
    names = (f"{pod.STATE_VOLUME}-{name}-{rank}" for rank in range(request.task.num_nodes))
    return [cluster_claim(claim, spec, common, shape.facts, at) for claim in names]


def _named_account(context: str, config: ContextConfig, diagnostics: Diagnostics) -> str | None:
    identity = config.remote_identity
    if isinstance(identity, dict):
        identity = next((name for pattern, name in identity.items() if fnmatchcase(context, pattern)), None)
    if identity == "LOCAL_CREDENTIALS":
        message = "skyiac does not copy your kubeconfig to pods: they get an account with no rights"
        diagnostics.warning(config.span("remote_identity"), "ignored-key", message, "name a service account")
    return None if identity in _NO_ACCOUNT else identity


def _secrets(request: Request, name: str, common: CommonMetadata, diagnostics: Diagnostics) -> list[Manifest]:
    task = request.task
    secrets = [common.object("Secret", f"{name}-keys", type="Opaque")]
    if not (task.run or task.setup):
        if REGISTRY_LOGIN[0] in (*task.envs, *task.secrets):
            message, hint = "a registry login needs a task with a script", "use `kubernetes.image_pull_secrets`"
            diagnostics.error(task.span(), "not-deployable", message, hint)
        return secrets
    if task.secrets:
        secrets.append(common.object("Secret", f"{name}-secrets", type="Opaque"))
    if {*task.envs, *task.secrets}.issuperset(REGISTRY_LOGIN):
        secrets.append(common.object("Secret", f"{name}-registry", type="kubernetes.io/dockerconfigjson"))
    return secrets
