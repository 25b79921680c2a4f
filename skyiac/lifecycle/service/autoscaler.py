"""How many replicas the load needs. It reads only the front's history, so a killed controller loses nothing."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from skyiac.client.service.messages import WINDOW, FrontReport
from skyiac.lifecycle.service.health import Observed, Readiness
from skyiac.lifecycle.service.load import History, Load
from skyiac.lifecycle.service.model import Service
from skyiac.state.service_summary import ServiceSummary

HEADROOM = 1.1
"""It shrinks only if a replica could go even at this much more load, so that a load at a boundary moves nothing."""
_LONGEST_WARM = 300
_ROUNDING = 1e-6


def autoscale(service: Service, live: Sequence[Observed], front: FrontReport | None, now: float) -> int:
    """Returns the size before overprovision. `live` is in the order in which replicas are kept."""
    scaling, rollout = service.spec.scaling, service.rollout
    least = max(scaling.min_replicas, 0 if rollout.is_proven else 1)

    def clamp(size: int) -> int:
        return min(max(size, least), scaling.max_replicas)

    size = clamp(rollout.size if rollout.resized_at else _size_of(live, scaling.overprovision))
    if not front or least >= scaling.max_replicas:
        return size
    wanted = _by_load(service.spec, size, live, History(front.load))
    if wanted == 0 and _needs_one(service, size, live, front, now):
        wanted = 1
    return clamp(wanted)


def _size_of(live: Sequence[Observed], overprovision: int) -> int:
    """Stands in for a size that was never stored, or was lost."""
    return max(Counter(each.replica.version for each in live).values(), default=0) - overprovision


def _by_load(spec: ServiceSummary, size: int, live: Sequence[Observed], history: History) -> int:
    scaling = spec.scaling
    if history.seconds >= scaling.upscale_delay:
        held = min(_need(spec, live, load, max) for load in history.averages(scaling.upscale_delay))
        if held > size:
            return held
    if history.seconds < max(scaling.downscale_delay, WINDOW):
        return size
    loads = history.averages(scaling.downscale_delay)
    peak = Load(max(load.qps for load in loads), max(load.in_flight for load in loads))
    with_headroom = _need(spec, live, Load(peak.qps * HEADROOM, peak.in_flight * HEADROOM), min)
    return _need(spec, live, peak, min) if with_headroom < size else size


def _need(spec: ServiceSummary, live: Sequence[Observed], load: Load, guess: Callable[[Iterable[float]], float]) -> int:
    """`guess` picks the rate of a replica that is yet to be placed: the one that argues least for a change."""
    qps, in_flight = spec.scaling.target_qps, spec.scaling.target_in_flight
    by_open = _replicas(load.in_flight, in_flight)
    if not isinstance(qps, Mapping):
        return max(by_open, _replicas(load.qps, qps))
    rates = [qps[name] for each in spec.templates if (name := each.accelerator or "") in qps]
    unplaced = guess(rates or qps.values())
    count, left = 0, load.qps
    for each in live:
        if left <= _ROUNDING:
            break
        is_placed = each.readiness > Readiness.LAUNCHING
        left -= qps.get(each.replica.place.accelerator or "", unplaced) if is_placed else unplaced
        count += 1
    return max(by_open, count + _replicas(left, unplaced))


def _replicas(load: float, each: float | None) -> int:
    return max(math.ceil(load / each - _ROUNDING), 0) if each else 0


def _needs_one(service: Service, size: int, live: Sequence[Observed], front: FrontReport, now: float) -> bool:
    """Whether a service whose averages ask for no replica must have one all the same."""
    spec, rollout = service.spec, service.rollout
    if front.waiting or any(health.in_flight for health in front.replicas.values()):
        return True
    recent, unchanged_for = spec.scaling.downscale_delay + WINDOW, now - rollout.resized_at
    if size == 0:
        recent = max(recent, unchanged_for)  # However long ago the last round was, no request is missed.
    if any(sample.age < recent and (sample.requests or sample.in_flight) for sample in front.load):
        return True
    warm = min(max(spec.scaling.downscale_delay, WINDOW), _LONGEST_WARM)
    is_new = 0 <= unchanged_for < warm
    return size > 0 and (is_new or any(_is_warming_up(each, warm, spec) for each in live))


def _is_warming_up(each: Observed, seconds: float, spec: ServiceSummary) -> bool:
    """The client that gave up on a slow start will try again, and must not find the service at zero once more."""
    if (each.replica.running_for or 0) > spec.initial_delay + seconds:
        return False
    if each.health and each.health.has_been_ready:
        return each.is_ready and each.health.unchanged_for < seconds
    return True
