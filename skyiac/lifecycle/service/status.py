"""A service and its replicas, in SkyPilot's words."""

from enum import Enum

from skyiac.client.service.messages import FrontReport, ReplicaHealth
from skyiac.lifecycle.service.health import Readiness, observe
from skyiac.lifecycle.service.model import ClusterState, Replica, Service
from skyiac.state.service_summary import ServiceSummary


class ReplicaStatus(str, Enum):
    PENDING = "PENDING"
    PROVISIONING = "PROVISIONING"
    STARTING = "STARTING"
    READY = "READY"
    NOT_READY = "NOT_READY"
    SHUTTING_DOWN = "SHUTTING_DOWN"
    PREEMPTED = "PREEMPTED"
    FAILED = "FAILED"
    FAILED_INITIAL_DELAY = "FAILED_INITIAL_DELAY"
    FAILED_PROBING = "FAILED_PROBING"
    FAILED_PROVISION = "FAILED_PROVISION"
    UNKNOWN = "UNKNOWN"

    def __str__(self) -> str:
        return self.value


class ServiceStatus(str, Enum):
    CONTROLLER_INIT = "CONTROLLER_INIT"
    """The front has not been set up yet."""
    CONTROLLER_FAILED = "CONTROLLER_FAILED"
    """The front cannot be asked, or reports a problem."""
    REPLICA_INIT = "REPLICA_INIT"
    READY = "READY"
    NO_REPLICA = "NO_REPLICA"
    FAILED = "FAILED"
    SHUTTING_DOWN = "SHUTTING_DOWN"
    """Only the phase of the front's stack tells this, so `service_status` never returns it."""

    def __str__(self) -> str:
        return self.value


_BY_STATE = {
    ClusterState.PENDING: ReplicaStatus.PENDING,
    ClusterState.LAUNCHING: ReplicaStatus.PROVISIONING,
    ClusterState.SETTING_UP: ReplicaStatus.STARTING,
    ClusterState.PREEMPTED: ReplicaStatus.PREEMPTED,
    ClusterState.DELETING: ReplicaStatus.SHUTTING_DOWN,
}
_ON_THEIR_WAY = {
    ReplicaStatus.PENDING,
    ReplicaStatus.PROVISIONING,
    ReplicaStatus.STARTING,
    ReplicaStatus.NOT_READY,
    ReplicaStatus.UNKNOWN,
}


def replica_status(replica: Replica, health: ReplicaHealth | None, spec: ServiceSummary) -> ReplicaStatus:
    seen = observe(replica, health, spec)
    if seen.failure:
        return ReplicaStatus(seen.failure.status)
    if seen.traffic == "draining" and not seen.has_ended:
        return ReplicaStatus.SHUTTING_DOWN
    if replica.state in _BY_STATE:
        return _BY_STATE[replica.state]
    if seen.is_ready:
        return ReplicaStatus.STARTING if health and health.traffic == "standby" else ReplicaStatus.READY
    if seen.readiness is Readiness.NOT_READY or (health and health.has_been_ready):
        return ReplicaStatus.NOT_READY
    return ReplicaStatus.STARTING if health and replica.state is ClusterState.RUNNING else ReplicaStatus.UNKNOWN


def service_status(service: Service, front: FrontReport | None) -> ServiceStatus:
    rollout = service.rollout
    if rollout.failure:
        return ServiceStatus.FAILED
    if not front:
        return ServiceStatus.CONTROLLER_FAILED if rollout.last_id else ServiceStatus.CONTROLLER_INIT
    if front.problem:
        return ServiceStatus.CONTROLLER_FAILED
    if front.revision is None:
        return ServiceStatus.CONTROLLER_INIT
    statuses = {each.id: replica_status(each, front.replicas.get(each.id), service.spec) for each in service.replicas}
    if ReplicaStatus.READY in statuses.values():
        return ServiceStatus.READY
    if _ON_THEIR_WAY.intersection(statuses.values()):
        return ServiceStatus.REPLICA_INIT
    has_failed = rollout.failures or any(status.startswith("FAILED") for status in statuses.values())
    return ServiceStatus.FAILED if has_failed and rollout.size else ServiceStatus.NO_REPLICA
