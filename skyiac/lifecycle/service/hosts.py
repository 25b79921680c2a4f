"""Keeps replicas on hosts of their own. On a shared one, the older would answer the newer's probes."""

from collections.abc import Iterable, Iterator, Sequence

from skyiac.lifecycle.service.health import Observed
from skyiac.lifecycle.service.model import Addition
from skyiac.state.service_summary import ServiceSummary


def on_free_hosts(
    spec: ServiceSummary, wanted: Iterable[tuple[int, ...]], existing: Sequence[Observed], last_id: int
) -> Iterator[Addition]:
    """Yields an addition for each list of templates that still has one to try.

    Each keeps at most one template that names hosts, since only the first of a queued replica is seen as taken.
    """
    taken = {host for each in existing for host in each.replica.place.hosts}
    for indexes in wanted:
        free = [index for index in indexes if (hosts := spec.templates[index].hosts) and taken.isdisjoint(hosts)]
        chosen = free[last_id % len(free)] if free else None  # In turn, so that a broken host is not tried for ever.
        if templates := tuple(index for index in indexes if index == chosen or not spec.templates[index].hosts):
            taken.update(*(spec.templates[index].hosts for index in templates))
            last_id += 1
            yield Addition(last_id, templates)
