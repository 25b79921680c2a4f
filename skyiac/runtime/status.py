"""The statuses of a job, for the agent and its clients alike. They are stored and sent by value."""

from enum import Enum

NOTIFY_URL = "SKYIAC_NOTIFY_URL"
"""The name of the secret that holds a job's webhook. The job itself does not get it."""


class JobStatus(str, Enum):
    PENDING = "PENDING"
    STARTING = "STARTING"
    SETTING_UP = "SETTING_UP"
    RUNNING = "RUNNING"
    RECOVERING = "RECOVERING"
    CANCELLING = "CANCELLING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    FAILED_SETUP = "FAILED_SETUP"
    CANCELLED = "CANCELLED"

    @property
    def is_final(self) -> bool:
        return self in FINAL

    def __str__(self) -> str:
        return self.value


FINAL = frozenset({JobStatus.SUCCEEDED, JobStatus.FAILED, JobStatus.FAILED_SETUP, JobStatus.CANCELLED})
