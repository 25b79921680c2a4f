"""`queue`, `logs`, `wait`, `cancel` and `reprioritize`."""

import textwrap
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.follow import exit_code, follow, name_jobs, print_log, say_outcome, summary
from skyiac.cli.names import ClusterName
from skyiac.cli.output import Format, FormatOption, note, print_json, print_table, printable, say, warn
from skyiac.client.jobs import Job, JobStatus
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.client.client import Client

JobsArgument = Annotated[list[int] | None, typer.Argument(metavar="[JOB]...", help="Job ids.", show_default=False)]

_TABLE_ROWS = 100
_CANCEL_TIMEOUT_SECONDS = 2
_LIVE = [status for status in JobStatus if not status.is_final and status is not JobStatus.CANCELLING]
_SHORT_DIGEST = 7


def queue(
    cluster: ClusterName,
    name: Annotated[
        str | None, typer.Option("--name", "-n", metavar="GLOB", help="Only jobs with such a name.")
    ] = None,
    status: Annotated[
        list[JobStatus] | None,
        typer.Option("--status", metavar="STATUS", case_sensitive=False, help="Only jobs with one of these statuses."),
    ] = None,
    skip_finished: Annotated[bool, typer.Option("--skip-finished", "-s", help="Only unfinished jobs.")] = False,
    everything: Annotated[bool, typer.Option("--all", "-a", help=f"Show more than {_TABLE_ROWS} rows.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Add each job's entrypoint and YAML.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """List a cluster's jobs, and why each that waits does."""
    statuses = [each for each in status or JobStatus if not (skip_finished and each.is_final)]
    with _connect(cluster) as client:
        for warning in client.warnings():
            warn(printable(warning))
        if output is Format.JSON:
            return print_json([_to_json(job) for job in client.jobs(name=name, statuses=statuses, source=verbose)])
        if everything:
            jobs, is_cut = client.jobs(name=name, statuses=statuses, source=verbose), False
        else:
            jobs, is_cut = _recent_and_active(client, name, statuses, verbose)
    if not jobs:
        return say("No job matches." if name or status or skip_finished else "No jobs yet.")
    now = datetime.now(timezone.utc)
    has_code = any(job.code for job in jobs)
    header = f"ID NAME USER {'CODE' * has_code} PRIORITY RESOURCES SUBMITTED STARTED DURATION"
    header += " ATTEMPTS STATUS EXIT DETAILS"
    print_table(header.split(), [_row(job, now, with_code=has_code) for job in jobs])
    for job in jobs if verbose else ():
        print(f"\nJob {job.id}: {printable(job.entrypoint or 'submitted from Python')}")
        if job.yaml:
            print(textwrap.indent("\n".join(map(printable, job.yaml.splitlines())), "    "))
    if is_cut:
        note("some jobs are left out; --all shows every one")
    return None


def logs(
    cluster: ClusterName,
    job: Annotated[
        int | None, typer.Argument(metavar="[JOB]", help="By default the latest.", show_default=False)
    ] = None,
    following: Annotated[bool, typer.Option("--follow/--no-follow", help="Go on until the job ends.")] = True,
    tail: Annotated[int, typer.Option(metavar="N", min=0, help="Start at each rank's last N lines; 0 is all.")] = 0,
    rank: Annotated[int | None, typer.Option(metavar="N", min=0, help="Only this rank, with no prefix.")] = None,
    status: Annotated[bool, typer.Option("--status", help="Print only the job's status.")] = False,
    sync_down: Annotated[bool, typer.Option("--sync-down", "-s", help="Save the log, and print where.")] = False,
    directory: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="Where to save it.  [default: SKYIAC_HOME/logs/NAME/JOB]"),
    ] = None,
) -> int:
    """Print a job's log, and exit with its status."""
    with _connect(cluster) as client:
        job_id = _latest(client) if job is None else job
        if sync_down or directory:
            return _save_logs(client, job_id, directory)
        if following and not status:
            return follow(client, [job_id], tail=tail or None, rank=rank)
        found = client.job(job_id)  # First, so that a log is whole if its exit code says that the job has ended.
        if status:
            print(summary(found))
        else:
            print_log(client.logs(job_id, follow=False, tail=tail or None, rank=rank))
        return exit_code([found])


def wait(
    cluster: ClusterName,
    jobs: JobsArgument = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Stop waiting after so long.")] = None,
    output: FormatOption = Format.TEXT,
) -> int:
    """Wait until these jobs, or all, have ended. It exits with the worst status."""
    with _connect(cluster) as client:
        ended = client.wait(jobs or None, timeout=timeout)
    if output is Format.JSON:
        print_json([_to_json(job) for job in ended])
    else:
        others = [job for job in ended if job.status is not JobStatus.SUCCEEDED]
        for job in others[:_TABLE_ROWS] if ended[1:] else ended:
            say_outcome(job)
        if len(ended) != 1:
            say(f"{len(ended) - len(others)} of {len(ended)} jobs succeeded")
    return exit_code(ended)


def cancel(
    cluster: ClusterName,
    jobs: JobsArgument = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help="All your unfinished jobs.")] = False,
    all_users: Annotated[bool, typer.Option("--all-users", "-u", help="Everybody's unfinished jobs.")] = False,
    _yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,  # SkyPilot's scripts pass it.
    output: FormatOption = Format.TEXT,
) -> None:
    """End jobs: SIGTERM, and SIGKILL after their grace."""
    if bool(jobs) == everything and (jobs or not all_users):
        raise SkyiacError("usage", "give either job ids or --all", "see `skyiac cancel --help`")
    with _connect(cluster) as client:
        cancelled = client.cancel(jobs) if jobs else client.cancel_all(all_users=all_users)
        others = 0 if jobs or all_users else len(client.jobs(statuses=_LIVE))
        client.wait(cancelled[:_TABLE_ROWS], timeout=_CANCEL_TIMEOUT_SECONDS)
        ending = [job.id for job in client.jobs(cancelled, statuses=[JobStatus.CANCELLING])]
    if output is Format.JSON:
        print_json({"jobs": cancelled})
    elif cancelled:
        print(f"Cancelled {name_jobs(cancelled)}")
    if ending:
        note(f"still in their grace period: {name_jobs(ending)}")
    if ended := sorted(set(jobs or ()) - set(cancelled)):
        note(f"{name_jobs(ended)} had already ended")
    elif others:
        note(f"other users' jobs go on ({others}); --all-users cancels those too")
    elif not cancelled:
        note("no job was unfinished")


