"""Infrastructure as code for ML workloads.

The names in `__all__` are the public API. Each is imported on first use, so that a command pays only for what it runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from skyiac.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from skyiac.api import down, history, jobs, logs, preview, service_token, status, up, up_plan
    from skyiac.client.client import Client
    from skyiac.client.jobs import Job, JobSpec, JobStatus, Sweep
    from skyiac.compiler.overrides import Overrides
    from skyiac.controller.parent_status import GroupStatus
    from skyiac.controller.service_status import ServiceStatus
    from skyiac.controller.status import ClusterStatus
    from skyiac.deploy.apply.update import UpResult
    from skyiac.deploy.changes import Change, Orphan, Preview, StackPreview
    from skyiac.deploy.clusters.connection import connect
    from skyiac.deploy.job_records.rows import JobRecord
    from skyiac.errors import SkyiacError
    from skyiac.state.context import Event
    from skyiac.state.history.entry import HistoryEntry

_HOMES = {
    "Client": "skyiac.client.client",
    "Job": "skyiac.client.jobs",
    "JobSpec": "skyiac.client.jobs",
    "JobStatus": "skyiac.client.jobs",
    "Sweep": "skyiac.client.jobs",
    "SkyiacError": "skyiac.errors",
    "Overrides": "skyiac.compiler.overrides",
    **dict.fromkeys(("preview", "up", "up_plan", "down", "status", "service_token", "jobs", "logs"), "skyiac.api"),
    "history": "skyiac.api",
    "HistoryEntry": "skyiac.state.history.entry",
    "ClusterStatus": "skyiac.controller.status",
    "GroupStatus": "skyiac.controller.parent_status",
    "ServiceStatus": "skyiac.controller.service_status",
    **dict.fromkeys(("Preview", "StackPreview", "Change", "Orphan"), "skyiac.deploy.changes"),
    "JobRecord": "skyiac.deploy.job_records.rows",
    "UpResult": "skyiac.deploy.apply.update",
    "Event": "skyiac.state.context",
    "connect": "skyiac.deploy.clusters.connection",
}

__all__ = [
    "Change",
    "Client",
    "ClusterStatus",
    "Event",
    "GroupStatus",
    "HistoryEntry",
    "Job",
    "JobRecord",
    "JobSpec",
    "JobStatus",
    "Orphan",
    "Overrides",
    "Preview",
    "ServiceStatus",
    "SkyiacError",
    "StackPreview",
    "Sweep",
    "UpResult",
    "__version__",
    "connect",
    "down",
    "history",
    "jobs",
    "logs",
    "preview",
    "service_token",
    "status",
    "up",
    "up_plan",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'skyiac' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
