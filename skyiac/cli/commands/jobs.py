"""`wait`, `cancel`, `retry` and `reprioritize`."""

import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli import submitted
from skyiac.cli.follow import exit_code, say_outcome
from skyiac.cli.job_text import summary
from skyiac.cli.names import ClusterName
from skyiac.cli.output import ExitCode, Format, FormatOption, note, print_json, say, warn
from skyiac.cli.selectors import (
    AllUsersOption,
    JobsArgument,
    nothing_matches,
    own_by_default,
    selection_of,
    with_filters,
)
from skyiac.client.jobs import FAILURES, Job, JobStatus
from skyiac.client.selection import Selection
from skyiac.errors import SkyiacError
from skyiac.runtime.ranges import name_jobs
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.client.client import Client
    from skyiac.state.state import StackState
    from skyiac.state.store import Store

_JOBS_SHOWN = 100
_CANCEL_TIMEOUT_SECONDS = 2
_UNFINISHED = [status for status in JobStatus if not status.is_final]
_ENDED = [status for status in JobStatus if status.is_final]
_LIVE = [status for status in _UNFINISHED if status is not JobStatus.CANCELLING]


@with_filters
def wait(
    cluster: ClusterName,
    filters: Selection,
    jobs: JobsArgument = None,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Stop waiting after so long.")] = None,
    output: FormatOption = Format.TEXT,
) -> int:
    """Wait until these jobs, or all, have ended. It exits with the worst status.

    For a job group, it waits for the primary tasks.
    """
    from skyiac.cli.pending import own_jobs, queued_launch, say_missed_outcome, wait_for_launch
    from skyiac.deploy.clusters.connection import client_for, open_store
    from skyiac.deploy.job_records.log_source import find_ended_jobs
    from skyiac.state.parents import members_named, refuse_service

    store, selection, began = open_store(), selection_of(jobs, filters), time.monotonic()
    refuse_service(store, cluster, "its jobs never end", "its `skyiac up` waits until {service} is ready")
    if members := members_named(store, cluster):
        from skyiac.cli.groups import refuse_selection, wait_for_group

        if selection:
            raise refuse_selection(members)
        return wait_for_group(store, members, timeout, output)
    if launch := queued_launch(store, cluster):
        if not wait_for_launch(store, cluster, timeout=timeout):
            if output is Format.JSON:
                print_json([])
            return ExitCode.JOB_UNFINISHED
        timeout = timeout and max(0, timeout - (time.monotonic() - began))
    try:
        with client_for(store, cluster) as client:
            ended = _await_jobs(client, cluster, selection, timeout)
    except SkyiacError as error:  # It may have autostopped as soon as they ended.
        try:
            asked = own_jobs(store, cluster) if launch and not selection else selection
            saved, ended = find_ended_jobs(store, cluster, asked, error)
        except SkyiacError as unrecorded:
            if not launch:
                raise
            code = say_missed_outcome(store, cluster, selection, unrecorded)
            if output is Format.JSON:
                print_json([])
            return code
        note(printable(saved.note))
    return _report_ended(cluster, ended, selection, output)


def _await_jobs(client: "Client", cluster: str, selection: Selection, timeout: float | None) -> list[Job]:
    ids = [job.id for job in client.select(selection)] if selection else None
    if ids == [] and replace(selection, statuses=None, ranges=()):  # A mistyped name must not pass for success.
        raise nothing_matches(cluster)
    if ids and selection.sweep and timeout is None and sys.stderr.isatty():
        submitted.show_progress(client, ids)
    return client.wait(ids, timeout=timeout)


def _report_ended(cluster: str, ended: Sequence[Job], selection: Selection, output: Format) -> int:
    waited_for = {job.id for job in ended}
    latest = [job for job in ended if job.retried_by not in waited_for]
    if output is Format.JSON:
        print_json([job.to_json() for job in ended])
    elif selection.sweep:
        submitted.say_summary(cluster, selection.sweep, latest, list_failures=True)
    else:
        others = [job for job in latest if job.status is not JobStatus.SUCCEEDED]
        for job in others[:_JOBS_SHOWN] if latest[1:] else latest:
            say_outcome(job)
        if len(latest) != 1:
            say(f"{len(latest) - len(others)} of {len(latest)} jobs succeeded")
    return exit_code(latest)


