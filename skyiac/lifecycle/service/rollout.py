"""Which replicas get traffic, and when those that are not kept may go. One rule serves updates and scaling down."""

from collections.abc import Sequence

from skyiac.client.service.timeouts import DRAIN_TIMEOUT
from skyiac.lifecycle.service.health import Observed, Readiness
from skyiac.state.service_summary import ServiceSummary


def still_needed(kept: Sequence[Observed], surplus: Sequence[Observed], target: int) -> list[Observed]:
    """Returns those of `surplus` that must serve until more of `kept` are ready."""
    needed, ready = [], sum(each.is_ready for each in kept)
    for each in surplus:
        if each.may_serve and ready < target:
            needed.append(each)
            ready += each.is_ready
    return needed


def can_switch(new: Sequence[Observed], old: Sequence[Observed], target: int) -> bool:
    """Whether a blue-green update may give the traffic of `old` to `new`."""
    ready = sum(each.is_ready for each in new)
    are_old_down = all(each.readiness < Readiness.UNKNOWN for each in old)
    serving = len(old) + sum(each.is_ready and each.traffic == "active" for each in new)  # As after a rollback.
    return ready >= min(target, serving) or (ready > 0 and are_old_down)


def is_drained(each: Observed, spec: ServiceSummary) -> bool:
    """Whether a replica that is to go can be removed now, by the word of a front that works."""
    if not each.health:
        return True
    if each.health.traffic == "active":  # Even one that has never been ready may get a request before the next push.
        return False
    return not each.health.in_flight or each.health.traffic_for >= max(DRAIN_TIMEOUT, spec.stream_timeout)
