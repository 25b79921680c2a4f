"""The table of `jobs`. It fits the terminal: the columns that say least go first, and details get their own line."""

import sys
import textwrap
from collections.abc import Sequence
from datetime import datetime

from skyiac.cli import job_text
from skyiac.cli.output import styled
from skyiac.client.jobs import JobStatus
from skyiac.deploy.job_records.rows import JobRecord
from skyiac.text import printable

_COLUMNS = ("CLUSTER", "ID", "NAME", "USER", "RESOURCES", "SUBMITTED", "DURATION", "COST", "STATUS")
_LEAST_NEEDED_FIRST = ("RESOURCES", "USER", "SUBMITTED")
_GAP = 2
_MIN_NAME_WIDTH = 12


def render(jobs: Sequence[JobRecord], clusters: Sequence[str], now: datetime, width: int) -> str:
    """`clusters` has each job's cluster as `logs` takes it, so it is never shortened."""
    rows = [list(_COLUMNS), *(_row(job, cluster, now) for job, cluster in zip(jobs, clusters, strict=True))]
    widths = {name: max(map(len, column)) for name, column in zip(_COLUMNS, zip(*rows, strict=True), strict=True)}
    full_name, widths["NAME"] = widths["NAME"], min(widths["NAME"], _MIN_NAME_WIDTH)

    def room() -> int:
        return width - sum(widths.values()) - _GAP * (len(widths) - 1)

    for name in _LEAST_NEEDED_FIRST:
        if room() < 0:
            del widths[name]
    widths["NAME"] = min(full_name, widths["NAME"] + max(room(), 0))
    details = ["", *map(_details, jobs)]
    is_inline = any(details) and max(map(len, [*details, "DETAILS"])) + _GAP <= room()
    details[0] = "DETAILS" * is_inline
    lines = []
    for row, text in zip(rows, details, strict=True):
        cells = [_fitted(cell, widths[name]) for name, cell in zip(_COLUMNS, row, strict=True) if name in widths]
        lines.append((" " * _GAP).join([*cells, text * is_inline]).rstrip())
        if text and not is_inline:
            lines += textwrap.wrap(text, width, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join([styled(lines[0], "bold", sys.stdout), *lines[1:]])


def _row(job: JobRecord, cluster: str, now: datetime) -> list[str]:
    is_timed = job.ended_at or job.status not in (JobStatus.PENDING, JobStatus.RECOVERING)
    ran = (job.ended_at or now) - job.started_at if job.started_at and is_timed else None
    age = job_text.duration((now - job.submitted_at).total_seconds()).partition(" ")[0]
    took = "-" if ran is None else job_text.duration(ran.total_seconds())
    cells = (
        cluster,
        job.id,
        job.name or "-",
        job.user,
        job.resources,
        f"{age} ago",
        took,
        _dollars(job.cost),
        job.status,
    )
    return [printable(str(cell)) for cell in cells]


def _details(job: JobRecord) -> str:
    retry = job.retried_by and f"retried as job {job.retried_by}"
    return printable("; ".join(note for note in (job_text.params(job), job.details, retry) if note))


def _dollars(cost: float | None) -> str:
    if cost is None:
        return "?"
    return "<$0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"


def _fitted(text: str, width: int) -> str:
    return job_text.shortened(text, width).ljust(width)
