"""`logs`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from skyiac.cli.follow import exit_code, follow, print_log, say_outcome
from skyiac.cli.job_text import summary
from skyiac.cli.names import ClusterName
from skyiac.cli.output import ExitCode, note
from skyiac.cli.replicas import ReplicaOption, cluster_of, note_if_front
from skyiac.cli.selectors import JobsArgument, nothing_matches, selection_of, with_filters
from skyiac.client.client import Client
from skyiac.client.jobs import Job, JobStatus
from skyiac.client.selection import Selection
from skyiac.errors import SkyiacError
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.deploy.job_records.saved_client import SavedClient
    from skyiac.state.store import Store


class _Wanted(NamedTuple):
    following: bool
    tail: int | None
    rank: int | None
    status_only: bool
    sync_down: bool
    directory: Path | None


class Command(TyperCommand):
    """Tells `--status STATUS`, which picks jobs, from SkyPilot's bare `--status`, which is `--status-only` here."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = [word for word in args if not word.startswith("-") and not word.isdigit()]
        # A lone word is the cluster's name, even if that is `running`.
        is_value = [word.upper() in JobStatus.__members__ and len(words) > 1 for word in args[1:]]
        pairs = zip(args, [*is_value, False], strict=False)
        return super().parse_args(
            ctx, ["--status-only" if word == "--status" and not has_value else word for word, has_value in pairs]
        )


@with_filters
def logs(
    cluster: ClusterName,
    filters: Selection,
    jobs: JobsArgument = None,
    replica: ReplicaOption = None,
    following: Annotated[bool, typer.Option("--follow/--no-follow", help="Go on until the job ends.")] = True,
    tail: Annotated[int, typer.Option(metavar="N", min=0, help="Start at each rank's last N lines; 0 is all.")] = 0,
    rank: Annotated[int | None, typer.Option(metavar="N", min=0, help="Only this rank, with no prefix.")] = None,
    status_only: Annotated[
        bool, typer.Option("--status-only", help="Print only the status. A bare --status means this too.")
    ] = False,
    sync_down: Annotated[bool, typer.Option("--sync-down", "-s", help="Save the log, and print where.")] = False,
    directory: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="Where to save it.  [default: SKYIAC_HOME/logs/NAME/JOB]"),
    ] = None,
) -> int:
    """Print jobs' logs, by default the latest's. It exits with the worst status.

    A cluster that is gone or stopped is read from its record. NAME@ID, as `jobs` shows it, is an earlier one.
    A service's name means its front, and a job group's all its tasks.
    """
    from skyiac.deploy.clusters.connection import open_view
    from skyiac.state.parents import members_named

    store, selection = open_view(), selection_of(jobs, filters)
    cluster = cluster_of(store, cluster, replica, may_be_deleted=True)
    if members := members_named(store, cluster):
        from skyiac.cli import groups

        if selection or sync_down or directory:
            raise groups.refuse_selection(members, "job ids, filters and --sync-down")
        if status_only:
            return groups.print_group_statuses(store, members)
        return groups.print_group_logs(store, members, following=following, tail=tail or None, rank=rank)
    note_if_front(store, cluster)
    return _cluster_logs(
        store, cluster, selection, _Wanted(following, tail or None, rank, status_only, sync_down, directory)
    )


def _cluster_logs(store: "Store", cluster: str, selection: Selection, wanted: _Wanted) -> int:
    from skyiac.cli.pending import own_jobs, queued_launch, say_missed_outcome, say_why_pending, wait_for_launch
    from skyiac.deploy.job_records.log_source import find_jobs

    following, tail, rank, status_only, sync_down, directory = wanted
    launch, asked = queued_launch(store, cluster), selection
    waits = launch and not (launch.is_restart and selection)  # A restart's earlier jobs are on record.
    if waits:
        if status_only or sync_down or directory or not following:
            say_why_pending(store, cluster)
            return ExitCode.JOB_UNFINISHED
        wait_for_launch(store, cluster)
        selection = selection or Selection(own_jobs(store, cluster).ranges[-1:])
    with ExitStack() as held:
        try:
            # The jobs come first, so that a log is whole if its exit code says that the job has ended.
            client, found = held.enter_context(find_jobs(store, cluster, selection))
        except SkyiacError as error:
            if not waits:
                raise
            return say_missed_outcome(store, cluster, asked, error)
        if not found:
            raise nothing_matches(cluster)
        if not isinstance(client, Client):
            note(printable(client.note))
        if sync_down or directory:
            is_one = not selection or selection.single_id is not None
            for job in found:
                _save_logs(client, job, directory if is_one else directory and directory / str(job.id))
        elif status_only:
            print("\n".join(map(summary, found)))
        elif following and isinstance(client, Client):
            return follow(client, [job.id for job in found], tail=tail, rank=rank)
        else:
            _print_logs(client, found, tail=tail, rank=rank, with_outcomes=following or len(found) > 1)
        return exit_code(found)


def _print_logs(
    client: "Client | SavedClient", jobs: Sequence[Job], *, tail: int | None, rank: int | None, with_outcomes: bool
) -> None:
    for job in jobs:
        print_log(client.logs(job.id, follow=False, tail=tail, rank=rank))
        if with_outcomes:
            say_outcome(job)


def _save_logs(client: "Client | SavedClient", job: Job, directory: Path | None) -> None:
    from skyiac.home import private_directory, skyiac_home

    if directory is None:
        directory = private_directory(skyiac_home() / "logs" / str(client.cluster) / str(job.id))
        for stale in directory.glob("attempt-*/*.log"):  # Of an earlier cluster of this name.
            stale.unlink()
    directory.mkdir(parents=True, exist_ok=True)
    client.save_logs(job.id, directory)
    print(directory)
