"""The table of clusters, for people."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from skyiac.cli.output import print_table
from skyiac.cli.previews import money
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.controller.status import ClusterStatus

_JOB_GROUPS = {
    "running": ("STARTING", "SETTING_UP", "RUNNING", "CANCELLING"),
    "waiting": ("PENDING", "RECOVERING"),
    "failed": ("FAILED", "FAILED_SETUP"),
    "done": ("SUCCEEDED",),
    "cancelled": ("CANCELLED",),
}
_MOST_NAMES = 5


def print_clusters(clusters: Sequence["ClusterStatus"]) -> None:
    """Prints the table. Workspaces and owners get a column only where they tell clusters apart."""
    if not clusters:
        print("No clusters.")
        return
    now = datetime.now(timezone.utc)
    rows = [
        {
            "NAME": each.name,
            "WORKSPACE": each.workspace,
            "OWNER": each.project or each.made_by,
            "AGE": each.made_at and duration((now - datetime.fromisoformat(each.made_at)).total_seconds()),
            "INFRA": each.infra,
            "RESOURCES": _resources(each),
            "STATUS": each.status,
            "COST": money(each.hourly_cost),
            "AUTOSTOP": _autostop(each),
            "JOBS": _jobs(each),
        }
        for each in clusters
    ]
    is_hidden = {
        "WORKSPACE": all(each.workspace == "default" for each in clusters),
        "OWNER": len({row["OWNER"] for row in rows}) == 1 and not clusters[0].project,
    }
    header = [column for column in rows[0] if not is_hidden.get(column)]
    print_table(header, ([row[column] for column in header] for row in rows))
    print()
    for details in dict.fromkeys(each.details for each in clusters if each.details):
        print(printable(f"{_short_list([each.name for each in clusters if each.details == details])}: {details}"))
    if len(clusters) > 1:
        statuses = ", ".join(f"{count} {name}" for name, count in Counter(each.status for each in clusters).items())
        print(f"{len(clusters)} clusters ({statuses}): {total_rate([each.hourly_cost for each in clusters])}")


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
    size = f"{cluster.num_nodes} node{'s' * (cluster.num_nodes > 1)}"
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
