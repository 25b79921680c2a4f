"""Saves the logs of a cluster that is about to be removed."""

from datetime import datetime, timezone
from pathlib import Path

from skyiac.client.client import Client
from skyiac.home import private_directory, skyiac_home
from skyiac.state.state import StackState


def save_logs(client: Client, state: StackState) -> Path:
    """Saves the logs of the task's jobs, and returns where. The path has the time, since a later cluster reuses ids."""
    jobs = client.jobs(state.own_jobs)
    when = min((job.submitted_at for job in jobs), default=datetime.now(timezone.utc))
    stage = f"-stage-{state.summary.stage.index + 1}" if state.summary.stage else ""
    directory = private_directory(skyiac_home() / "logs" / state.id.name / f"{when:%Y-%m-%d-%H-%M-%S}{stage}")
    for job in jobs:
        client.save_logs(job.id, directory / str(job.id))
    return directory
