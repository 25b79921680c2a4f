"""Following jobs to their end, and the exit code that tells how they ended."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from skyiac.cli.output import ExitCode, printable, say, styled
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.client.client import Client
    from skyiac.client.jobs import Job

_EXIT_CODES = {
    "SUCCEEDED": ExitCode.OK,
    "CANCELLED": ExitCode.JOB_CANCELLED,
    "FAILED": ExitCode.JOB_FAILED,
    "FAILED_SETUP": ExitCode.JOB_FAILED,
}
_BEST_TO_WORST = [ExitCode.OK, ExitCode.JOB_UNFINISHED, ExitCode.JOB_CANCELLED, ExitCode.JOB_FAILED]


def follow(client: "Client", job_ids: Sequence[int], *, tail: int | None = None, rank: int | None = None) -> int:
    """Print the log of each job in turn, until all have ended. Ctrl-C leaves them as they are."""
    ended = []
    for job_id in job_ids:
        try:
            job = client.job(job_id)
            if job.details and not job.status.is_final:
                say(styled(summary(job), "dim", sys.stderr))
            print_log(client.logs(job_id, tail=tail, rank=rank))
        except KeyboardInterrupt:
            target = f"{shlex.quote(client.cluster or 'CLUSTER')} {job_id}"
            hint = f"`skyiac logs {target}` follows it again, and `skyiac cancel {target}` ends it"
            raise SkyiacError("interrupted", f"stopped following job {job_id}, which goes on", hint) from None
        ended.append(client.job(job_id))
        say_outcome(ended[-1])
    return exit_code(ended)


def print_log(pieces: Iterable[bytes]) -> None:
    sys.stdout.flush()
    last = b"\n"
    for piece in pieces:
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
        last = piece[-1:]
    if last != b"\n" and sys.stdout.isatty():
        print(flush=True)


def exit_code(jobs: Iterable["Job"]) -> ExitCode:
    return max((code_of(job.status.value) for job in jobs), key=_BEST_TO_WORST.index, default=ExitCode.OK)


def code_of(status: str) -> ExitCode:
    return _EXIT_CODES.get(status, ExitCode.JOB_UNFINISHED)


def name_jobs(ids: Sequence[int]) -> str:
    """Formats sorted ids, such as `job 4` or `jobs 1-3, 7`."""
    runs = ([job_id for _, job_id in run] for _, run in groupby(enumerate(ids), lambda pair: pair[1] - pair[0]))
    return f"job{'s' if ids[1:] else ''} " + ", ".join(
        f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs
    )


def say_outcome(job: "Job") -> None:
    say(styled(summary(job), "green" if exit_code([job]) == ExitCode.OK else "red", sys.stderr))


def summary(job: "Job") -> str:
    name, details = f" ({job.name})" if job.name else "", f": {job.details}" if job.details else ""
    return printable(f"Job {job.id}{name} {job.status}{details}")
