"""What a change of a job's status is called, and what a job may ask to be told."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from skyiac.runtime.status import JobStatus

EVENTS = ("started", "recovering", "succeeded", "failed", "cancelled")
DEFAULT_EVENTS = ("succeeded", "failed")
URL_FORM = r"https?://(?:[^\s/@?#]+@)?(?:[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-fA-F:.]+\])(?::[0-9]{1,5})?(?:[/?][!-~]*)?"

_ACTIVE = (JobStatus.SETTING_UP, JobStatus.RUNNING)
_WORST_FIRST = (JobStatus.FAILED, JobStatus.FAILED_SETUP, JobStatus.CANCELLED, JobStatus.SUCCEEDED)


def is_url(text: str) -> bool:
    return re.fullmatch(URL_FORM, text, re.ASCII) is not None


def callback_statuses(before: JobStatus, after: JobStatus, attempts: int) -> tuple[str, ...]:
    """SkyPilot's values of `JOB_STATUS` for a change. In lower case, some of them are `EVENTS`."""
    if after in _ACTIVE:
        if before in _ACTIVE:
            return ()
        is_first = before == JobStatus.PENDING and attempts == 1
        return ("SUBMITTED", "STARTING", "STARTED") if is_first else ("RECOVERED",)
    if after in (JobStatus.PENDING, JobStatus.RECOVERING):
        return ("RECOVERING",) if before in _ACTIVE else ()
    if after == JobStatus.CANCELLED and before != JobStatus.CANCELLING:
        return ("CANCELLING", "CANCELLED")
    return ("FAILED" if after == JobStatus.FAILED_SETUP else after.value,)


def sweep_event(counts: Mapping[str, int], wanted: Sequence[str]) -> str | None:
    """The worst outcome among a sweep's jobs. None if none of them ended in a way that is wanted."""
    outcomes = [status.value.lower().partition("_")[0] for status in _WORST_FIRST if counts.get(status.value)]
    return outcomes[0] if set(outcomes) & set(wanted) else None
