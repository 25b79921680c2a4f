"""Which failures to act on, and how long their replacements wait."""

import math
from collections.abc import Sequence
from dataclasses import replace

from skyiac.lifecycle.backoff import left_after
from skyiac.lifecycle.service.health import Observed
from skyiac.lifecycle.service.model import ClusterState, Rollout

LONGEST_BACKOFF = 2 * 3600
CUT_OFF_TIMEOUT = 3600
STABLE_AFTER = 300
MAX_LOSSES = 3


def failed_among(observed: Sequence[Observed], rollout: Rollout, now: float) -> dict[int, str]:
    """Returns the reason for each replica that is given up."""
    spared = _spared(observed, rollout, now)
    return {
        each.id: each.failure.reason if each.failure else "it has failed"
        for each in observed
        if each.id in rollout.counted or (each.failure and each.id not in spared)
    }


def _spared(observed: Sequence[Observed], rollout: Rollout, now: float) -> set[int]:
    """If no probe passes, the front may be cut off. So one replica is replaced, and the rest wait to see it pass."""
    if any(each.is_ready for each in observed):
        return set()
    silent = [each for each in observed if each.failure and each.failure.status == "FAILED_PROBING"]
    outage = min((each.health.unchanged_for for each in silent if each.health), default=0)
    if outage >= CUT_OFF_TIMEOUT:
        return set()
    is_one_replaced = rollout.failures and 0 <= now - rollout.failed_at <= outage
    current = [each.id for each in silent if each.replica.version == rollout.version and each.traffic != "draining"]
    return {each.id for each in silent} - set(() if is_one_replaced else current[-1:])


def is_versions_fault(failed: Observed, rollout: Rollout) -> bool:
    """A machine can be lost by chance. When that keeps happening, the version may be filling its disk or its memory."""
    return failed.replica.state is not ClusterState.PREEMPTED or rollout.failures + 1 >= MAX_LOSSES


def with_failures(rollout: Rollout, new: Sequence[int], existing: Sequence[Observed], now: float) -> Rollout:
    if not new:
        return rollout
    return replace(
        rollout,
        failures=rollout.failures + len(new),
        failed_at=now,
        counted=tuple(sorted(each.id for each in existing if each.id in (*rollout.counted, *new))),
        postponed=len(new) + (rollout.postponed if backoff_left(rollout, now) else 0),
    )


def backoff_left(rollout: Rollout, now: float) -> float:
    """The wait doubles once for each full set of replicas, so that a large service recovers as fast as a small one."""
    if not rollout.failures:
        return 0
    return left_after(math.ceil(rollout.failures / max(rollout.size, 1)), rollout.failed_at, now, LONGEST_BACKOFF)


def has_recovered(kept: Sequence[Observed], target: int) -> bool:
    """Readiness alone is not enough: a version may get ready and then die, again and again."""
    stable = sum(each.is_ready and each.health.unchanged_for >= STABLE_AFTER for each in kept if each.health)
    return stable >= max(target, 1)
