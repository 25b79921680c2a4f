"""How far a service is with its wanted version, for the controller's log and for an `up` that waits."""

from skyiac.client.service.messages import FrontReport
from skyiac.lifecycle.service.model import Changes, ClusterState, Replica, Service

_ON_THEIR_WAY = (ClusterState.LAUNCHING, ClusterState.SETTING_UP, ClusterState.RUNNING, ClusterState.DELETING)


def describe(service: Service, front: FrontReport, changes: Changes) -> str | None:
    if service.rollout.failure:
        return None
    ready = sum(each.version == service.rollout.version for each in ready_replicas(service, front))
    if ready > changes.target:
        return f"scaling down from {ready} to {changes.target} replicas"
    if not changes.target:
        return "it has scaled to zero"
    return f"{ready} of {changes.target} replicas of version {service.rollout.version} ready"


def ready_replicas(service: Service, front: FrontReport) -> list[Replica]:
    return [each for each in service.replicas if (health := front.replicas.get(each.id)) and health.is_ready]


def serving(service: Service, front: FrontReport) -> int:
    """Returns how many replicas of the wanted version take requests."""
    ready = (each for each in ready_replicas(service, front) if each.version == service.rollout.version)
    return sum(front.replicas[each.id].traffic == "active" for each in ready)


def is_moving(service: Service, front: FrontReport, changes: Changes) -> bool:
    """Whether anything is under way that needs only time, and neither capacity nor the end of a backoff."""
    routed = {number: health.traffic for number, health in front.replicas.items()}
    if changes.add or changes.remove or changes.roll_back or changes.rollout != service.rollout:
        return True
    if routed != changes.routes or "draining" in routed.values():
        return True
    ready = ready_replicas(service, front)
    return any(
        each.state in _ON_THEIR_WAY or (each.state is ClusterState.PENDING and not each.detail)
        for each in service.replicas
        if each not in ready
    )


def may_wake(service: Service, changes: Changes) -> bool:
    """Whether a request that came now would wait at the front until a controller has seen it."""
    return not (changes.target or service.rollout.failure) and service.spec.scaling.max_replicas > 0


def why_waiting(service: Service) -> str | None:
    """Returns why a replica of the wanted version has found no nodes, if one has not."""
    wanted = (each for each in service.replicas if each.version == service.rollout.version)
    return next((each.detail for each in wanted if each.state is ClusterState.PENDING and each.detail), None)
