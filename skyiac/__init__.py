"""Infrastructure as code for ML workloads.

The names in `__all__` are the public API. Each is imported on first use, so that a command pays only for what it runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from skyiac.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from skyiac.client.client import Client
    from skyiac.client.jobs import Job, JobSpec, JobStatus
    from skyiac.errors import SkyiacError

_HOMES = {
    "Client": "skyiac.client.client",
    "Job": "skyiac.client.jobs",
    "JobSpec": "skyiac.client.jobs",
    "JobStatus": "skyiac.client.jobs",
    "SkyiacError": "skyiac.errors",
}

__all__ = [
    "Client",
    "Job",
    "JobSpec",
    "JobStatus",
    "SkyiacError",
    "__version__",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'skyiac' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