def reprioritize(
    cluster: ClusterName,
    job: Annotated[int, typer.Argument(metavar="JOB", help="The job's id.", show_default=False)],
    priority: Annotated[
        int, typer.Argument(metavar="PRIORITY", help="0 to 1000; lower runs first.", show_default=False)
    ],
    output: FormatOption = Format.TEXT,
) -> None:
    """Change an unfinished job's priority."""
    from skyiac.deploy.clusters import priorities
    from skyiac.deploy.clusters.connection import open_store

    with _connect(cluster) as client:
        priorities.reprioritize(open_store(), client, job, priority)
        changed = client.job(job)
    if output is Format.JSON:
        print_json(_to_json(changed))
    else:
        print(f"{summary(changed)}; its priority is now {priority}")


def _connect(cluster: str) -> "Client":
    from skyiac.deploy.clusters.connection import connect

    return connect(cluster)


def _latest(client: "Client") -> int:
    for job in client.jobs(last=1):
        return job.id
    raise SkyiacError("unknown-job", f"cluster {client.cluster} has no jobs", "`skyiac exec` submits one")


def _save_logs(client: "Client", job_id: int, directory: Path | None) -> int:
    from skyiac.home import private_directory, skyiac_home

    job = client.job(job_id)
    if directory is None:
        directory = private_directory(skyiac_home() / "logs" / str(client.cluster) / str(job_id))
        for stale in directory.glob("attempt-*/*.log"):  # Of an earlier cluster of this name.
            stale.unlink()
    directory.mkdir(parents=True, exist_ok=True)
    client.save_logs(job_id, directory)
    print(directory)
    return exit_code([job])


def _recent_and_active(
    client: "Client", name: str | None, statuses: list[JobStatus], source: bool
) -> tuple[list[Job], bool]:
    """Returns the newest jobs and all that have started but not ended, and whether that leaves any out."""
    newest = client.jobs(name=name, statuses=statuses, last=_TABLE_ROWS + 1, source=source)
    if len(newest) <= _TABLE_ROWS:
        return newest, False
    active = [status for status in statuses if not status.is_final and status is not JobStatus.PENDING]
    return client.jobs(range(1, newest[1].id), name=name, statuses=active, source=source) + newest[1:], True


def _row(job: Job, now: datetime, *, with_code: bool) -> list[object]:
    is_timed = job.ended_at or job.status not in (JobStatus.PENDING, JobStatus.RECOVERING)
    return [
        job.id,
        job.name,
        job.user,
        *[_code(job)] * with_code,
        job.priority,
        job.resources,
        f"{_span(job.submitted_at, now)} ago",
        job.started_at and f"{_span(job.started_at, now)} ago",
        _span(job.started_at, job.ended_at or now) if job.started_at and is_timed else None,
        job.attempts,
        job.status,
        job.exit_code,
        job.details,
    ]


def _code(job: Job) -> str | None:
    digest = job.code and job.code.rpartition(":")[2][:_SHORT_DIGEST]
    return f"{digest} (git {job.commit[:_SHORT_DIGEST]})" if job.commit else digest


def _span(start: datetime, end: datetime) -> str:
    minutes, seconds = divmod(max(round((end - start).total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d {hours}h" if days else f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def _to_json(job: Job) -> dict[str, object]:
    return {
        name: value.isoformat(timespec="microseconds") if isinstance(value, datetime) else value
        for name, value in vars(job).items()
    }
