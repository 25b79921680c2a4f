"""One replica, judged by its cluster's state and the front's probes together."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from skyiac.client.service.messages import ReplicaHealth, Traffic
from skyiac.client.service.timeouts import MAX_EXITS, SETUP_TIMEOUT
from skyiac.lifecycle.service.model import ClusterState, Replica
from skyiac.state.service_summary import ServiceSummary

PROBE_GRACE = 30
"""For how many seconds probes must fail before they mean anything. The front may be new, or have lost a packet."""


class Readiness(IntEnum):
    """How far a replica has started. The least started is the first to go."""

    PENDING = 0
    LAUNCHING = 1
    SETTING_UP = 2
    STARTING = 3
    NOT_READY = 4
    UNKNOWN = 5
    """It may well be ready: the front has not probed it for long enough, or cannot be asked."""
    READY = 6


_BEFORE_SERVER = {
    ClusterState.PENDING: Readiness.PENDING,
    ClusterState.LAUNCHING: Readiness.LAUNCHING,
    ClusterState.SETTING_UP: Readiness.SETTING_UP,
}
_ENDED = (ClusterState.PREEMPTED, ClusterState.FAILED, ClusterState.FAILED_PROVISION, ClusterState.DELETING)


@dataclass(frozen=True)
class Failure:
    status: Literal["FAILED", "FAILED_PROVISION", "FAILED_INITIAL_DELAY", "FAILED_PROBING"]
    reason: str


@dataclass(frozen=True)
class Observed:
    replica: Replica
    health: ReplicaHealth | None
    """None if it has no route, or the front's probes cannot be trusted."""
    traffic: Traffic | None
    readiness: Readiness
    failure: Failure | None

    @property
    def id(self) -> int:
        return self.replica.id

    @property
    def has_ended(self) -> bool:
        return self.replica.state in _ENDED

    @property
    def is_ready(self) -> bool:
        return self.readiness is Readiness.READY and not self.has_ended

    @property
    def may_serve(self) -> bool:
        """Whether it serves now, or could again at any moment."""
        return self.readiness >= Readiness.NOT_READY


def observe(replica: Replica, health: ReplicaHealth | None, spec: ServiceSummary, is_trusted: bool = True) -> Observed:
    traffic = health.traffic if health else None
    health = health if is_trusted else None
    return Observed(replica, health, traffic, _readiness(replica, health, spec), _failure(replica, health, spec))


def keep_order(each: Observed) -> tuple[int, int, int]:
    """Sorts last what is to go first: the least started, then the oldest version, then the highest id."""
    return -each.readiness, -each.replica.version, each.id


def _readiness(replica: Replica, health: ReplicaHealth | None, spec: ServiceSummary) -> Readiness:
    if replica.state in _BEFORE_SERVER:
        return _BEFORE_SERVER[replica.state]
    if health and health.is_ready:
        return Readiness.READY
    if not health or health.unchanged_for < PROBE_GRACE:
        return Readiness.UNKNOWN
    return Readiness.NOT_READY if _is_past_start(replica, health, spec) else Readiness.STARTING


def _is_past_start(replica: Replica, health: ReplicaHealth, spec: ServiceSummary) -> bool:
    """A front that came after a replica's initial delay cannot know that it was never ready."""
    unseen = (replica.running_for or 0) - health.unchanged_for
    return health.has_been_ready or unseen > spec.initial_delay + PROBE_GRACE


def _failure(replica: Replica, health: ReplicaHealth | None, spec: ServiceSummary) -> Failure | None:
    match replica.state:
        case ClusterState.FAILED:
            return Failure("FAILED", replica.detail or "its `setup` or its job failed")
        case ClusterState.PREEMPTED if not replica.place.use_spot:  # Its own work may have caused that.
            return Failure("FAILED", _with_cause("its nodes were lost", replica.detail))
        case ClusterState.FAILED_PROVISION:
            return Failure("FAILED_PROVISION", _with_cause("it could not be launched", replica.detail))
        case ClusterState.SETTING_UP:
            probed_for = health.unchanged_for if health and not health.is_ready else 0
            seconds = probed_for if replica.setting_up_for is None else replica.setting_up_for
            if seconds >= _setup_timeout(spec):
                return Failure("FAILED_INITIAL_DELAY", f"its `setup` did not end in {_setup_timeout(spec):g} s")
        case ClusterState.RUNNING | ClusterState.UNKNOWN if health and not health.is_ready:
            return _by_probes(replica, health, spec)
    return None


def _by_probes(replica: Replica, health: ReplicaHealth, spec: ServiceSummary) -> Failure | None:
    if _is_past_start(replica, health, spec):
        if health.unchanged_for < max(spec.failure_timeout, 0 if health.has_been_ready else PROBE_GRACE):
            return None
        reason = f"it failed its readiness probe for {spec.failure_timeout:g} s"
        return Failure("FAILED_PROBING", _with_cause(reason, health.problem))
    if replica.restarts >= MAX_EXITS and health.problem:
        return Failure("FAILED", f"its server exited {replica.restarts} times before it was ready")
    # Probes begin during `setup`, which may have taken all the time that it is allowed.
    running_for = health.unchanged_for - _setup_timeout(spec) if replica.running_for is None else replica.running_for
    if running_for < spec.initial_delay or health.unchanged_for < min(PROBE_GRACE, spec.initial_delay):
        return None
    reason = f"it was not ready within `initial_delay_seconds` ({spec.initial_delay:g})"
    return Failure("FAILED_INITIAL_DELAY", _with_cause(reason, health.problem))


def _setup_timeout(spec: ServiceSummary) -> float:
    return max(SETUP_TIMEOUT, spec.initial_delay)


def _with_cause(reason: str, cause: str | None) -> str:
    return f"{reason}: {cause}" if cause else reason