@with_filters
def cancel(
    cluster: ClusterName,
    filters: Selection,
    jobs: JobsArgument = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help="All your unfinished jobs.")] = False,
    all_users: AllUsersOption = False,
    _yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,  # SkyPilot's scripts pass it.
    output: FormatOption = Format.TEXT,
) -> None:
    """End jobs, all in one step. Each gets SIGTERM, and SIGKILL after its grace.

    For a job group, it ends those of every task.
    """
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.parents import members_named, refuse_cancel

    asked = selection_of(jobs, filters)
    if (jobs and everything) or not (asked or everything or all_users):
        raise SkyiacError("usage", "give either job ids or --all, or a filter", "see `skyiac cancel --help`")
    store = open_store()
    refuse_cancel(store, cluster)
    if members := members_named(store, cluster):
        _cancel_group(store, members, asked, all_users=all_users, output=output)
        return
    cancelled, notes = _cancel(store, cluster, asked, all_users=all_users)
    if output is Format.JSON:
        print_json({"jobs": cancelled})
    elif cancelled:
        print(f"Cancelled {name_jobs(cancelled)}")
    for text in notes:
        note(text)


def _cancel_group(
    store: "Store", members: Sequence["StackState"], asked: Selection, *, all_users: bool, output: Format
) -> None:
    """A task that cannot be reached keeps no other from being cancelled."""
    from skyiac.cli.groups import refuse_selection

    if asked.ranges or asked.sweep:
        raise refuse_selection(members, "the ids of jobs and sweeps")

    def cancel_on(member: "StackState") -> list[int]:
        name = member.id.name
        try:
            cancelled, notes = _cancel(store, name, asked, all_users=all_users)
        except SkyiacError as error:
            if error.code not in ("cluster-gone", "cluster-stopped") or store.last_seen(member.id).is_stopped:
                raise
            return []  # Its task has ended, and autodown has halted it.
        if cancelled and output is Format.TEXT:
            print(f"Cancelled {name_jobs(cancelled)} of {name}")
        for text in notes:
            note(f"{name}: {text}")
        return cancelled

    live = [each for each in members if not each.is_removed]
    cancelled = dict(zip((each.id.name for each in live), store.context.in_parallel(cancel_on, live), strict=True))
    if output is Format.JSON:
        print_json({"members": cancelled})
    if not live:
        note("every task has ended")


def _cancel(store: "Store", cluster: str, asked: Selection, *, all_users: bool) -> tuple[list[int], list[str]]:
    """Returns the jobs that were cancelled, and what is to be said of the others."""
    from skyiac.deploy.clusters.connection import client_for

    selection = own_by_default(asked, all_users=all_users)
    with client_for(store, cluster) as client:
        named = asked.ids(client.last_id()) if not asked.has_filters else []
        if named:
            cancelled = client.cancel(named)
        elif not selection:
            cancelled = client.cancel_all(all_users=True)
        elif asked.sweep and not replace(asked, sweep=None):
            cancelled = client.cancel_sweep(asked.sweep, all_users=all_users)
        else:
            cancelled = client.cancel(job.id for job in client.select(_narrowed(selection, _UNFINISHED)))
        others = len(client.select(_narrowed(asked, _LIVE))) if selection != asked else 0
        client.wait(cancelled[:_JOBS_SHOWN], timeout=_CANCEL_TIMEOUT_SECONDS)
        ending = [job.id for job in client.jobs(cancelled, statuses=[JobStatus.CANCELLING])]
    if cancelled:
        from skyiac.deploy.job_records.refresh import refresh_if_unfinished

        refresh_if_unfinished(store, cluster)
    notes = [f"still in their grace period: {name_jobs(ending)}"] if ending else []
    if ended := sorted(set(named) - set(cancelled)):
        notes.append(f"{name_jobs(ended)} had already ended")
    elif others:
        notes.append(f"other users' jobs go on ({others}); --all-users cancels those too")
    elif not cancelled:
        notes.append("no unfinished job matches" if asked else "no job was unfinished")
    return cancelled, notes


