"""The Ingress by which a cluster's `ports` are reached with `kubernetes.ports: ingress`.

A task's server expects requests at `/`, and the Ingress standard cannot remove a prefix. So each port gets a host name
if there is a domain. Without one it gets a path where the controller's own way to remove a prefix is known, and all of
a load balancer where the controller makes one for each Ingress.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NoReturn

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.targets.kubernetes.compile.ingress_class import IngressClass, choose_class
from skyiac.targets.kubernetes.compile.metadata import CommonMetadata, short_hash
from skyiac.targets.kubernetes.compile.sections import Manifest
from skyiac.targets.kubernetes.compile.shape import Shape
from skyiac.targets.kubernetes.config import IngressConfig

_CLASS_ANNOTATION = "kubernetes.io/ingress.class"  # GKE reads only this, and not `ingressClassName`.
_ALB_GROUP = "alb.ingress.kubernetes.io/group.name"
_MIDDLEWARES = "traefik.ingress.kubernetes.io/router.middlewares"
_NGINX_REWRITE = {"nginx.ingress.kubernetes.io/use-regex": "true", "nginx.ingress.kubernetes.io/rewrite-target": "/$2"}
# Both clouds' load balancers reach a ClusterIP Service only if they are told to send to its pods.
_GKE_TO_PODS = {"cloud.google.com/neg": '{"ingress": true}'}
_ALB_TO_PODS = {"alb.ingress.kubernetes.io/target-type": "ip"}
_LONGEST_LABEL = 63


def ingress_objects(
    name: str, ports: Sequence[int], spec: Manifest, shape: Shape, common: CommonMetadata
) -> list[Manifest]:
    """Return the Service of the cluster `name` with `spec`, what the controller needs besides, and the Ingress."""
    config, facts, own = shape.config.ingress or IngressConfig(), shape.facts.ingress(shape.namespace), f"{name}-ports"
    chosen = choose_class(shape.config, facts, _previous_class(shape))
    annotations = dict({"gke": {_CLASS_ANNOTATION: chosen.name}, "alb": _ALB_TO_PODS}.get(chosen.controller, {}))
    prefixes = {port: f"/skyiac/{shape.namespace}/{name}/{port}" for port in ports}
    middlewares = []
    if config.tls_secret and not config.domain:
        message, hint = "a certificate needs host names", "set `kubernetes.ingress.domain`"
        raise InvalidInputError.at(config.span("tls_secret"), "invalid-value", message, hint)
    if config.domain:
        hosts = {port: f"{_host_label(name, port, shape.namespace)}.{config.domain}" for port in ports}
        rules = [{"host": host, **_rule(own, {port: "/"})} for port, host in hosts.items()]
    elif chosen.controller == "nginx":
        annotations |= _NGINX_REWRITE
        rules = [_rule(own, {port: f"{path}(/|$)(.*)" for port, path in prefixes.items()}, "ImplementationSpecific")]
    elif chosen.controller == "traefik":
        if not facts.has_middlewares:
            _need_domain(shape, "Traefik needs a Middleware to serve a port under a path, and you cannot make one here")
        middlewares = [common.object("Middleware", own, spec={"stripPrefixRegex": {"regex": ["^(/[^/]+){4}"]}})]
        reference = re.sub("-+", "-", f"{shape.namespace}-{own}@kubernetescrd")  # As Traefik spells it.
        annotations[_MIDDLEWARES] = ",".join(filter(None, [common.annotations.get(_MIDDLEWARES), reference]))
        rules = [_rule(own, prefixes)]
    else:
        _require_own_load_balancer(chosen, ports, shape, common)
        rules = [_rule(own, {ports[0]: "/"})]
    body: Manifest = {"rules": rules} | ({} if chosen.controller == "gke" else {"ingressClassName": chosen.name})
    if config.tls_secret:
        body["tls"] = [{"hosts": [rule["host"] for rule in rules], "secretName": config.tls_secret}]
    for_service = common.metadata(annotations=_GKE_TO_PODS if chosen.controller == "gke" else {})
    ingress = common.object("Ingress", own, common.metadata(annotations=annotations), spec=body)
    return [common.object("Service", own, for_service, spec=spec), *middlewares, ingress]


def gets_load_balancer(shape: Shape) -> bool:
    """Return whether the Ingress's controller makes a cloud's load balancer. Any other is there already."""
    try:
        chosen = choose_class(shape.config, shape.facts.ingress(shape.namespace), _previous_class(shape))
    except InvalidInputError:  # It is reported if this context is chosen.
        return False
    return chosen.controller in ("gke", "alb")


def _previous_class(shape: Shape) -> str | None:
    for manifest in shape.before.manifests if shape.before else ():
        if manifest["kind"] == "Ingress":
            return str(
                manifest["spec"].get("ingressClassName") or manifest["metadata"]["annotations"][_CLASS_ANNOTATION]
            )
    return None


def _host_label(name: str, port: int, namespace: str) -> str:
    """Return a single label, which is all that a wildcard certificate covers."""
    label = f"{name}-{port}-{namespace}"
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 7].rstrip('-')}-{short_hash(label)}"


def _rule(service: str, paths: Mapping[int, str], path_type: str = "Prefix") -> Manifest:
    backends = {path: {"service": {"name": service, "port": {"number": port}}} for port, path in paths.items()}
    return {"http": {"paths": [{"path": path, "pathType": path_type, "backend": to} for path, to in backends.items()]}}


def _require_own_load_balancer(
    chosen: IngressClass, ports: Sequence[int], shape: Shape, common: CommonMetadata
) -> None:
    if chosen.controller == "other" or chosen.is_grouped or _ALB_GROUP in common.annotations:
        _need_domain(shape, f"skyiac cannot serve a port under a path with the ingress class `{chosen.name}`")
    if len(ports) > 1:
        _need_domain(shape, f"the ingress class `{chosen.name}` serves only one port without host names")


def _need_domain(shape: Shape, why: str) -> NoReturn:
    hint = (
        "set `kubernetes.ingress.domain` to a domain whose subdomains lead to the controller, or write `loadbalancer`"
    )
    raise InvalidInputError.at(shape.config.span("ports"), "needs-domain", why, hint)
