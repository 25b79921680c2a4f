"""One round of a service: from what exists and what its front reports, to what is to change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from skyiac.client.service.messages import FrontReport, Traffic
from skyiac.lifecycle.service import failures, spot
from skyiac.lifecycle.service.autoscaler import autoscale
from skyiac.lifecycle.service.health import Observed, Readiness, keep_order, observe
from skyiac.lifecycle.service.hosts import on_free_hosts
from skyiac.lifecycle.service.model import Changes, ClusterState, Rollout, Service
from skyiac.lifecycle.service.rollout import can_switch, is_drained, still_needed
from skyiac.state.service_summary import ServiceSummary


@dataclass(frozen=True)
class _Round:
    spec: ServiceSummary
    observed: Sequence[Observed]
    """In the order in which replicas are kept."""
    front: FrontReport | None
    """None unless its probes can be trusted."""
    failed: Mapping[int, str]
    now: float

    @property
    def live(self) -> list[Observed]:
        return [
            each
            for each in self.observed
            if not (each.has_ended or each.traffic == "draining" or each.id in self.failed)
        ]


def reconcile(service: Service, front: FrontReport | None, now: float) -> Changes:
    spec, rollout = service.spec, service.rollout
    trusted = front if front and not front.problem else None
    health = front.replicas if front else {}
    observed = sorted(
        (observe(each, health.get(each.id), spec, bool(trusted)) for each in service.replicas), key=keep_order
    )
    this = _Round(spec, observed, trusted, failures.failed_among(observed, rollout, now), now)
    current = [each for each in observed if each.replica.version == rollout.version]
    has_passed = any(each.is_ready or (each.health and each.health.has_been_ready) for each in current)
    rollout = replace(
        rollout,
        is_proven=rollout.is_proven or (has_passed and not rollout.failure),
        last_id=max([rollout.last_id, *(each.id for each in observed)]),
        preempted=spot.with_preemptions(spec, rollout.preempted, service.replicas),
    )
    if rollout.failure:
        return _give_up(this, rollout)
    failed = sorted(each.id for each in current if each.id in this.failed and each.traffic != "draining")
    may_be_ready = not trusted and any(each.may_serve for each in this.live if each in current)
    new = [each for each in failed if each not in rollout.counted]
    fatal = [each.id for each in current if each.id in new and failures.is_versions_fault(each, rollout)]
    if fatal and not rollout.is_proven and not may_be_ready:
        reason = f"replica {(first := min(fatal))} of version {rollout.version} failed: {this.failed[first]}"
        if rollout.has_previous:
            return replace(_give_up(this, rollout), roll_back=reason, failed=first)
        return replace(_give_up(this, replace(rollout, failure=reason)), failed=first)
    rollout = failures.with_failures(rollout, new, observed, now)
    size = autoscale(Service(spec, rollout), this.live, trusted, now)
    if size != rollout.size or not rollout.resized_at:
        rollout = replace(rollout, size=size, resized_at=now)
    return replace(_converge(this, rollout), failed=next(iter(new), None))


def _give_up(this: _Round, rollout: Rollout) -> Changes:
    """Removes the wanted version, which has never served. Whatever else serves goes on."""
    others = [each for each in this.live if each.replica.version != rollout.version and each.may_serve]
    routes, remove = _routes_and_removals(this, rollout, {each.id: each.traffic or "active" for each in others})
    for each in this.observed:
        if each.replica.version == rollout.version:
            remove[each.id] = this.failed.get(each.id, "its version has failed")
    return Changes(rollout, routes=routes, remove=remove)


def _converge(this: _Round, rollout: Rollout) -> Changes:
    spec, live = this.spec, this.live
    target = rollout.size + spec.scaling.overprovision
    target = target if spec.max_at_once is None else min(target, spec.max_at_once)
    current = [each for each in live if each.replica.version == rollout.version]
    selection = spot.select(spec, current, rollout.size, target)
    rollout, staying = _assign_traffic(this, rollout, selection.kept, target)
    if rollout.failures and failures.has_recovered(selection.kept, target):
        rollout = replace(rollout, failures=0, failed_at=0, postponed=0)

    retry_in = failures.backoff_left(rollout, this.now) if selection.missing else 0
    postponed = rollout.postponed if retry_in else 0
    # Without a front no old replica can be drained, so each update would only add to the bill.
    stuck = 0 if this.front else sum(each.id in staying for each in live if each not in current)
    missing = selection.missing[: max(len(selection.missing) - postponed - stuck, 0)]
    # What is being removed still takes up its host.
    room = len(missing) if spec.max_at_once is None else max(spec.max_at_once - len(this.observed), 0)
    placed = spot.place(spec, missing[:room], selection.kept, rollout.preempted)
    add = tuple(on_free_hosts(spec, placed, this.observed, rollout.last_id))
    if missing and not add:
        staying = _make_room(this, selection.kept, staying)

    routes, remove = _routes_and_removals(this, rollout, staying)
    serving = sum(each.is_ready and each.traffic == staying.get(each.id) == "active" for each in current)
    is_updated = all(each.replica.version == rollout.version for each in this.observed)
    is_available = bool(this.front) and is_updated and serving >= target
    return Changes(
        replace(rollout, last_id=rollout.last_id + len(add)),
        routes=routes,
        add=add,
        remove=remove,
        target=target,
        is_settled=is_available and len(this.observed) == target and not selection.missing,
        retry_in=retry_in,
    )


def _assign_traffic(
    this: _Round, rollout: Rollout, kept: Sequence[Observed], target: int
) -> tuple[Rollout, dict[int, Traffic]]:
    """Returns the traffic of each replica that stays."""
    surplus = [each for each in this.live if each not in kept]
    if not this.front:
        stay = [*kept, *(each for each in surplus if each.may_serve)]
        is_blue_green = this.spec.update == "blue_green" and rollout.switched_to != rollout.version
        waiting = kept if is_blue_green and any(each.replica.version != rollout.version for each in stay) else ()
        return rollout, {each.id: each.traffic or ("standby" if each in waiting else "active") for each in stay}
    old = [each for each in surplus if each.replica.version != rollout.version]
    serving = [each for each in old if each.may_serve and each.traffic != "standby"]
    spare = [each for each in surplus if each not in old]
    if this.spec.update == "blue_green":
        if rollout.switched_to != rollout.version and not can_switch(kept, serving, target):
            new = [*kept, *still_needed(kept, spare, target)]
            standby: dict[int, Traffic] = {each.id: each.traffic or "standby" for each in new}
            return rollout, standby | {each.id: "active" for each in still_needed((), serving, target)}
        # Stored, since a front that is made anew would not know of it.
        rollout = replace(rollout, switched_to=rollout.version) if rollout.is_proven else rollout
        is_empty = not any(each.is_ready for each in kept)
        serving = [each for each in serving if is_empty and each.is_ready]  # An old version is better than none.
    needed = still_needed(kept, [each for each in surplus if each in spare or each in serving], target)
    return rollout, {each.id: "active" for each in (*kept, *needed)}


def _make_room(this: _Round, kept: Sequence[Observed], staying: dict[int, Traffic]) -> dict[int, Traffic]:
    """Gives up one replica, and no other until its successor is ready: a bad version must not take them all."""
    is_one_leaving = len(staying) < len(this.observed)
    if not this.front or is_one_leaving or not all(each.is_ready for each in kept):
        return staying
    last = [each.id for each in this.live if each not in kept][-1:]
    return {number: traffic for number, traffic in staying.items() if number not in last}


def _routes_and_removals(
    this: _Round, rollout: Rollout, staying: Mapping[int, Traffic]
) -> tuple[dict[int, Traffic], dict[int, str]]:
    # A replica drains until its deletion has begun. Without a route, it would look like one that a new front lacks.
    routes = {
        each.id: staying.get(each.id, "draining")
        for each in this.observed
        if each.replica.has_address and not each.has_ended
    }
    leaving = [each for each in this.observed if each.id not in staying and _can_remove(this, each)]
    return routes, {each.id: this.failed.get(each.id) or _why_removed(each, rollout) for each in leaving}


def _can_remove(this: _Round, each: Observed) -> bool:
    if each.has_ended or each.readiness <= Readiness.SETTING_UP:
        return True
    return bool(this.front) and (is_drained(each, this.spec) or (each.id in this.failed and not each.is_ready))


def _why_removed(each: Observed, rollout: Rollout) -> str:
    if each.replica.state is ClusterState.PREEMPTED:
        return "it was preempted"
    if each.replica.state is ClusterState.DELETING:
        return "its deletion has not finished"
    if each.replica.version != rollout.version:
        return f"version {rollout.version} replaces it"
    return "it is no longer needed"
