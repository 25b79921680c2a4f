"""The table of `queue`. It fits the terminal: columns that say least go first, and long details get their own line."""

import sys
import textwrap
from collections.abc import Sequence
from datetime import datetime

from skyiac.cli import job_text
from skyiac.cli.output import styled
from skyiac.client.jobs import FAILURES, Job, JobSpec, JobStatus, Sweep
from skyiac.runtime.ranges import to_ranges
from skyiac.text import printable

Row = dict[str, object]

_COLUMNS = (
    "ID", "NAME", "USER", "CODE", "PRIORITY", "RESOURCES", "SUBMITTED", "STARTED", "DURATION", "ATTEMPTS", "STATUS",
    "EXIT",
)  # fmt: skip
_ALWAYS = ("ID", "NAME", "STATUS", "DURATION")
_WHEN_THEY_DIFFER = ("USER", "RESOURCES", "PRIORITY", "CODE", "ATTEMPTS")
_IF_THERE_IS_ROOM = ("RESOURCES", "CODE", "PRIORITY", "SUBMITTED", "USER", "EXIT", "STARTED", "ATTEMPTS")
_USUAL: dict[str, set[object]] = {"PRIORITY": {JobSpec.priority}, "ATTEMPTS": {0, 1}}
_GAP = 2
_MIN_NAME_WIDTH = 24
_SHORT_DIGEST = 7


def render(items: Sequence[Job | Sweep], now: datetime, width: int) -> str:
    rows = [_job_row(item, now) if isinstance(item, Job) else _sweep_row(item, now) for item in items]
    cells = {name: [name, *(_cell(row.get(name)) for row in rows)] for name in _COLUMNS}
    cells["NAME"] = [job_text.shortened(name, max(_MIN_NAME_WIDTH, width // 4)) for name in cells["NAME"]]
    widths = {name: max(map(len, column)) + _GAP for name, column in cells.items()}
    details = [printable(str(row["DETAILS"])) for row in rows]

    def with_those_that_fit(shown: set[str], candidates: Sequence[str], room: int) -> set[str]:
        for name in candidates:
            shown = shown | {name} if sum(widths[each] for each in shown | {name}) <= room else shown
        return shown

    differing = [name for name in _WHEN_THEY_DIFFER if _differs(name, rows)]
    shown = with_those_that_fit(set(_ALWAYS), differing, width + _GAP)
    details_width = max(map(len, [*details, "DETAILS"]))
    is_inline = sum(widths[name] for name in shown) + details_width <= width
    others = [name for name in _IF_THERE_IS_ROOM if name != "CODE" or any(row.get(name) for row in rows)]
    shown = with_those_that_fit(shown, others, width - details_width if is_inline else width + _GAP)

    lines = []
    indent = " " * widths["ID"]
    for index, text in enumerate(["DETAILS" * is_inline, *details]):
        line = "".join(cells[name][index].ljust(widths[name]) for name in _COLUMNS if name in shown)
        lines.append((line + text * is_inline).rstrip())
        if not is_inline:
            lines += textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
    return "\n".join([styled(lines[0], "bold", sys.stdout), *lines[1:]])


def _differs(column: str, rows: Sequence[Row]) -> bool:
    values = {row[column] for row in rows if row.get(column) is not None}
    return bool(values - _USUAL[column]) if column in _USUAL else len(values) > 1


def _job_row(job: Job, now: datetime) -> Row:
    is_timed = job.ended_at or job.status not in (JobStatus.PENDING, JobStatus.RECOVERING)
    digest = job.code and job.code.rpartition(":")[2][:_SHORT_DIGEST]
    notes = (
        job.sweep and f"rank {job.sweep.rank} {job_text.params(job)}".rstrip(),
        job.retry_of and f"retry of job {job.retry_of}",
        job.details,
        job.retried_by and f"retried as job {job.retried_by}",
    )
    return {
        **_shared(job, now),
        **({} if is_timed else {"DURATION": None}),
        "CODE": f"{digest} (git {job.commit[:_SHORT_DIGEST]})" if job.commit else digest,
        "PRIORITY": job.priority,
        "ATTEMPTS": job.attempts,
        "STATUS": job.status,
        "EXIT": job.exit_code,
        "DETAILS": "; ".join(note for note in notes if isinstance(note, str)),
    }


def _sweep_row(sweep: Sweep, now: datetime) -> Row:
    (first, last), *retries = to_ranges(sweep.jobs)
    limit = f"; at most {sweep.max_parallel} at once" if sweep.max_parallel and not sweep.ended_at else ""
    return {
        **_shared(sweep, now),
        "ID": f"{first}-{last}{'+' * bool(retries)}",
        "STATUS": _status(sweep),
        "DETAILS": f"sweep {sweep.id}: {job_text.counts(sweep.counts)}{limit}",
    }


def _shared(item: Job | Sweep, now: datetime) -> Row:
    def since(start: datetime, end: datetime) -> str:
        return job_text.duration((end - start).total_seconds())

    return {
        "ID": item.id,
        "NAME": item.name,
        "USER": item.user,
        "RESOURCES": item.resources,
        "SUBMITTED": f"{since(item.submitted_at, now)} ago",
        "STARTED": item.started_at and f"{since(item.started_at, now)} ago",
        "DURATION": item.started_at and since(item.started_at, item.ended_at or now),
    }


def _status(sweep: Sweep) -> JobStatus:
    if not sweep.ended_at:
        is_active = any(not status.is_final and status is not JobStatus.PENDING for status in sweep.counts)
        return JobStatus.RUNNING if is_active else JobStatus.PENDING
    return next(status for status in (*FAILURES, JobStatus.CANCELLED, JobStatus.SUCCEEDED) if status in sweep.counts)


def _cell(value: object) -> str:
    return "-" if value is None else printable(str(value))
