"""Where the ports of a Service can be reached."""

from skyiac.targets.kubernetes.api.client import Json


def is_balancer_pending(service: Json) -> bool:
    return service["spec"]["type"] == "LoadBalancer" and _balancer(service) is None


def addresses(service: Json, head: Json | None) -> dict[str, str]:
    """Returns `host:port` by port. While a load balancer is pending, the host is the node of the pod `head`."""
    ports = service["spec"]["ports"]
    host, field = _balancer(service) or service["spec"]["clusterIP"], "port"
    node = head["status"].get("hostIP") if head else None
    if is_balancer_pending(service) and node and all("nodePort" in port for port in ports):
        host, field = node, "nodePort"
    host = f"[{host}]" if ":" in host else host
    return {str(port["port"]): f"{host}:{port[field]}" for port in ports}


def _balancer(service: Json) -> str | None:
    entries = service["status"].get("loadBalancer", {}).get("ingress", ())
    return next((entry.get("hostname") or entry.get("ip") for entry in entries), None)
