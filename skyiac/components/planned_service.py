"""A whole service in one stack, built from its front's plan."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pulumi

from skyiac.compiler.plan import Cost, Plan, ServicePlan
from skyiac.compiler.replicas import replica_plan, shapes_replicas
from skyiac.compiler.service_secrets import FRONT_IDENTITY, GATEWAY_IDENTITY, TLS, TOKEN
from skyiac.compiler.targets import target_named
from skyiac.components.planned import PlannedCluster, Wiring
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Json
from skyiac.tokens import REPLICA_SET, ROUTES, SERVICE, SERVICE_KEYS


class PlannedService(pulumi.ComponentResource):
    endpoint: pulumi.Output[str]
    """The URL. It is known once the replicas are ready."""
    token: pulumi.Output[str | None]
    """The bearer token, as a secret, or None if the front asks for none."""
    hourly_cost: pulumi.Output[float | None]
    connections: pulumi.Output[Mapping[str, Any]]
    """A secret with what `skyiac.connect` takes for each replica, by its id."""

    def __init__(self, name: str, plan: Plan, wiring: Wiring, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(SERVICE, name, None, opts)
        service, inside = plan.service, pulumi.ResourceOptions(parent=self)
        assert service
        keys = PluginResource(SERVICE_KEYS, f"{name}-keys", {}, ("token", "front_identity", "gateway_identity"), inside)
        wiring = replace(wiring, allow_loss=True)  # Its clusters hold no results, and an update replaces them.
        of_front = Wiring(wiring.label, in_program=wiring.in_program, allow_loss=True)
        front = PlannedCluster(f"{name}-front", plan, of_front, inside)
        front_node = front.connection["nodes"][0]
        inputs = {**_replica_set_inputs(service, wiring), "front": front_node}
        replica_set = PluginResource(REPLICA_SET, f"{name}-replicas", inputs, ("replicas",), inside)
        of_replicas = replace(wiring, secrets={**wiring.secrets, GATEWAY_IDENTITY: keys.output("gateway_identity")})

        def declare(members: Any) -> pulumi.Output[Any]:
            members = _first_members(service) if isinstance(members, pulumi.output.Unknown) else members
            return pulumi.Output.from_input([_replica(name, service, each, of_replicas, inside) for each in members])

        replicas = replica_set.output("replicas").apply(declare, run_with_unknowns=True)
        token: pulumi.Output[Any] = pulumi.Output.secret(wiring.secrets.get(TOKEN) or keys.output("token"))
        secrets = {key: wiring.secrets[key] for key in (*service.probe.secrets, *[TLS] * service.has_tls)}
        inputs = {
            "front": front_node,
            "service": _settings(service),
            "has_gateways": any(each.replica and each.replica.has_gateway for each in service.templates),
            "has_autodown": service.templates[0].autostop is not None,
            "secrets": pulumi.Output.secret({**secrets, TOKEN: token, FRONT_IDENTITY: keys.output("front_identity")}),
            "replicas": replicas.apply(lambda found: [each["route"] for each in found]),
        }
        after_front = pulumi.ResourceOptions(parent=self, depends_on=[front])
        routes = PluginResource(ROUTES, f"{name}-routes", inputs, ("revision",), after_front)

        scheme, address = "https" if service.has_tls else "http", front.endpoints[str(service.port)]
        self.endpoint = routes.output("revision").apply(lambda _: pulumi.Output.concat(scheme, "://", address))
        self.token = token if service.has_token else pulumi.Output.from_input(None)
        self.hourly_cost = pulumi.Output.from_input(service.min_cost.hourly)
        self.connections = pulumi.Output.secret(
            replicas.apply(lambda found: {str(each["route"]["id"]): each["connection"] for each in found})
        )
        self.register_outputs({"endpoint": self.endpoint, "hourly_cost": self.hourly_cost})


def _replica(name: str, service: ServicePlan, member: Json, wiring: Wiring, opts: pulumi.ResourceOptions) -> Json:
    number, version = int(member["id"]), int(member["version"])
    template = _by_host(service).get(member["host"], service.templates[0])
    plan = replica_plan(template, number, version, int(member["port"]))
    # One that has never served takes a new version in place, and its server would not end by itself.
    cluster = PlannedCluster(f"{name}-{number}", plan, replace(wiring, reruns=version, replace_job=True), opts)
    route = {
        "id": number,
        "version": version,
        "address": cluster.endpoints[str(plan.ports[0])],
        "head": cluster.connection["nodes"][0],
        "job": cluster.job_ids[-1],
    }
    return {"route": route, "connection": cluster.connection}


def _first_members(service: ServicePlan) -> Sequence[Json]:
    """Return the replicas that a new service will have, for its preview."""
    if not pulumi.runtime.is_dry_run():  # To declare others would delete those that exist.
        raise pulumi.RunError("a service's replicas are unknown, since something that it depends on was skipped")
    hosts = [*_by_host(service)] or [""] * service.scaling.fewest
    return [{"id": at + 1, "version": 1, "port": 0, "host": hosts[at]} for at in range(service.scaling.fewest)]


def _replica_set_inputs(service: ServicePlan, wiring: Wiring) -> dict[str, Any]:
    secrets = {
        name: wiring.secrets[name] for name in sorted(service.secrets | {TOKEN} & {*service.templates[0].secrets})
    }
    return {
        "template": _digest(service),
        "values": pulumi.Output.secret({"secrets": secrets, "envs": {**wiring.envs}, "volumes": {**wiring.volumes}}),
        "count": service.scaling.fewest,
        "room": service.max_at_once,
        "hosts": [*_by_host(service)],
    }


def _digest(service: ServicePlan) -> str:
    """Return a digest of all that Pulumi would otherwise change on every replica at once, and of the probe."""
    parts = {"jobs", "uploads", "sources", "mounts"} | (set() if _by_host(service) else {"placement", "infrastructure"})
    content = [
        service.templates[0].model_dump(mode="json", include=parts, exclude_defaults=True),
        {key: value for key, value in service.choices.items() if shapes_replicas(key)},
        service.probe.model_dump(mode="json", include={"path", "body", "headers"}),
    ]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _by_host(service: ServicePlan) -> dict[str, Plan]:
    """Return the templates by their hosts, if the preferred one names hosts."""
    target = target_named(cloud := service.templates[0].placement.cloud)
    here = (each for each in service.templates if each.placement.cloud == cloud)
    return {" ".join(hosts): each for each in here if (hosts := target.hosts_of(each.placement))}


def _settings(service: ServicePlan) -> Json:
    """Return what the front needs of a service, so that no new price or fallback is a change."""
    unneeded: Json = {"templates": (), "choices": {}, "max_at_once": None, "min_cost": Cost(), "max_cost": Cost()}
    return service.model_copy(update=unneeded).model_dump(mode="json", exclude_defaults=True)
