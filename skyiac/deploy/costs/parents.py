"""Adds up what the clusters of a service or a job group have spent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skyiac.deploy.costs.spend import Spend, Status, total_of
from skyiac.text import plural

_MOST_TO_LEAST_ALIVE: tuple[Status, ...] = ("LIVE", "INIT", "PENDING", "STOPPED", "GONE", "ENDED")


@dataclass(frozen=True)
class ParentSpend:
    whole: Spend
    """Its `kind` is `service` or `group`."""
    clusters: tuple[Spend, ...]
    """A front comes first, and its replicas in the order of their ids."""


def by_parent(spends: Sequence[Spend]) -> list[ParentSpend]:
    """Returns each service and job group. One that was deleted and made again is listed twice, as a cluster is."""
    named: dict[tuple[str, str], list[Spend]] = {}
    for each in sorted(spends, key=lambda each: each.made_at):
        if each.parent and each.parent_kind:
            named.setdefault((each.parent, each.parent_kind), []).append(each)
    return [_sum(name, kind, run) for (name, kind), clusters in named.items() for run in _overlapping(clusters)]


def _overlapping(clusters: Sequence[Spend]) -> Iterator[list[Spend]]:
    """Splits clusters, oldest first, wherever all had ended before the next was made."""
    run: list[Spend] = []
    last_end: str | None = ""
    for each in clusters:
        if run and last_end is not None and last_end < each.made_at:
            yield run
            run = []
        run.append(each)
        last_end = None if last_end is None or each.ended_at is None else max(last_end, each.ended_at)
    yield run


def _sum(name: str, kind: str, clusters: Sequence[Spend]) -> ParentSpend:
    total, first = total_of(clusters), clusters[0]
    ends = [each.ended_at for each in clusters]
    count = len({each.name for each in clusters} - {name})
    children = plural(count, "replica" if kind == "service" else "task")
    whole = replace(
        first,
        name=name,
        kind=kind,
        infra=", ".join(dict.fromkeys(each.infra.partition("/")[0] for each in clusters)),
        resources=f"a front, and {children} in all" if kind == "service" else children,
        status=min((each.status for each in clusters), key=_MOST_TO_LEAST_ALIVE.index),
        hourly_cost=None if any(each.hourly_cost is None for each in clusters) else total.hourly_cost,
        spent=total.spent,
        is_complete=not total.unpriced,
        ended_at=None if None in ends else max(filter(None, ends)),
        parent=None,
        parent_kind=None,
    )
    return ParentSpend(whole, tuple(sorted(clusters, key=lambda each: (len(each.name), each.name))))
