"""Puts a service together: its templates, its front, and the settings that tie them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from skyiac.compiler.choices import Located
from skyiac.compiler.diagnostics import Diagnostic, Diagnostics
from skyiac.compiler.front.serving import port_of
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.placement import World
from skyiac.compiler.plan import Plan, ServicePlan
from skyiac.compiler.policy import check_plan
from skyiac.compiler.replicas import PORT_CHOICE
from skyiac.compiler.roles import Replica
from skyiac.compiler.services import checks, choices, cost, settings
from skyiac.compiler.services.front import compile_front, gateway_port
from skyiac.compiler.services.replica_task import replica_task
from skyiac.compiler.services.templates import Template, Templates

_ABOUT_PORTS = ("open-to-internet", "open-ports", "load-balancer")


def compile_service(loaded: Loaded, name: str, world: World) -> Compiled[Plan]:
    """Compile a service. `world` has the front's last plan and place. With no `kept`, replicas are placed anew."""
    checks.require_servable(loaded)
    (task,), previous, diagnostics = loaded.tasks, world.previous, Diagnostics(loaded.diagnostics)
    service, server_port = task.service, port_of(task)
    assert service
    assert server_port
    role = Replica(previous.physical_name if previous else name, server_port, previous)
    replica = replica_task(task, name, server_port, gateway_port(role.owner, server_port), diagnostics)
    checks.check_task(task, name, previous, diagnostics)
    diagnostics.raise_errors()

    alone = replace(loaded, tasks=(replica,), diagnostics=())
    maker = Templates(name, alone, world, role, settings.lower_scaling(service))
    before = previous.service if previous and world.kept else None
    preferred = _preferred(maker, loaded, before)
    front = compile_front(loaded, service, name, world, preferred.plan)
    maker = replace(maker, role=replace(role, front=front.plan))
    if previous is None:
        preferred = maker.at(preferred.plan.placement)
    is_unchanged = before and _values(_choices(loaded, maker, preferred, before.clouds)) == before.choices
    templates = (is_unchanged and before and list(maker.again(before.templates, preferred))) or maker.chosen(preferred)

    plans = tuple(each.plan for each in templates)
    scaling = settings.for_placements(
        maker.scaling, [each.placement for each in plans], service.replica_policy, diagnostics
    )
    settings.note_unused(scaling, service.replica_policy, diagnostics)
    chosen = list(_choices(loaded, maker, preferred, {each.placement.cloud for each in plans}))
    lowered = ServicePlan(
        port=front.plan.ports[0],
        probe=settings.lower_probe(service.readiness_probe, task.secrets),
        scaling=scaling,
        balancing=service.load_balancing_policy,
        update=service.update,
        has_token=settings.has_token(service, diagnostics),
        has_tls=service.tls is not None,
        stream_timeout=service.load_balancer.stream_timeout_seconds,
        queue_timeout=service.load_balancer.queue_timeout_seconds,
        templates=plans,
        max_at_once=checks.room_for(plans, scaling, service, world, diagnostics),
        min_cost=cost.min_cost(front.plan.cost, plans, scaling),
        max_cost=cost.max_cost(front.plan.cost, plans, scaling),
        choices=_values(chosen),
    )
    plan = front.plan.model_copy(update={"service": lowered, "policy_changes": preferred.plan.policy_changes})
    diagnostics.add(*front.diagnostics, *_of_replicas([preferred, *templates]))
    checks.check_ports(plan, service, server_port, diagnostics)
    largest = plan.at_largest()
    diagnostics.add(*check_plan(largest.to_json(), largest.cost.hourly, loaded.config, task))
    diagnostics.raise_errors()
    origins = {**front.origins, **{key: span for key, _, span in chosen}, "": task.span()}
    return replace(
        front, plan=plan, origins=origins, diagnostics=tuple(diagnostics), storage=preferred.compiled.storage
    )


def _preferred(maker: Templates, loaded: Loaded, before: ServicePlan | None) -> Template:
    """Return the first template, where it was if that still fits.

    What a target keeps of a cluster's last plan is kept only for the same nodes, since a replica is never changed.
    """
    if before is None:
        return maker.at(maker.world.kept_replica)
    asked = _values(choices.machine_choices(loaded.tasks[0], loaded.config, before.clouds))
    has_same_nodes = asked.items() <= before.choices.items()
    return maker.at(before.templates[0].placement, before.templates[0] if has_same_nodes else None)


def _choices(loaded: Loaded, maker: Templates, preferred: Template, clouds: Iterable[str]) -> Located:
    task = loaded.tasks[0]
    port_at = task.span("service", "ports") if task.node.get("service", "ports") else task.span("resources", "ports")
    yield from choices.service_choices(task)
    yield PORT_CHOICE, str(maker.role.server_port), port_at
    yield from choices.machine_choices(task, loaded.config, clouds)
    yield from choices.work_choices(task, loaded.config, preferred.compiled.plan, maker.world.version_digests)


def _values(chosen: Iterable[tuple[str, str, object]]) -> dict[str, str]:
    return {key: value for key, value, _ in chosen}


def _of_replicas(templates: Sequence[Template]) -> Iterable[Diagnostic]:
    for found in (found for each in templates for found in each.compiled.diagnostics):
        if found.code in _ABOUT_PORTS:
            yield replace(found, message=f"each replica: {found.message}")
        elif found.code != "chosen-hosts":  # The plan lists them.
            yield found
