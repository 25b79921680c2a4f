"""Refuses what a service cannot be, given its name, its past and the hosts that it has."""

from collections.abc import Sequence
from dataclasses import replace

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.front.serving import NOT_A_SERVICE
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.model.service import Service
from skyiac.compiler.model.task import Task
from skyiac.compiler.placement import World
from skyiac.compiler.plan import Plan, ScalingPlan
from skyiac.compiler.replicas import PORT_VARIABLE
from skyiac.compiler.roles import MOST_DIGITS
from skyiac.compiler.targets import target_named
from skyiac.targets import find_spec, spec_for

_LONGEST_NAME = 100 - len(".") - MOST_DIGITS


def is_service(loaded: Loaded, previous: Plan | None) -> bool:
    """Return whether a file is compiled as a service. A stack stays what it was made as."""
    is_asked = any(task.service for task in loaded.tasks)
    if previous and previous.service and not is_asked:
        message = f"`{previous.name}` is a service, and would become a plain cluster"
        hint = f"keep `service` and leave out `--no-service`, or run `skyiac down {previous.name}` first"
        raise InvalidInputError.at(loaded.tasks[0].span(), "conflict", message, hint)
    return is_asked and (previous is None or previous.service is not None)


def require_servable(loaded: Loaded) -> None:
    found = (replace(each, severity="error") if each.code == NOT_A_SERVICE else each for each in loaded.diagnostics)
    Diagnostics(found).raise_errors()


def as_plain_cluster(loaded: Loaded, name: str) -> Loaded:
    """Return a file for a cluster that was made as no service."""
    if (service := next((task.service for task in loaded.tasks if task.service), None)) is None:
        return loaded
    diagnostics = Diagnostics(each for each in loaded.diagnostics if each.code != NOT_A_SERVICE)
    message = f"`{name}` was made as a plain cluster, and stays one: it has no front, probe or autoscaling"
    hint = f"to make it a service, run `skyiac down {name}` and then `up`; `--no-service` says that this is meant"
    diagnostics.note(service.span(), "service-as-task", message, hint)
    tasks = tuple(task.but(service=None) for task in loaded.tasks)
    return replace(loaded, tasks=tasks, diagnostics=tuple(diagnostics))


def check_task(task: Task, name: str, previous: Plan | None, diagnostics: Diagnostics) -> None:
    if len(name) > _LONGEST_NAME:
        message = f"a service's name has at most {_LONGEST_NAME} characters, since its replicas are named `NAME.ID`"
        diagnostics.error(task.span("name"), "invalid-name", message, "shorten it")
    if previous and previous.name != name:
        message = f"the service `{previous.name}` cannot be renamed, since its replicas are named after it"
        hint = f"remove `renamed_from` to make a new one, and then run `skyiac down {previous.name}`"
        diagnostics.error(task.span("renamed_from"), "conflict", message, hint)
    here = [each for each in task.candidates if (spec := find_spec(each.cloud)) and spec.is_this_machine]
    if 0 < len(here) < len(task.candidates):
        message = f"replicas on `{here[0].cloud}` cannot be mixed with others, since one front must reach them all"
        diagnostics.error(here[0].span("cloud"), "conflict", message, "remove this candidate, or pass `--infra`")
    for bucket in (each for each in task.buckets if not (each.persistent or each.url)):
        message = f"the replicas share the bucket `{bucket.name}`, and the first of them to end would delete it"
        diagnostics.error(bucket.span("persistent"), "volume-not-shareable", message, "remove `persistent: false`")


def room_for(
    templates: Sequence[Plan], scaling: ScalingPlan, service: Service, world: World, diagnostics: Diagnostics
) -> int | None:
    """Return the most replicas that can exist together, if their hosts limit that."""
    replica, cloud = templates[0].replica, templates[0].placement.cloud
    assert replica
    policy = service.replica_policy
    most_at = (
        policy.span("max_replicas" if policy.max_replicas else "min_replicas") if policy else service.span("replicas")
    )
    if spec_for(cloud).is_this_machine and not replica.takes_free_port:
        if scaling.most > 1:
            message = (
                f"{scaling.most} replicas would share this machine, and only one can listen on port {replica.port}"
            )
            hint = f"have `run` listen on `${PORT_VARIABLE}`, which gives each a free port, or ask for one replica"
            diagnostics.error(most_at, "does-not-fit", message, hint)
        return 1
    rooms = [target_named(each.placement.cloud).room_for(each, world.facts[each.placement.cloud]) for each in templates]
    if None in rooms:
        return None
    room, where = sum(filter(None, rooms)), templates[0].placement.infra
    hint = "ask for fewer replicas, or for less in each"
    if scaling.fewest > room:
        message = f"the service needs {scaling.fewest} replicas, and {where} has room for {room}"
        diagnostics.error(policy.span("min_replicas") if policy else most_at, "does-not-fit", message, hint)
    elif scaling.most > room:
        message = f"the service cannot grow to {scaling.most} replicas: {where} has room for {room}"
        diagnostics.warning(most_at, "does-not-fit", message, hint)
    return room


def check_ports(front: Plan, service: Service, server_port: int, diagnostics: Diagnostics) -> None:
    """Refuse a port that the front and a replica would both listen on."""
    assert front.service
    first = front.service.templates[0]
    assert first.replica
    taken = () if first.replica.takes_free_port else (server_port, first.replica.port)
    if target_named(front.placement.cloud).shares_hosts and front.service.port in taken:
        message = f"the front and a replica may share a host, and both would listen on port {front.service.port}"
        hint = "give the server another port, or a new service another `load_balancer.port`"
        diagnostics.error(service.span("load_balancer", "port"), "conflict", message, hint)
