"""`jobs`."""

import shutil
import sys
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli import job_text
from skyiac.cli.names import ClusterGlobs
from skyiac.cli.output import Format, FormatOption, note, say, warn
from skyiac.cli.selectors import with_filters
from skyiac.client.selection import Selection
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.deploy.job_records.listing import Listing

_TABLE_ROWS = 100


@with_filters
def jobs(
    filters: Selection,
    patterns: ClusterGlobs = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help=f"Show more than {_TABLE_ROWS} rows.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Add each job's entrypoint and YAML.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """List the jobs of all clusters, ended ones too, with cost."""
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.deploy.job_records.listing import list_jobs

    last = None if everything or output is Format.JSON else _TABLE_ROWS + 1
    listing = list_jobs(open_store(), patterns or (), filters, last=last, source=verbose)
    is_cut = False
    if output is Format.JSON:
        _print_json(listing)
    else:
        is_cut = _print_table(listing, everything=everything, verbose=verbose, is_filtered=bool(filters or patterns))
    for warning in listing.warnings:
        warn(printable(warning))
    if is_cut:
        note("older jobs are left out; --all shows every one")


def _print_json(listing: "Listing") -> None:
    """Prints one job a line, in the text in which records store it."""
    write, separator = sys.stdout.buffer.write, b"\n"
    write(b"[")
    for text in (text for queue in listing.queues for text in queue.text()):
        write(separator)
        write(text)
        separator = b",\n"
    write(b"]\n" if separator == b"\n" else b"\n]\n")


def _print_table(listing: "Listing", *, everything: bool, verbose: bool, is_filtered: bool) -> bool:
    """Returns whether jobs were left out."""
    from skyiac.cli.records_table import render
    from skyiac.deploy.job_records.rows import JobRecord

    found, is_cut = (listing.oldest_first(), False) if everything else listing.newest(_TABLE_ROWS)
    if not (records := list(map(JobRecord.from_json, found))):
        say("No job matches." if is_filtered else "No jobs yet.")
        return False
    names = [listing.name_of(job.cluster, job.cluster_id) for job in records]
    width = sys.maxsize if verbose else shutil.get_terminal_size().columns
    print(render(records, names, datetime.now(timezone.utc), width))
    for name, job in zip(names, records, strict=True) if verbose else ():
        print(f"\nJob {job.id} of {name}: {job_text.source(job)}")
    return is_cut