@with_filters
def retry(
    cluster: ClusterName,
    filters: Selection,
    jobs: JobsArgument = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="The failures with no retry yet, and the jobs that they cancelled.")
    ] = False,
    all_users: AllUsersOption = False,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Do not follow the jobs.")] = False,
    secret: Annotated[
        list[str] | None, typer.Option("--secret", metavar="K[=V]", help="A secret, over the job's own.")
    ] = None,
    output: FormatOption = Format.TEXT,
) -> int:
    """Run ended jobs again. They get new ids, and keep their files, variables, rank and dependencies."""
    from skyiac.cli.controller import leave_to_controller
    from skyiac.cli.overrides import variables_of
    from skyiac.deploy.clusters.connection import client_for, open_store
    from skyiac.state.parents import refuse_service

    asked, secrets = selection_of(jobs, filters), variables_of("--secret", secret or [])
    if not (asked or failed):
        raise SkyiacError("usage", "give job ids, a filter or --failed", "see `skyiac retry --help`")
    store, selection = open_store(), own_by_default(asked, all_users=all_users)
    refuse_service(store, cluster, "restarts its own jobs", "its `skyiac up` with --rerun replaces every replica")
    with client_for(store, cluster) as client:
        if failed or asked.has_filters:
            found = client.select(_narrowed(selection, FAILURES if failed else _ENDED))
            ids = _without_outdated(client, [job.id for job in found if not (job.retried_by or job.terminal)])
        else:
            ids = selection.ids(client.last_id())
        if not ids:
            others = "" if selection == asked else "; --all-users looks at everybody's"
            note(f"no job is left to retry{others}")
            if output is Format.JSON:
                print_json({"jobs": []})
            return 0
        dependents = client.cancelled_dependents(ids, all_users=all_users)
        new_ids = client.retry([*ids, *dependents] if failed else ids, secrets=secrets)
        leave_to_controller(store, [cluster], is_quick=True)
        if dependents:
            _mention_dependents(cluster, dependents, are_retried=failed)
        if detach:
            submitted.warn_of_cancelled(client, new_ids)
        return submitted.report(client, new_ids, detach=detach, output=output)


@with_filters
def reprioritize(
    cluster: ClusterName,
    filters: Selection,
    words: Annotated[
        list[str],
        typer.Argument(metavar="[JOBS]... PRIORITY", help="Ids and ranges; then 0 to 1000, and lower runs first."),
    ],
    all_users: AllUsersOption = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Change the priority of unfinished jobs."""
    from skyiac.deploy.clusters import priorities
    from skyiac.deploy.clusters.connection import client_for, open_store

    selection = selection_of(words[:-1], filters)
    if not (selection and words[-1].isdecimal()):
        raise SkyiacError("usage", "give jobs, and then a whole number", "as in `skyiac reprioritize NAME 3-7 100`")
    store, priority, is_one = open_store(), int(words[-1]), selection.single_id is not None
    with client_for(store, cluster) as client:
        selection = own_by_default(selection, all_users=all_users)
        found = client.select(selection if is_one else _narrowed(selection, _UNFINISHED))
        if not found:
            raise SkyiacError("job-ended", "no unfinished job matches", f"`skyiac queue {cluster}` lists them")
        priorities.reprioritize(store, client, found, priority)
        ids = [job.id for job in found]
        if output is Format.JSON:
            changed = [job.to_json() for job in client.jobs(ids)]
            print_json(changed[0] if is_one else changed)
        elif is_one:
            print(f"{summary(client.job(ids[0]))}; its priority is now {priority}")
        else:
            print(f"The priority of {name_jobs(ids)} is now {priority}")


def _narrowed(selection: Selection, statuses: Sequence[JobStatus]) -> Selection:
    return replace(selection, statuses=[each for each in selection.statuses or statuses if each in statuses])


def _without_outdated(client: "Client", ids: Sequence[int]) -> list[int]:
    """Leaves out the jobs that `up` has replaced, and those whose files are gone, which would block all the others."""
    outdated = client.call("outdated", ids=ids)
    if replaced := outdated["replaced"]:
        note(f"left out, since `up` has submitted the task again: {name_jobs(replaced)}")
    left = set(ids).difference(replaced)
    if (gone := outdated["without_files"]) and len(gone) < len(left):  # Otherwise the retry is refused, and says why.
        warn(f"left out, since the head no longer has the files: {name_jobs(gone)}")
        left.difference_update(gone)
    return sorted(left)


def _mention_dependents(cluster: str, ids: Sequence[int], *, are_retried: bool) -> None:
    them = "them" if ids[1:] else "it"
    if are_retried:
        note(f"the failure had cancelled {name_jobs(ids)}; this retries {them} too")
    else:
        command = f"skyiac retry {shlex.quote(cluster)} {name_jobs(ids).partition(' ')[2].replace(',', '')}"
        note(f"{name_jobs(ids)} depended on what failed; `{command}` queues {them} behind these")
