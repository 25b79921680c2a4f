"""Which of the wanted version's replicas are spot and which on demand, and where new ones go."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from skyiac.lifecycle.service.health import Observed, Readiness
from skyiac.lifecycle.service.model import ClusterState, Replica
from skyiac.state.service_summary import ServiceSummary

_FEWEST_PLACES = 2


@dataclass(frozen=True)
class Selection:
    kept: Sequence[Observed]
    missing: Sequence[bool | None]
    """For each replica to add, whether it is spot, or None if any template will do."""


def select(spec: ServiceSummary, current: Sequence[Observed], size: int, target: int) -> Selection:
    """Fills the target from `current`, which is in the order in which replicas are kept."""
    scaling = spec.scaling
    has_both = len({each.use_spot for each in spec.templates}) > 1
    if not (has_both and (scaling.base_on_demand or scaling.dynamic_on_demand)):
        return Selection(current[:target], [None] * (target - len(current)))
    most = min(size, target)
    base = min(scaling.base_on_demand, most)
    spot = [each for each in current if each.replica.place.use_spot][: target - base]
    on_demand = [each for each in current if not each.replica.place.use_spot]

    def on_demand_beside(readiness: Readiness) -> int:
        covered = sum(each.readiness >= readiness for each in spot)
        return min(target - covered, most) if scaling.dynamic_on_demand else base

    # A spot replica that may be ready is no reason to add a temporary one, nor yet to remove one.
    temporary = on_demand_beside(Readiness.UNKNOWN) - max(base, len(on_demand))
    missing = [False] * (base - len(on_demand)) + [True] * (target - base - len(spot)) + [False] * temporary
    return Selection([*spot, *on_demand[: on_demand_beside(Readiness.READY)]], missing)


def place(
    spec: ServiceSummary, missing: Iterable[bool | None], kept: Iterable[Observed], preempted: Sequence[str]
) -> Iterator[tuple[int, ...]]:
    """Yields the templates to try for each new replica. A place that is avoided is still tried last."""
    used = Counter(each.replica.place.infra for each in kept if each.replica.place.use_spot)
    places = {each.infra for each in spec.templates if each.use_spot}
    latest_first = [infra for infra in reversed(preempted) if infra in places]
    avoided = latest_first[: max(len(places) - _FEWEST_PLACES, 0)]

    def preference(index: int) -> tuple[bool, bool, int, int]:
        infra = spec.templates[index].infra
        recency = preempted.index(infra) if infra in preempted else -1
        return not spec.templates[index].use_spot, infra in avoided, used[infra], recency

    for use_spot in missing:
        indexes = [index for index, each in enumerate(spec.templates) if use_spot in (None, each.use_spot)]
        if spec.scaling.spreads_spot and places and use_spot is not False:
            indexes.sort(key=preference)
            used[spec.templates[indexes[0]].infra] += 1
        yield tuple(indexes)


def with_preemptions(spec: ServiceSummary, preempted: tuple[str, ...], replicas: Iterable[Replica]) -> tuple[str, ...]:
    if not spec.scaling.spreads_spot:
        return preempted
    lost = {each.place.infra for each in replicas if each.state is ClusterState.PREEMPTED and each.place.use_spot}
    return (*(infra for infra in preempted if infra not in lost), *sorted(lost))
