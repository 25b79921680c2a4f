"""Follows all tasks of a job group at once, until each has ended and given up its cluster."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from skyiac.cli.attach import follow_to_end
from skyiac.cli.controller import leave_to_controller
from skyiac.cli.follow import code_of, exit_code, say_outcome
from skyiac.cli.output import say, warn
from skyiac.cli.task_logs import TaskLogs
from skyiac.client.client import Client
from skyiac.controller.groups import reconcile_groups
from skyiac.deploy.apply.destroy import destroy_if_exists
from skyiac.deploy.clusters.members import observe_members, read_members
from skyiac.errors import SkyiacError
from skyiac.lifecycle import attached
from skyiac.lifecycle.group import outcome_of
from skyiac.state.group_summary import GroupSummary
from skyiac.state.locks import following
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.text import printable

_INTERVAL_SECONDS = 5


def attach_group(store: Store, group: GroupSummary, *, has_down_flag: bool) -> int:
    """Returns the exit code for the worst of the primary tasks."""
    states = read_members(store, group)
    live = {task: state for task, state in states.items() if state.has_resources}
    with ExitStack() as held:
        marks = {task: held.enter_context(ExitStack()) for task in live}
        for task, state in live.items():
            marks[task].enter_context(following(store.backend, state.id))
        leave_to_controller(store, [state.id.name for state in live.values()], is_quick=True)
        _Follower(store, group, lambda task: marks[task].close()).run(live)
    states = read_members(store, group)
    if (outcome := outcome_of(group, observe_members(store, states))) is None:
        raise SkyiacError("state-changed", f"another command has launched job group {group.name} again")
    say(f"Job group {group.name} {outcome}.")
    if all(attached.deletes_at_once(each.summary, has_down_flag=has_down_flag) for each in states.values()):
        store.context.in_parallel(partial(destroy_if_exists, store), [state.id for state in states.values()])
    return code_of(outcome.value)


class _Follower:
    """Each member has a thread that follows, recovers and removes it. The caller's reconciles the group."""

    def __init__(self, store: Store, group: GroupSummary, leave_to_controller: Callable[[str], None]) -> None:
        self._store, self._group, self._leave_to_controller = store, group, leave_to_controller
        self._news = threading.Event()
        self._logs = TaskLogs()
        self._ended: dict[str, Exception | None] = {}

    def run(self, members: dict[str, StackState]) -> None:
        for task, state in members.items():
            threading.Thread(target=self._follow, args=(task, state), daemon=True).start()
        try:
            while len(self._ended) < len(members):
                self._news.clear()
                self._raise_errors()
                due_in = reconcile_groups(self._store, [self._group])
                if len(self._ended) < len(members):
                    self._news.wait(min(due_in or _INTERVAL_SECONDS, _INTERVAL_SECONDS))
            self._raise_errors()
        except KeyboardInterrupt:
            name = self._group.name
            hint = f"the same `up` follows it again, and `skyiac down {name}` ends it"
            raise SkyiacError("interrupted", f"stopped following job group {name}, which goes on", hint) from None
        finally:
            self._logs.close()

    def _raise_errors(self) -> None:
        if error := next(filter(None, list(self._ended.values())), None):
            raise error

    def _follow(self, task: str, state: StackState) -> None:
        failure: Exception | None = None
        try:
            follow_to_end(self._store, state.id, show=partial(self._show, task))
        except SkyiacError as error:
            if task in self._group.primaries:
                failure = error
            else:
                warn(printable(f"{task} is followed no longer: {error.message}"))
                self._leave_to_controller(task)
        except Exception as error:  # Such as a closed stdout. The command's own thread deals with it.
            failure = error
        self._ended[task] = failure
        self._news.set()

    def _show(self, task: str, client: Client, job_ids: Sequence[int]) -> int:
        for job_id in job_ids:
            self._logs.print(task, client.logs(job_id))
            say_outcome(client.job(job_id))
        self._news.set()
        return exit_code(client.jobs(job_ids))
