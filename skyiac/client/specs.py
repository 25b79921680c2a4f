"""Job specs as the agent takes them."""

import functools
import getpass
import os
from collections.abc import Sequence
from typing import Any

from skyiac.client.job_names import name_of
from skyiac.client.jobs import JobSpec
from skyiac.errors import SkyiacError
from skyiac.runtime.ranges import to_ranges

_DEFAULTS = vars(JobSpec())
_MIN_REDACTED_LENGTH = 4
_DEPENDENCIES = {"after": "after_success", "after_any": "after_end"}


def to_messages(specs: Sequence[JobSpec], **shared: object) -> list[dict[str, Any]]:
    """The specs without their defaults, so that an older agent rejects a new field only if it is used."""
    messages = [{**_to_message(spec), **{name: value for name, value in shared.items() if value}} for spec in specs]
    places: dict[str | None, list[int]] = {}
    for place, spec in enumerate(specs if any(spec.depends_on for spec in specs) else ()):
        places.setdefault(spec.name, []).append(place)
    for spec, message in zip(specs, messages, strict=True):
        for name in spec.depends_on or ():
            if len(places.get(name, ())) != 1:
                problem = f"`depends_on` names {name!r}, which is not the name of exactly one job of the submission"
                raise SkyiacError("invalid-job", problem, "for a job that is already queued, give its id in `after`")
        if spec.depends_on:
            message["depends_on"] = [places[name][0] for name in spec.depends_on]
    return messages


@functools.cache
def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def hidden_values(spec: JobSpec) -> list[str]:
    """The values of the job's secrets that are long enough to be recognised in text, longest first."""
    values = map(str, spec.secrets.values())
    return sorted((value for value in values if len(value) >= _MIN_REDACTED_LENGTH), key=len, reverse=True)


def _to_message(spec: JobSpec) -> dict[str, Any]:
    data = {name: value for name, value in vars(spec).items() if value != _DEFAULTS[name]}
    data.setdefault("user", user_name())
    for name in data.keys() & {"envs", "secrets", "min_gpu_utilization"}:
        data[name] = dict(data[name])
    for name, field in _DEPENDENCIES.items():
        if ids := data.pop(name, None):
            data[field] = to_ranges(ids)
    hidden = hidden_values(spec) if spec.secrets else ()
    for secret in hidden:
        for name in data.keys() & {"entrypoint", "yaml"}:
            data[name] = data[name].replace(secret, "<redacted>")
    if spec.name is None and (derived := name_of(spec.run, hidden)):
        data["name"] = derived
    return data
