"""Follows the job of an `up` through preemptions and stages. `lifecycle.attached` decides what comes after it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from skyiac.cli.controller import leave_to_controller
from skyiac.cli.follow import code_of, follow
from skyiac.cli.output import ExitCode, note, say
from skyiac.cli.pending import say_launched, wait_for_launch
from skyiac.client.client import Client
from skyiac.client.keepalive import keepalive
from skyiac.controller.monitor import ClusterMonitor, InactiveError, QueueReplacedError
from skyiac.deploy.apply.autostop import release_autostop
from skyiac.deploy.apply.destroy import destroy_if_exists
from skyiac.deploy.apply.preserve import save_early
from skyiac.deploy.job_records.refresh import refresh_if_unfinished
from skyiac.lifecycle import attached
from skyiac.lifecycle.phase import Up, phase_of
from skyiac.state.backend import Kind, StackId
from skyiac.state.locks import following
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.text import printable

Show = Callable[[Client, Sequence[int]], int]
"""A function that prints jobs' logs until they have ended, and returns the exit code."""


def attach(store: Store, stack: StackId, asked: Record) -> int:
    """Returns the exit code of the task's job. `asked` is what this `up` asked for, even if it changed nothing."""
    with following(store.backend, stack):
        leave_to_controller(store, [stack.name], is_quick=True)  # Now, since this command may be killed.
        deletes = attached.deletes_at_once(asked.summary, has_down_flag=asked.up_flags.down)
        return follow_to_end(store, stack, deletes=deletes)


def attach_when_launched(store: Store, name: str) -> int:
    """`attach`, for a queued launch. Another `up` may replace that meanwhile, and its job may end unseen."""
    wait_for_launch(store, name, launches=True)
    state = store.last_seen(StackId(Kind.CLUSTER, name))
    if isinstance(phase_of(state), Up):
        say_launched(store, name)
    else:
        say(f"Cluster {name} was launched.")
    if state.own_jobs or state.required_record.outcome:  # A cluster that is removed has only the latter.
        return attach(store, state.id, state.required_record)
    release_autostop(store, [name])
    return ExitCode.OK


def follow_to_end(store: Store, stack: StackId, *, deletes: bool = False, show: Show = follow) -> int:
    while True:
        state = store.last_seen(stack)
        try:
            return _follow_one_queue(store, state, show, deletes=deletes)
        except QueueReplacedError:
            continue
        except InactiveError as error:
            latest = store.last_seen(stack)
            if not (latest.record and latest.record.outcome):
                raise
            say(printable(f"{error.message[0].upper()}{error.message[1:]}."))
            if attached.deletes_record(latest.summary, phase_of(latest), deletes=deletes):
                _delete(store, stack)
            return code_of(latest.record.outcome)


def _follow_one_queue(store: Store, state: StackState, show: Show, *, deletes: bool) -> int:
    monitor, plan = ClusterMonitor(store, state), state.summary
    if not state.own_jobs:  # Another command was quicker.
        monitor.await_other_queue()
    if plan.stage:
        say(printable(f"{str(plan.stage).capitalize()}: {plan.stage.name}"))
    if not attached.holds_autostop(plan):
        release_autostop(store, [state.id.name])
    with monitor.running() as client:
        with keepalive(client) if attached.holds_autostop(plan) else nullcontext():
            code = show(client, state.jobs_to_follow)
            after = attached.after_job(plan, deletes=deletes, other_jobs=client.info().unfinished_jobs)
            if attached.saves_jobs(plan, after):
                save_early(store, store.last_seen(state.id))
            elif not after.deletes:
                refresh_if_unfinished(store, state.id.name)
        if after.releases_autostop:
            client.defer_autostop(0)
        if plan.ends_with_job:
            monitor.await_other_queue()
    if after.deletes:
        _delete(store, state.id)
    elif deletes:
        note(f"{state.id} is not removed yet, since other jobs are in its queue")
    return code


def _delete(store: Store, stack: StackId) -> None:
    destroy_if_exists(store, stack)
    say(f"Deleted {stack.name}.")
