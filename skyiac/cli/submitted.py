"""What `exec` and `retry` do once their jobs are queued: name them, follow them, or show a sweep's progress."""

import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from skyiac.cli import job_text
from skyiac.cli.follow import exit_code, follow, say_outcome
from skyiac.cli.output import Format, is_fancy, note, print_json, say, warn
from skyiac.client.jobs import FAILURES, Job, JobStatus
from skyiac.errors import SkyiacError
from skyiac.runtime.ranges import name_jobs
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.client.client import Client

_BAR_WIDTH = 24
_REDRAW_SECONDS = 0.5
_FAILURES_SHOWN = 10


def report(client: "Client", ids: Sequence[int], *, detach: bool, output: Format) -> int:
    """Returns the command's exit code."""
    if output is Format.JSON:
        print_json({"jobs": ids})
        sys.stdout.flush()
        return 0 if detach else exit_code(client.wait(ids))
    if detach:
        print(f"Submitted {name_jobs(ids)}", flush=True)
        if sweep := _common_sweep(client, ids):
            note(f"`--sweep {sweep}` picks them in `queue`, `wait`, `cancel` and `retry`")
        return 0
    if not ids[1:]:
        return follow(client, ids)
    if sweep := _common_sweep(client, ids):  # A large one starts to be followed before all its jobs are fetched.
        return _follow_sweep(client, sweep, ids)
    for sweep, jobs in groupby(client.jobs(ids), _sweep_id):  # A retry may have jobs before and after a sweep.
        group = [job.id for job in jobs]
        if sweep and group[1:]:
            _follow_sweep(client, sweep, group)
        else:
            follow(client, group)
    return exit_code(client.jobs(ids))


def warn_of_cancelled(client: "Client", ids: Sequence[int]) -> None:
    """Warns of new jobs that were cancelled at once, since a job that they need had already failed."""
    if jobs := client.jobs(ids, statuses=[JobStatus.CANCELLED]):
        warn(printable(f"{name_jobs([job.id for job in jobs])} will not run: {jobs[0].details}"))


def progress_line(counts: Mapping[JobStatus, int], width: int) -> str:
    total, ended = sum(counts.values()), sum(count for status, count in counts.items() if status.is_final)
    bar = ("#" * (_BAR_WIDTH * ended // total)).ljust(_BAR_WIDTH, "-")
    return f"[{bar}] {ended}/{total}  {job_text.counts(counts)}"[: width - 1]


def _common_sweep(client: "Client", ids: Sequence[int]) -> int | None:
    if not ids[1:]:
        return None
    first, last = map(_sweep_id, client.jobs([ids[0], ids[-1]]))
    return first if first == last else None


def _sweep_id(job: Job) -> int | None:
    return job.sweep.id if job.sweep else None


def _follow_sweep(client: "Client", sweep: int, ids: Sequence[int]) -> int:
    """A terminal gets a progress bar. A file or a pipe gets each job's log in turn."""
    cluster, has_bar = shlex.quote(client.cluster or "CLUSTER"), sys.stdout.isatty()
    say(f"Sweep {sweep}: {name_jobs(ids)}")
    try:
        if has_bar:
            show_progress(client, ids)
        else:
            follow(client, ids)
    except (KeyboardInterrupt, SkyiacError) as error:
        if isinstance(error, SkyiacError) and error.code != "interrupted":
            raise
        target = f"{cluster} --sweep {sweep}"
        hint = f"`skyiac wait {target}` follows it again, and `skyiac cancel {target}` ends it"
        raise SkyiacError("interrupted", f"stopped following sweep {sweep}, which goes on", hint) from None
    jobs = client.jobs(ids)
    say_summary(client.cluster, sweep, jobs, list_failures=has_bar)
    return exit_code(jobs)


def say_summary(cluster: str | None, sweep: int, jobs: Sequence[Job], *, list_failures: bool) -> None:
    failed = [job for job in jobs if job.status in FAILURES]
    for job in failed[:_FAILURES_SHOWN] if list_failures else ():
        say_outcome(job)
    say(f"Sweep {sweep}: {job_text.counts(Counter(job.status for job in jobs))}")
    if failed:
        name = shlex.quote(cluster or "CLUSTER")
        say(f"Read the first failure:  skyiac logs {name} {failed[0].id}")
        say(f"Retry the failures:      skyiac retry {name} --failed --sweep {sweep}")


def show_progress(client: "Client", ids: Sequence[int]) -> None:
    """Draws a progress bar until the jobs have ended. Without animation, each change is a line."""
    is_animated, last = is_fancy(sys.stderr), ""
    try:
        for counts in client.progress(ids, interval=_REDRAW_SECONDS):
            line = progress_line(counts, shutil.get_terminal_size().columns)
            if line != last:
                print(f"\r\x1b[K{line}" if is_animated else f"{line}\n", end="", file=sys.stderr, flush=True)
            last = line
    finally:
        if is_animated:
            say("")
