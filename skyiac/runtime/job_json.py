"""A job as `queue --format json` prints it, for what the agent itself sends out."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Any, Mapping

from skyiac.runtime.ranges import ids_in

USAGE_FIELDS = ("cpu_seconds", "peak_memory_bytes", "gpu_utilization", "peak_gpu_memory_bytes")
_AS_THEY_ARE = (
    "id", "name", "user", "priority", "resources", "num_nodes", "status", "details", "attempts", "exit_code",
    "entrypoint", "yaml", "code", "commit", "ended_by", "sweep", "retry_of", "retried_by",
)  # fmt: skip


def public_json(row: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON of one row of the agent's list."""
    usage = row.get("usage") or {}
    return {
        **{name: row.get(name) for name in _AS_THEY_ARE},
        **{name: _time(row[name]) for name in ("submitted_at", "started_at", "ended_at")},
        "nodes": list(row.get("nodes") or ()),
        "after": list(ids_in(row.get("after", ()))),
        "usage": {name: usage.get(name) for name in USAGE_FIELDS},
        "terminal": row.get("terminal", False),
    }


def _time(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="microseconds") if seconds else None
