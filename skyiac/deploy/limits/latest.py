"""The limits of the backend's latest `up`, through which a lowered limit reaches the launches that are queued."""

from skyiac.errors import refuse_if_newer
from skyiac.lifecycle.limits import Limits
from skyiac.state import documents
from skyiac.state.backend import Backend
from skyiac.state.object_location import objects_of

KEY = "limits/latest.json"
_FORMAT = 1


def write_latest_limits(backend: Backend, limits: Limits) -> None:
    documents.update(objects_of(backend), KEY, lambda _: {"format": _FORMAT, "limits": dict(limits)})


def read_latest_limits(backend: Backend) -> Limits:
    document = documents.read(objects_of(backend), KEY)
    refuse_if_newer(document.get("format", _FORMAT), _FORMAT, KEY)
    return dict(document.get("limits", {}))
