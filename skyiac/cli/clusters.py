"""The table of clusters, for people."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import TYPE_CHECKING, NamedTuple, cast

from skyiac.cli.output import print_table, warn
from skyiac.cli.previews import money
from skyiac.errors import SkyiacError
from skyiac.text import plural, printable

if TYPE_CHECKING:
    from skyiac.controller.parent_status import GroupStatus
    from skyiac.controller.service_status import ServiceStatus
    from skyiac.controller.status import ClusterStatus

_JOB_GROUPS = {
    "running": ("STARTING", "SETTING_UP", "RUNNING", "CANCELLING"),
    "waiting": ("PENDING", "RECOVERING"),
    "failed": ("FAILED", "FAILED_SETUP"),
    "done": ("SUCCEEDED",),
    "cancelled": ("CANCELLED",),
}
_MOST_NAMES = 5


class _Row(NamedTuple):
    name: str
    cells: dict[str, str | None]
    details: str | None
    endpoint: str | None = None


def print_clusters(clusters: Sequence["ClusterStatus"]) -> None:
    """Prints the table. Workspaces and owners get a column only where they tell clusters apart."""
    if not clusters:
        print("No clusters.")
        return
    rows = [row for each in clusters for row in _rows(each)]
    is_hidden = {
        "WORKSPACE": all(each.workspace == "default" for each in clusters),
        "OWNER": len({each.project or each.made_by for each in clusters}) == 1 and not clusters[0].project,
    }
    header = [column for column in rows[0].cells if not is_hidden.get(column)]
    print_table(header, ([row.cells[column] for column in header] for row in rows))
    print()
    for row in (row for row in rows if row.endpoint):
        print(printable(f"{row.name} is at {row.endpoint}"))
    for details in dict.fromkeys(row.details for row in rows if row.details):
        print(printable(f"{_short_list([row.name for row in rows if row.details == details])}: {details}"))
    if len(clusters) > 1:
        print(f"{_counted(clusters)}: {total_rate([each.hourly_cost for each in clusters])}")


def warn_of_unread_programs(error: SkyiacError) -> None:
    warn(printable(f"the clusters of Pulumi programs may be missing or out of date: {error.message}"))


def _rows(cluster: "ClusterStatus") -> list[_Row]:
    """Returns a cluster's row, or a parent's with those of its children indented below it."""
    if cluster.kind == "group":
        members = cast("GroupStatus", cluster).members
        resources = f"job group of {plural(len(members), 'task')}"
        return [_row(cluster, RESOURCES=resources), *(_row(each, NAME=f"  {each.name}") for each in members)]
    if cluster.kind != "service":
        return [_row(cluster)]
    service = cast("ServiceStatus", cluster)
    ready = f"{sum(each.status == 'READY' for each in service.replicas)} of {len(service.replicas)} ready"
    own = _row(service, RESOURCES=f"service, version {service.version}", STATUS=service.service_status, JOBS=ready)
    rows = [own._replace(endpoint=service.endpoint)]
    for each in service.replicas:
        row = _row(each.cluster, NAME=f"  {each.cluster.name}", STATUS=each.status, JOBS=f"version {each.version}")
        rows.append(row._replace(details=each.details))
    return rows


def _row(cluster: "ClusterStatus", **other_cells: str) -> _Row:
    now, made_at = datetime.now(timezone.utc), cluster.made_at
    cells = {
        "NAME": cluster.name,
        "WORKSPACE": cluster.workspace,
        "OWNER": cluster.project or cluster.made_by,
        "AGE": made_at and duration((now - datetime.fromisoformat(made_at)).total_seconds()),
        "INFRA": cluster.infra,
        "RESOURCES": _resources(cluster),
        "STATUS": cluster.status,
        "COST": money(cluster.hourly_cost),
        "AUTOSTOP": _autostop(cluster),
        "JOBS": _jobs(cluster),
    }
    return _Row(cluster.name, cells | other_cells, cluster.details)


def _counted(clusters: Sequence["ClusterStatus"]) -> str:
    plain = Counter(each.status for each in clusters if each.kind in ("cluster", "pipeline"))
    statuses = ", ".join(f"{count} {name}" for name, count in plain.items())
    kinds = Counter(each.kind for each in clusters)
    parts = [
        plain and f"{plural(plain.total(), 'cluster')} ({statuses})",
        kinds["service"] and plural(kinds["service"], "service"),
        kinds["group"] and plural(kinds["group"], "job group"),
    ]
    return ", ".join(str(part) for part in parts if part)


def duration(seconds: float) -> str:
    """Formats a duration in its two largest units, such as `3h 20m`."""
    minutes = max(0, int(seconds // 60))
    days, hours = divmod(minutes // 60, 24)
    if days:
        return f"{days}d {hours}h"
    return f"{hours}h {minutes % 60}m" if hours else f"{minutes}m" if minutes else f"{max(0, int(seconds))}s"


def total_rate(rates: Sequence[float | None]) -> str:
    unknown = rates.count(None)
    if unknown == len(rates) > 0:
        return "cost unknown"
    return money(sum(filter(None, rates))) + f", and {unknown} of unknown cost" * bool(unknown)


def _resources(cluster: "ClusterStatus") -> str | None:
    if cluster.num_nodes is None:
        return None
    accelerators = [f"{name}:{count:g}" for name, count in (cluster.accelerators or {}).items()]
    node = " ".join(filter(None, [cluster.instance_type, *accelerators, "spot" * cluster.use_spot]))
    size = plural(cluster.num_nodes, "node")
    if (pool := cluster.pool) and pool["min_nodes"] < pool["max_nodes"]:
        size += f" of {pool['min_nodes']}-{pool['max_nodes']}"
    return size + f" ({node})" * bool(node)


def _autostop(cluster: "ClusterStatus") -> str | None:
    setting = cluster.autostop
    return f"{setting['idle_minutes']:g}m{' (down)' * setting['down']}" if setting else None


def _jobs(cluster: "ClusterStatus") -> str | None:
    if cluster.jobs is None:
        return None
    counts = {name: sum(cluster.jobs.get(status, 0) for status in group) for name, group in _JOB_GROUPS.items()}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _short_list(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {rest} more" * (rest > 0)
