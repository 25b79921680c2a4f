"""The Services by which pods find each other, and by which a cluster's `ports` are reached."""

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.targets.kubernetes.compile.ingress import gets_load_balancer, ingress_objects
from skyiac.targets.kubernetes.compile.metadata import CLUSTER_LABEL, CommonMetadata
from skyiac.targets.kubernetes.compile.sections import Manifest
from skyiac.targets.kubernetes.compile.shape import Shape

MAX_PORTS = 100


def has_load_balancer(shape: Shape) -> bool:
    """Return whether the ports ask for a load balancer of their own. No cluster tells whether that is free."""
    mode = shape.config.ports if shape.resources.ports else None
    return mode == "loadbalancer" or (mode == "ingress" and gets_load_balancer(shape))


def services(name: str, shape: Shape, common: CommonMetadata, diagnostics: Diagnostics) -> list[Manifest]:
    # Pods must find each other while they start.
    peers = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {CLUSTER_LABEL: name}}
    headless = [common.object("Service", name, spec=peers)]
    ports = [port for each in shape.resources.ports for port in range(each.first, each.last + 1)]
    if not ports:
        return headless
    if len(ports) > MAX_PORTS:
        message = f"a Service lists its ports one by one, and skyiac allows {MAX_PORTS}; these are {len(ports)}"
        diagnostics.error(shape.resources.span("ports"), "does-not-fit", message, "pods reach each other on any port")
    spec = {
        "type": "LoadBalancer" if shape.config.ports == "loadbalancer" else "ClusterIP",
        "selector": {CLUSTER_LABEL: name, "statefulset.kubernetes.io/pod-name": f"{name}-0"},
        "ports": [{"name": f"port-{port}", "port": port, "protocol": "TCP"} for port in ports[:MAX_PORTS]],
    }
    if shape.config.ports == "ingress":
        return [*headless, *ingress_objects(name, ports[:MAX_PORTS], spec, shape, common)]
    if shape.config.ingress:
        message = f"`kubernetes.ingress` has no effect with `ports: {shape.config.ports}`"
        diagnostics.warning(shape.config.span("ingress"), "ignored-key", message, "write `ports: ingress`")
    return [*headless, common.object("Service", f"{name}-ports", spec=spec)]


def replica_policy(name: str, shape: Shape, common: CommonMetadata) -> Manifest:
    """Return the NetworkPolicy of a service's replica. It admits the replica's own pods, and others to the gateway."""
    own = {"matchLabels": {CLUSTER_LABEL: name}}
    gateway = [{"port": each.first, "protocol": "TCP"} for each in shape.resources.ports]
    rules = [{"from": [{"podSelector": own}]}, {"ports": gateway}]
    return common.object("NetworkPolicy", name, spec={"podSelector": own, "policyTypes": ["Ingress"], "ingress": rules})
