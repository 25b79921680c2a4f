"""Keeps the records within their limits of age and size."""

import re
from collections.abc import Callable, Collection, Mapping

from skyiac.state.job_catalog import FOLDER, Entry, Limits, entries_in
from skyiac.state.objects import ObjectStore

_DAY = 86400
_LOGS_NAME = re.compile(r"[^@]+@(\w+)@(\d+)\.logs")


def enforce(
    objects: ObjectStore, find_in_use: Callable[[], Collection[str | None]], now: float, limits: Limits
) -> None:
    """`find_in_use` may start an engine, so it is called only if its answer matters."""
    sizes = objects.sizes(FOLDER)
    entries = entries_in(objects, sizes)
    doomed = to_delete(entries, sizes, (), now, limits)
    if {name for entry in entries for name in (entry.jobs_name, entry.logs_name)}.intersection(doomed):
        doomed = to_delete(entries, sizes, find_in_use(), now, limits)
    for name in doomed:
        objects.delete(f"{FOLDER}/{name}")


def to_delete(
    entries: list[Entry], sizes: Mapping[str, int], in_use: Collection[str | None], now: float, limits: Limits
) -> list[str]:
    """Returns the names of what is replaced, too old or over the size, in the order in which to delete them.

    The queues `in_use` keep their records, whatever their age: a stopped cluster's is all that its `down` will have.
    Projects with different configs can share a store, so `limits` only ever widen those that the records carry.
    """
    current = {name for entry in entries for name in (entry.jobs_name, entry.logs_name)}
    stamps = {entry.queue: entry.stamp for entry in entries}
    doomed = [name for name in sizes if name not in current and _is_replaced(name, stamps, now)]
    ended = [entry for entry in entries if entry.queue not in in_use]
    expired = {entry for entry in ended if now - entry.saved_at > max(limits.days, entry.limits.days) * _DAY}
    kept = [entry for entry in ended if entry not in expired]
    doomed += [name for entry in ended if entry in expired for name in (entry.jobs_name, entry.logs_name)]
    max_bytes = max([limits.max_bytes, *(entry.limits.max_bytes for entry in entries if entry not in expired)])
    excess = sum(sizes.values()) - sum(sizes.get(name, 0) for name in doomed) - max_bytes
    for name in [entry.logs_name for entry in kept] + [entry.jobs_name for entry in kept]:
        if excess > 0:
            doomed.append(name)
            excess -= sizes.get(name, 0)
    return [name for name in doomed if name in sizes]


def _is_replaced(name: str, stamps: Mapping[str, int], now: float) -> bool:
    if logs := _LOGS_NAME.fullmatch(name):  # Logs with no record may be those of a save that is still under way.
        return int(logs[2]) < stamps.get(logs[1], 0) or now - int(logs[2]) / 1000 > _DAY
    return name.endswith(".jobs") and name.count("@") == 5 and name.split("@")[1] in stamps
