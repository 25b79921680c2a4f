"""Lists clusters as their user thinks of them: a service with its replicas, and a job group with its members."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from skyiac.controller.status import ClusterStatus, total_cost
from skyiac.deploy.clusters.deadline import QUICK_SECONDS, work_until
from skyiac.errors import SkyiacError
from skyiac.state.parents import child_order
from skyiac.state.replicas import is_replica_of
from skyiac.state.selection import matches
from skyiac.state.state import StackState
from skyiac.state.store import Store

_Pair = tuple[StackState, ClusterStatus]
_REFRESH_SECONDS = 60


@dataclass(frozen=True)
class GroupStatus(ClusterStatus):
    """A cluster's fields hold the members' sum, or what they have in common, or None."""

    members: list[ClusterStatus]


def with_parents(
    store: Store,
    states: Sequence[StackState],
    statuses: Sequence[ClusterStatus],
    patterns: Sequence[str] = (),
    *,
    refresh: bool = False,
) -> list[ClusterStatus]:
    """Returns `statuses` with each child inside its parent's. It stays on its own if `patterns` match only it."""
    pairs = list(zip(states, statuses, strict=True))
    fronts = {state.id.name: state for state in states if state.is_front}
    replicas: dict[str, list[_Pair]] = {name: [] for name in fronts}
    members: dict[str, list[_Pair]] = {}
    for state, status in sorted((each for each in pairs if each[0].parent), key=lambda each: child_order(each[0])):
        if (parent := state.parent or "") in fronts and is_replica_of(state, fronts[parent]):
            replicas[parent].append((state, status))
        elif state.summary.group and matches(parent, patterns):
            members.setdefault(parent, []).append((state, status))
    if not (fronts or members):
        return list(statuses)
    inside = {state.id for children in (*replicas.values(), *members.values()) for state, _ in children}
    services = _services(store, [each for each in pairs if each[0].is_front], replicas, refresh) if fronts else []
    others = [status for state, status in pairs if not (state.is_front or state.id in inside)]
    groups = [_group(name, [status for _, status in each]) for name, each in members.items()]
    return sorted([*services, *others, *groups], key=lambda each: each.name)


def _services(
    store: Store, fronts: Sequence[_Pair], replicas: Mapping[str, Sequence[_Pair]], refresh: bool
) -> list[ClusterStatus]:
    from skyiac.controller.service_status import observe_answering, service_status  # Most listings need neither.

    seconds, seen = _REFRESH_SECONDS if refresh else QUICK_SECONDS, {}

    def observe(pair: _Pair) -> None:
        front, own = pair
        seen[own.name] = observe_answering(store, front, [own, *(status for _, status in replicas[own.name])])

    work_until(seconds, observe, fronts)
    late = SkyiacError("no-answer", f"its front gave no answer in {seconds} s")
    return [service_status(front, own, replicas[own.name], seen.get(own.name, late)) for front, own in fronts]


def _group(name: str, members: Sequence[ClusterStatus]) -> GroupStatus:
    from skyiac.lifecycle.group import group_status

    counted = [each for each in members if each.jobs is not None]
    whole = replace(
        members[0],
        name=name,
        kind="group",
        parent=None,
        infra=_in_common([each.infra for each in members]),
        status=group_status(each.status for each in members),
        details=None,
        num_nodes=sum(each.num_nodes or 0 for each in members),
        pool=None,
        instance_type=None,
        accelerators=None,
        use_spot=all(each.use_spot for each in members),
        hourly_cost=total_cost(members),
        autostop=None,
        head_ip=None,
        endpoints={},
        agent_pid=None,
        jobs=dict(sum((Counter(each.jobs) for each in counted), Counter[str]())) if counted else None,
        unfinished_jobs=sum(each.unfinished_jobs or 0 for each in counted) if counted else None,
        made_at=min(filter(None, (each.made_at for each in members)), default=None),
    )
    return GroupStatus(**vars(whole), members=list(members))


def _in_common(values: Collection[str | None]) -> str | None:
    return next(iter(values)) if len(set(values)) == 1 else None
