"""`exec -it`: a job on this terminal."""

import sys
from dataclasses import replace

from skyiac.cli.follow import exit_code, say_outcome
from skyiac.cli.job_text import summary
from skyiac.cli.output import note, say, styled
from skyiac.client.client import Client
from skyiac.client.jobs import Job, JobSpec, JobStatus
from skyiac.client.terminal import run_in_terminal
from skyiac.deploy.clusters.connection import Connection
from skyiac.errors import SkyiacError


def run_attached(client: Client, connection: Connection, spec: JobSpec) -> int:
    """Submits the job, says why it waits, gives it this terminal, and returns the exit code."""
    if spec.max_restarts or spec.recover_on_exit_codes:
        note("a job with a terminal is not restarted, whatever its `job_recovery` says")
    said: list[str] = []

    def say_why(job: Job) -> None:
        is_news = job.details and job.status is not JobStatus.STARTING and [summary(job)] != said[-1:]
        if is_news:
            said.append(summary(job))
            say(styled(said[-1] + " (Ctrl-C cancels it)" * (len(said) == 1), "dim", sys.stderr))

    try:
        job = run_in_terminal(
            client, connection.nodes, replace(spec, max_restarts=0, recover_on_exit_codes=()), say_why
        )
    except KeyboardInterrupt:
        raise SkyiacError("interrupted", "interrupted, which cancels the job") from None
    say_outcome(job)
    return exit_code([job])
