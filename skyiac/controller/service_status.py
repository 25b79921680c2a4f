"""How a service stands: its front, with its replicas and what they cost together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from skyiac.client.service.messages import FrontReport
from skyiac.controller.status import ClusterStatus, total_cost
from skyiac.deploy.services.observe import ServiceView, endpoint_of, observe_service
from skyiac.errors import SkyiacError
from skyiac.lifecycle.service import status as words
from skyiac.lifecycle.service.model import Replica
from skyiac.state.state import StackState
from skyiac.state.store import Store

UNKNOWN = "UNKNOWN"


@dataclass(frozen=True)
class ReplicaStatus:
    id: int
    version: int
    status: str
    """SkyPilot's status of a replica. Only a `READY` one takes traffic."""
    details: str | None
    cluster: ClusterStatus


@dataclass(frozen=True)
class ServiceStatus(ClusterStatus):
    """A cluster's fields describe the front, but `hourly_cost` and `details` are the whole service's."""

    service_status: str
    """SkyPilot's status of a service, or `UNKNOWN` if its front was not asked in time."""
    endpoint: str | None
    version: int
    replicas: list[ReplicaStatus]


def observe_answering(store: Store, front: StackState, clusters: Iterable[ClusterStatus]) -> ServiceView | SkyiacError:
    """Asks only those of `clusters` whose agents have just answered, which takes no engine and no long timeout."""
    answering = {each.name for each in clusters if each.jobs is not None}
    try:
        return observe_service(store, front, asks_targets=False, answering=answering)
    except SkyiacError as error:
        return error


def service_status(
    front: StackState,
    own: ClusterStatus,
    replicas: Sequence[tuple[StackState, ClusterStatus]],
    seen: ServiceView | SkyiacError,
) -> ServiceStatus:
    """`own` is the front's status as a cluster, and `seen` is from `observe_answering`."""
    problem: str | None
    if isinstance(seen, SkyiacError):
        status, problem, rows = UNKNOWN, seen.message, [_unobserved(*each) for each in replicas]
    else:
        seen = replace(seen, report=_without_exited(seen.report, replicas))
        status, problem = _of_service(own, seen)
        rows = [_of_replica(state, cluster, seen) for state, cluster in replicas]
    whole = replace(
        own,
        hourly_cost=total_cost([own, *(each.cluster for each in rows)]),
        details="; ".join(filter(None, (own.details, problem, _last_failure(front)))) or None,
    )
    version = front.required_record.required_service.version
    return ServiceStatus(
        **vars(whole), service_status=status, endpoint=endpoint_of(front, own.endpoints), version=version, replicas=rows
    )


def _without_exited(
    report: FrontReport | None, replicas: Sequence[tuple[StackState, ClusterStatus]]
) -> FrontReport | None:
    """A replica's agent knows at once that its server has exited, and the front only at its next check."""
    if report is None:
        return None
    exited = {
        state.summary.replica.id
        for state, cluster in replicas
        if state.summary.replica and cluster.jobs is not None and cluster.jobs.get("RUNNING", 0) < len(state.own_jobs)
    }
    healths = {
        number: replace(health, is_ready=False, unchanged_for=0) if health.is_ready and number in exited else health
        for number, health in report.replicas.items()
    }
    return replace(report, replicas={} if report.problem else healths)


def _of_service(own: ClusterStatus, seen: ServiceView) -> tuple[str, str | None]:
    report, name = seen.report, own.name
    if seen.is_being_deleted:
        return words.ServiceStatus.SHUTTING_DOWN.value, f"if its `down` was interrupted, run `skyiac down {name}` again"
    status = words.service_status(seen.service, report)
    if report is None and status is words.ServiceStatus.CONTROLLER_FAILED and own.status not in ("STOPPED", "GONE"):
        return UNKNOWN, None  # It may well serve.
    return status.value, f"its front does not serve: {report.problem}" if report and report.problem else None


def _of_replica(state: StackState, cluster: ClusterStatus, seen: ServiceView) -> ReplicaStatus:
    row = _unobserved(state, cluster)
    if (replica := next((each for each in seen.service.replicas if each.id == row.id), None)) is None:
        return row  # It was made or deleted in between.
    health = seen.report.replicas.get(row.id) if seen.report else None
    status = words.replica_status(replica, health, seen.service.spec)
    return replace(row, status=status.value, details=_why(status, replica, cluster, health.problem if health else None))


def _why(status: words.ReplicaStatus, replica: Replica, cluster: ClusterStatus, probe: str | None) -> str | None:
    if status is words.ReplicaStatus.READY:
        return None
    if status is words.ReplicaStatus.SHUTTING_DOWN:
        return replica.detail
    return cluster.details or replica.detail or probe


def _unobserved(state: StackState, cluster: ClusterStatus) -> ReplicaStatus:
    replica = state.summary.replica
    assert replica
    return ReplicaStatus(replica.id, replica.version, UNKNOWN, cluster.details, cluster)


def _last_failure(front: StackState) -> str | None:
    record = front.required_record.required_service
    if not (failed := record.failed):
        return None
    fate = "" if record.failure else f", and was rolled back to version {record.version}"
    log = f" (`skyiac logs {front.id.name} --replica {failed.replica}`)" if failed.replica else ""
    return f"version {failed.version} failed{fate}: {failed.reason}{log}"
