"""`wait` and `logs` for a whole job group. Both exit as its `up` does, with the worst status of its primary tasks."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from skyiac.cli.controller import leave_to_controller
from skyiac.cli.follow import code_of
from skyiac.cli.job_text import summary
from skyiac.cli.output import ExitCode, Format, print_json, say, warn
from skyiac.cli.pending import own_jobs, queued_launch, say_why_pending, wait_for_launch
from skyiac.cli.task_logs import TaskLogs
from skyiac.client.selection import Selection
from skyiac.controller.presence import request_round
from skyiac.deploy.groups.outcome import await_outcome
from skyiac.deploy.job_records.log_source import find_jobs
from skyiac.errors import SkyiacError
from skyiac.state.group_summary import GroupSummary
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.text import printable


def refuse_selection(members: Sequence[StackState], what: str = "job ids and filters") -> SkyiacError:
    hint = f"name one of its clusters: {', '.join(each.id.name for each in members)}"
    return SkyiacError("usage", f"{members[0].parent} is a job group, and {what} are for one cluster", hint)


def wait_for_group(store: Store, members: Sequence[StackState], timeout: float | None, output: Format) -> int:
    leave_to_controller(store, [each.id.name for each in members], is_quick=True)  # It ends the other tasks.
    code = _exit_code(store, members, timeout)
    if output is Format.JSON:
        print_json([job for each in members for job in _own_jobs(store, each.id.name)])
    return code


def print_group_logs(
    store: Store, members: Sequence[StackState], *, following: bool, tail: int | None, rank: int | None
) -> int:
    """Prints each task's log, with its name before each line."""
    logs, failures = TaskLogs(), list[Exception]()

    def show(member: StackState) -> None:
        name = member.id.name
        try:
            with find_jobs(store, name, Selection(own_jobs(store, name).ranges[-1:])) as (source, jobs):
                logs.print(_group_of(member).task, source.logs(jobs[-1].id, follow=following, tail=tail, rank=rank))
        except SkyiacError as error:
            if error.code != "interrupted":
                warn(printable(f"the log of {name} is missing or cut short: {error.message}"))
        except Exception as error:  # Such as a closed stdout. The command's own thread deals with it.
            failures.append(error)

    for name in (each.id.name for each in members if queued_launch(store, each.id.name)):
        if not following:
            say_why_pending(store, name)
            return ExitCode.JOB_UNFINISHED
        wait_for_launch(store, name)
    if following:
        leave_to_controller(store, [each.id.name for each in members], is_quick=True)
        with closing(logs):
            _at_once((partial(show, each) for each in members), lambda: bool(failures))
    else:
        for each in members:
            show(each)
    if failures:
        raise failures[0]
    return _exit_code(store, members, None if following else 0)


def print_group_statuses(store: Store, members: Sequence[StackState]) -> int:
    for name in (each.id.name for each in members):
        try:
            with find_jobs(store, name, own_jobs(store, name)) as (_, jobs):
                print(f"{name}: {summary(jobs[-1])}")
        except SkyiacError as error:
            warn(printable(error.message))
    return _exit_code(store, members, 0)


def _at_once(works: Iterable[Callable[[], None]], has_failed: Callable[[], bool]) -> None:
    threads = [threading.Thread(target=work, daemon=True) for work in works]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive() and not has_failed():
            thread.join(0.2)


def _exit_code(store: Store, members: Sequence[StackState], timeout: float | None) -> int:
    group = _group_of(members[0])
    outcome = await_outcome(store, group, timeout)
    if outcome and not all(each.is_removed for each in members):
        request_round(store.backend)  # The other tasks bill until it ends them.
    say(f"Job group {group.name} {outcome or 'has not ended'}.")
    return code_of(outcome.value) if outcome else ExitCode.JOB_UNFINISHED


def _own_jobs(store: Store, name: str) -> list[dict[str, Any]]:
    with suppress(SkyiacError), find_jobs(store, name, own_jobs(store, name)) as (_, jobs):
        return [job.to_json() | {"cluster": name} for job in jobs]
    return []  # It waits in the launch queue, or went off before its jobs were saved.


def _group_of(member: StackState) -> GroupSummary:
    assert member.summary.group
    return member.summary.group
