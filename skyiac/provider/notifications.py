"""A task's notifications and callback. They are no part of its submission, so an edit reaches the job in place."""

from collections.abc import Mapping
from dataclasses import replace

from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec
from skyiac.compiler.plan import JobPlan, Notifications
from skyiac.compiler.webhooks import NOTIFY_URL


def with_notifications(spec: JobSpec, asked: Notifications, secrets: Mapping[str, str]) -> JobSpec:
    own = {**spec.secrets, **_webhook(asked, secrets)}
    return replace(spec, notify=asked.notify, event_callback=asked.event_callback, secrets=own)


def update_in_place(
    client: Client, job_id: int, job: JobPlan, asked: Notifications, secrets: Mapping[str, str]
) -> None:
    """Give a job that has not ended the current secrets and notifications."""
    client.set_secrets([job_id], {name: secrets[name] for name in job.secrets} | _webhook(asked, secrets))
    client.call("set-notifications", id=job_id, **asked.to_json())


def _webhook(asked: Notifications, secrets: Mapping[str, str]) -> dict[str, str]:
    return {NOTIFY_URL: secrets[NOTIFY_URL]} if asked.notify else {}
