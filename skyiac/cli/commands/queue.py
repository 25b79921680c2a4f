"""`queue`."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli import job_text
from skyiac.cli.names import ClusterName
from skyiac.cli.output import Format, FormatOption, note, print_json, say, warn
from skyiac.cli.queue_table import render
from skyiac.cli.selectors import JobsArgument, selection_of, with_filters
from skyiac.client.jobs import Job, JobStatus, Sweep
from skyiac.client.selection import Selection
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.client.client import Client

_TABLE_ROWS = 100


@with_filters
def queue(
    cluster: ClusterName,
    filters: Selection,
    jobs: JobsArgument = None,
    skip_finished: Annotated[bool, typer.Option("--skip-finished", "-s", help="Only unfinished jobs.")] = False,
    everything: Annotated[bool, typer.Option("--all", "-a", help="A row for every job, in sweeps too.")] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every column, and each job's entrypoint and YAML.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """List a cluster's jobs, and why each that waits does. A sweep is one row, unless its jobs are asked for."""
    from skyiac.cli.pending import queued_launch, say_why_pending
    from skyiac.deploy.clusters.connection import client_for, open_store

    store, selection = open_store(), selection_of(jobs, filters)
    if (launch := queued_launch(store, cluster)) and not launch.is_restart:
        say_why_pending(store, cluster)
        return print_json([]) if output is Format.JSON else say("No jobs yet.")
    folds = not (selection.ranges or selection.statuses or selection.sweep or verbose)
    if skip_finished:
        selection = replace(selection, statuses=[each for each in filters.statuses or JobStatus if not each.is_final])
    with client_for(store, cluster) as client:
        for warning in client.warnings():
            warn(printable(warning))
        if output is Format.JSON:
            return print_json([job.to_json() for job in client.select(selection, source=verbose)])
        if everything or selection.ranges:
            items, is_cut = list[Job | Sweep](client.select(selection, source=verbose)), False
        else:
            items, is_cut = _recent_and_active(client, selection, folds=folds, source=verbose)
    if not items:
        return say("No job matches." if selection else "No jobs yet.")
    print(render(items, datetime.now(timezone.utc), sys.maxsize if verbose else shutil.get_terminal_size().columns))
    for job in items:
        if verbose and isinstance(job, Job):
            print(f"\nJob {job.id}: {job_text.source(job)}")
    if is_cut:
        note("some jobs are left out; --all shows every one")
    elif sweep := next((item for item in reversed(items) if isinstance(item, Sweep)), None):
        note(f"--sweep {sweep.id} lists that sweep's jobs")
    return None


def _recent_and_active(
    client: "Client", selection: Selection, *, folds: bool, source: bool
) -> tuple[list[Job | Sweep], bool]:
    """Returns the newest rows and all that have started but not ended, and whether that leaves any out."""
    newest = list(islice(_newest_first(client, selection, folds=folds, source=source), _TABLE_ROWS + 1))
    is_cut = len(newest) > _TABLE_ROWS
    items = {item.id: item for item in newest[:_TABLE_ROWS]}
    if is_cut:
        active = [each for each in selection.statuses or JobStatus if not each.is_final and each != JobStatus.PENDING]
        for job in client.select(replace(selection, statuses=active), source=source):
            if not (folds and job.sweep):
                items[job.id] = job
            elif job.sweep.id not in items:
                items[job.sweep.id] = client.sweep(job.sweep.id)
    return [items[key] for key in sorted(items)], is_cut


def _newest_first(client: "Client", selection: Selection, *, folds: bool, source: bool) -> Iterator[Job | Sweep]:
    """Yields rows. The jobs of a folded sweep are skipped without being fetched."""
    if not folds:
        yield from reversed(client.select(selection, last=_TABLE_ROWS + 1, source=source))
        return
    folded: set[int] = set()
    ids = (job_id for job_id in range(client.last_id(), 0, -1) if job_id not in folded)
    while page := list(islice(ids, _TABLE_ROWS * (10 if selection else 1) + 1)):
        for job in client.jobs(page, name=selection.name, statuses=selection.statuses, user=selection.user):
            if not job.sweep:
                yield job
            elif job.id not in folded:
                sweep = client.sweep(job.sweep.id)
                folded.update(sweep.jobs)
                yield sweep
