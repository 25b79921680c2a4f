"""Kubernetes."""

from skyiac.targets.common import HOST_PATH_CONFIG, SHARING_CONFIG
from skyiac.targets.spec import Lazy, TargetSpec

SPEC = TargetSpec(
    name="kubernetes",
    config=Lazy("skyiac.targets.kubernetes.config:KubernetesConfig"),
    compiler=Lazy("skyiac.targets.kubernetes.compile.target:TARGET"),
    discovery=Lazy("skyiac.targets.kubernetes.discover:DISCOVERY"),
    resources=Lazy("skyiac.targets.kubernetes.resources.target:RESOURCES"),
    hosting=Lazy("skyiac.targets.kubernetes.hosting:HOSTING"),
    plugin_resources={
        "skyiac:kubernetes:Reservation": Lazy("skyiac.targets.kubernetes.provider.reservation:Reservation"),
        "skyiac:kubernetes:HostPath": Lazy("skyiac.targets.kubernetes.provider.host_path:HostPath"),
        "skyiac:kubernetes:Keys": Lazy("skyiac.targets.kubernetes.provider.keys:Keys"),
        "skyiac:kubernetes:Node": Lazy("skyiac.targets.kubernetes.provider.node:PodNode"),
        "skyiac:kubernetes:Endpoints": Lazy("skyiac.targets.kubernetes.provider.endpoints:Endpoints"),
    },
    aliases=("k8s",),
    region_placeholder="CONTEXT",
    has_tpus=True,
    has_manifests=True,
    volume_types={
        "k8s-pvc": ["storage_class_name", "namespace"],
        "k8s-hostpath": ["namespace", "host_path", "cleanup_on_deletion"],
    },
    volume_config=[Lazy("skyiac.targets.kubernetes.config:ClaimConfig"), SHARING_CONFIG, HOST_PATH_CONFIG],
    transports={"kubernetes": Lazy("skyiac.targets.kubernetes.api:connect")},
    own_access="kubeconfigs, and the Secret with the keys for `ssh` between pods and for the queue's secrets",
    path_list_variables=("KUBECONFIG", "KUBE_CONFIG_PATHS"),
    config_merges={"pod_config": Lazy("skyiac.targets.kubernetes.pod_merge:merge_pod_configs")},
)
