"""What `reconcile` is given, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from skyiac.client.service.messages import Traffic
from skyiac.state.service_summary import ServiceSummary, Template


@dataclass(frozen=True)
class Rollout:
    """Which versions a service has, as its record stores them."""

    version: int
    """The one that is wanted."""
    is_proven: bool = False
    """Whether a replica of it has ever been ready."""
    has_previous: bool = False
    """Whether an earlier, proven version is kept to go back to."""
    failure: str | None = None
    """Why `version` was given up, with nothing to go back to."""
    last_id: int = 0
    """The highest id that a replica has had."""
    preempted: tuple[str, ...] = ()
    """The `infra` of each place where a spot replica was preempted, oldest first."""
    failures: int = 0
    """How many replicas in a row have failed."""
    failed_at: float = 0
    counted: tuple[int, ...] = ()
    """The replicas that are in `failures` and may still exist, so that none is counted twice."""
    postponed: int = 0
    """How many replacements wait for the backoff that began at `failed_at`."""
    size: int = 0
    """How many replicas the autoscaler last asked for, before `overprovision`. An update keeps it."""
    resized_at: float = 0
    switched_to: int = 0
    """The last version to which a blue-green service sent its traffic."""


class ClusterState(Enum):
    """How a replica's cluster stands."""

    PENDING = auto()
    """It waits in the launch queue."""
    LAUNCHING = auto()
    SETTING_UP = auto()
    RUNNING = auto()
    """Its server runs, or waits to be restarted."""
    UNKNOWN = auto()
    """It could not be asked, which is never read as "gone"."""
    PREEMPTED = auto()
    """Or lost, or switched off."""
    FAILED = auto()
    """Its `setup` failed, or its job has ended for good."""
    FAILED_PROVISION = auto()
    DELETING = auto()
    """Its deletion has begun."""


@dataclass(frozen=True)
class Replica:
    id: int
    version: int
    place: Template
    state: ClusterState
    has_address: bool = False
    """Whether the front can be given a route to it."""
    restarts: int = 0
    """How often its server has exited."""
    running_for: float | None = None
    """Seconds since its server was first started, if that is known."""
    detail: str | None = None
    """Why it waits, or why it failed."""
    setting_up_for: float | None = None
    """Seconds since its `setup` began, if that is known."""


@dataclass(frozen=True)
class Service:
    spec: ServiceSummary
    rollout: Rollout
    replicas: tuple[Replica, ...] = ()


@dataclass(frozen=True)
class Addition:
    id: int
    templates: tuple[int, ...]
    """The indexes of the templates to try, in order."""


@dataclass(frozen=True)
class Changes:
    """What to do in one round, in the order of the fields. It may be killed between any two."""

    rollout: Rollout
    """To be stored, if it differs. It covers the ids of `add`."""
    roll_back: str | None = None
    """Why to go back to the previous version, which the next round then finds wanted and proven."""
    routes: Mapping[int, Traffic] = field(default_factory=dict)
    """All that the front is to have. Not to be pushed if the front gave no report, which alone says what drains."""
    add: tuple[Addition, ...] = ()
    remove: Mapping[int, str] = field(default_factory=dict)
    """The replicas to delete now, each with the reason. One whose deletion has begun is listed until it is gone."""
    target: int = 0
    """How many replicas are wanted."""
    is_settled: bool = False
    """Whether it has just the replicas that are wanted, all ready and of the wanted version."""
    failed: int | None = None
    """The replica whose log explains `roll_back`, a new `Rollout.failure` or a rise of `Rollout.failures`."""
    retry_in: float = 0
    """Seconds until failed replicas are replaced."""
