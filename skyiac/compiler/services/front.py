"""Places and lowers a service's front: a small cluster that has nothing of the task's."""

import hashlib
from contextlib import suppress
from dataclasses import replace

from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError
from skyiac.compiler.lowering import Compiled, compile_cluster
from skyiac.compiler.model.config import Config, PolicyConfig
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.model.resources import PortRange, Resources
from skyiac.compiler.model.service import Service
from skyiac.compiler.model.task import Task
from skyiac.compiler.placement import World
from skyiac.compiler.plan import Location, Plan
from skyiac.compiler.roles import Front
from skyiac.compiler.service_jobs import front_job
from skyiac.compiler.targets import target_named
from skyiac.compiler.tree import Node
from skyiac.targets import spec_for

_FRONT_PORTS = range(30_001, 32_001)
_GATEWAY_PORTS = range(32_001, 32_768)  # Linux gives the ports above these to outgoing connections.


def compile_front(loaded: Loaded, service: Service, name: str, world: World, preferred: Plan) -> Compiled[Plan]:
    """Return the front's plan, with no `service` yet. A new front goes beside the `preferred` replica."""
    assert preferred.replica
    previous, diagnostics = world.previous, Diagnostics()
    kept = world.kept or (previous.placement if previous else None)
    if previous is None and kept and _account_of(kept) != _account_of(preferred.placement):
        kept = None  # Only its last plan could say in which network it is.
    place: Location = kept or preferred.placement
    port = _port(service, preferred, previous, diagnostics)
    role = Front(previous or preferred, has_tls=service.tls is not None)
    config = _front_config(loaded.shared_config or loaded.config)

    def compile_in(region: str | None) -> Compiled[Plan]:
        task = _front_task(service, Location(cloud=place.cloud, region=region), port)
        alone = Loaded("task", name, (task,), configs=(config,))
        own = World(facts=world.facts, previous=previous, kept=kept, role=role)
        if (schemas := loaded.config.plan_schemas) and not kept:
            with suppress(InvalidInputError):  # The schemas only guide it here. They judge the whole service's plan.
                return compile_cluster(replace(alone, configs=(config.but(plan_schemas=schemas),)), name, own)
        return compile_cluster(alone, name, own)

    try:
        try:
            compiled = compile_in(place.region)
        except InvalidInputError:
            if kept or spec_for(place.cloud).region_placeholder:
                raise
            compiled = compile_in(None)  # A region that has the GPUs may have no small machine.
    except InvalidInputError as error:
        raise InvalidInputError(map(_of_the_front, error.diagnostics)) from None
    diagnostics.add(*map(_of_the_front, compiled.diagnostics))
    diagnostics.raise_errors()
    plan = compiled.plan.model_copy(update={"jobs": (front_job(),)})
    return replace(compiled, plan=plan, diagnostics=tuple(diagnostics))


def gateway_port(owner: str, server_port: int) -> int:
    """Return the port of a service's gateways. It is derived from the name, since services may share a host."""
    port = _derived(owner, _GATEWAY_PORTS[:-1])
    return port + (port == server_port)


def _account_of(place: Location) -> tuple[str, str | None]:
    """Return a cloud, with the context or pool where it has those."""
    return place.cloud, place.region if spec_for(place.cloud).region_placeholder else None


def _port(service: Service, preferred: Plan, previous: Plan | None, diagnostics: Diagnostics) -> int:
    assert preferred.replica
    asked, span = service.load_balancer.port, service.span("load_balancer", "port")
    if previous and previous.service:
        if asked not in (None, previous.service.port):
            message = f"the front stays on port {previous.service.port}, so that the endpoint does not change"
            diagnostics.warning(span, "ignored-key", message, "for another port, `skyiac down` the service first")
        return previous.service.port
    is_shared = target_named(preferred.placement.cloud).shares_hosts
    return asked or (_derived(preferred.replica.owner, _FRONT_PORTS) if is_shared else _FRONT_PORTS[0])


def _derived(name: str, ports: range) -> int:
    return ports[int(hashlib.sha256(name.encode()).hexdigest(), 16) % len(ports)]


def _front_task(service: Service, place: Location, port: int) -> Task:
    at_service = Node({}, service.node.name_span)
    size = target_named(place.cloud).front_size
    needs = Resources.model_construct().but(cloud=place.cloud, region=place.region, ports=(PortRange(port, port),))
    return Task.model_construct().but(candidates=(needs.but(**size).located(at_service),)).located(at_service)


def _front_config(config: Config) -> Config:
    """Return the config less what is meant for jobs. Policy is held against the whole service instead."""
    return config.but(hooks=(), policy=PolicyConfig.model_construct(), plan_schemas=())


def _of_the_front(found: Diagnostic) -> Diagnostic:
    """Say that a diagnostic is the front's, unless it is about the config, for which the replicas get the same."""
    is_shared = found.severity != "error" and (found.span.origin is not None or found.code == "stale-catalog")
    return found if is_shared else replace(found, message=f"the front: {found.message}")
