"""Following jobs to their end, and the exit code that tells how they ended."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from skyiac.cli.job_text import summary, usage
from skyiac.cli.output import ExitCode, say, styled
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
    return worst_code(job.status.value for job in jobs)


def worst_code(statuses: Iterable[str]) -> ExitCode:
    return max(map(code_of, statuses), key=_BEST_TO_WORST.index, default=ExitCode.OK)


def code_of(status: str) -> ExitCode:
    return _EXIT_CODES.get(status, ExitCode.JOB_UNFINISHED)


def say_outcome(job: "Job") -> None:
    used = f" [{text}]" if (text := usage(job)) else ""
    say(styled(summary(job), "green" if exit_code([job]) == ExitCode.OK else "red", sys.stderr) + used)
