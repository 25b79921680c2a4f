"""Brings a service to its wanted version for an `up`, by the controller's own rounds."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from skyiac.client.selection import Selection
from skyiac.controller import presence
from skyiac.controller.loop import Loop
from skyiac.controller.reach import beyond_holder
from skyiac.controller.report import Report
from skyiac.deploy.apply.removal_order import withdraw_deletion
from skyiac.deploy.apply.stored_update import CONTENDED, locked_as_seen
from skyiac.deploy.job_records.log_source import find_jobs
from skyiac.deploy.launch_queue.contenders import read_holds
from skyiac.deploy.services import record
from skyiac.deploy.services.observe import ServiceView, endpoint_of, observe_service
from skyiac.deploy.services.routes import is_stale
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health
from skyiac.lifecycle.decide import LOCKED
from skyiac.lifecycle.phase import Pending, phase_of
from skyiac.lifecycle.service import progress
from skyiac.lifecycle.service.model import ClusterState, Replica
from skyiac.lifecycle.service.reconcile import reconcile
from skyiac.state.backend import Kind, StackId
from skyiac.state.context import Event
from skyiac.state.locks import Locks
from skyiac.state.replicas import replica_stack
from skyiac.state.service_record import FailedVersion
from skyiac.state.state import StackState
from skyiac.state.store import Store

_INTERVAL_SECONDS = 2
_REMOTE_INTERVAL_SECONDS = 10
_FRONT_TIMEOUT_SECONDS = 180
_LAUNCH_ERROR_SECONDS = 120
_MOST_FAILURES = 3
_LOG_LINES = 40


class VersionFailedError(SkyiacError):
    def __init__(self, name: str, failed: FailedVersion, serving: int | None, log: str) -> None:
        fate = f"it was rolled back to version {serving}" if serving else "the service has no replica"
        hint = f"`skyiac logs {name} --replica {failed.replica}` prints its whole log" if log else None
        super().__init__(
            "version-failed", f"version {failed.version} of {name} failed, and {fate}: {failed.reason}", hint
        )
        self.log = log
        """The end of the failed replica's log."""


@dataclass(frozen=True)
class Serving:
    endpoint: str
    version: int
    ready: int
    wanted: int
    why_fewer: str | None = None


def services_among(store: Store, names: Iterable[str]) -> list[str]:
    states = (store.last_seen(StackId(Kind.CLUSTER, name)) for name in names)
    return [state.id.name for state in states if state.is_front]


def leave_service(store: Store, name: str) -> str:
    """Returns the endpoint of a service that nobody waits for. Its token is made now, for whoever asks for it next."""
    front = store.last_seen(StackId(Kind.CLUSTER, name))
    withdraw_deletion(store, front)
    with ExitStack() as held:
        locks = Locks(store, held)
        record.make_secrets(store, locks.read(front.id), locks)
    return endpoint_of(front) or ""


def await_service(store: Store, name: str, *, waits_for_nodes: bool = False) -> Serving:
    """Returns once nothing more is under way. Raises `VersionFailedError` if its version never became ready.

    Without `waits_for_nodes`, a version for which no replica can be had has failed too.
    """
    front = store.last_seen(StackId(Kind.CLUSTER, name))
    withdraw_deletion(store, front)
    # As a controller's, its locks make another command wait and not fail.
    store = Store(store.backend, replace(store.context, is_controller=True))
    waiter = _Waiter(store, front.id, front.required_record.required_service.last_version, waits_for_nodes)
    loop = Loop(waiter.tell, [name, f"{name}.*"], waiter.is_of_service)
    interval = _INTERVAL_SECONDS if store.backend.directory else _REMOTE_INTERVAL_SECONDS
    loop.run(store, interval, lambda _: waiter.is_over(loop), waiter.is_mine)
    return waiter.result()


@dataclass
class _Waiter:
    store: Store
    stack: StackId
    last_version: int
    waits_for_nodes: bool
    front_served_at: float = field(default_factory=time.monotonic)
    launch_failed_at: float | None = None
    view: ServiceView = field(init=False)
    target: int = 0
    last_said: str | None = None

    def tell(self, report: Report) -> None:
        is_progress = report.name == self.stack.name and report.health is Health.OK  # `is_over` tells that.
        if not is_progress and report.message != LOCKED.message:
            self._note(report.name, report.text)

    def is_of_service(self, state: StackState) -> bool:
        return state.id == self.stack or state.is_replica

    def is_mine(self, state: StackState) -> bool:
        """A controller on another machine shares no lock with this command, so it gets all that it can do."""
        try:
            lease = presence.read_lease(self.store.backend, recent_will_do=True)
        except SkyiacError:
            return False
        if (holder := lease.live_holder(time.time())) is None or holder in presence.running_here(self.store.backend):
            return True
        return state.id.name in lease.failing or bool(beyond_holder(self.store, holder, [state]))

    def is_over(self, loop: Loop) -> bool:
        front = self.store.last_seen(self.stack)
        service = front.record.service_record if front.record else None
        if service is None or service.last_version != self.last_version:
            fate = "updated" if service else "deleted"
            raise SkyiacError("state-changed", f"another command has {fate} the service {self.stack.name} meanwhile")
        self.view = view = _with_holds(self.store, observe_service(self.store, front, asks_targets=False))
        if view.report is None or view.report.problem or self.stack.name in loop.problems:
            self._require_front_in_time(loop)
            return False
        self.front_served_at = time.monotonic()
        changes = reconcile(view.service, view.report, time.time())
        self.target = changes.target
        if (said := progress.describe(view.service, view.report, changes)) not in (None, self.last_said):
            self.last_said = said
            self._note(self.stack.name, said)
        if progress.is_moving(view.service, view.report, changes) or is_stale(view, changes.routes):
            return False
        is_updating = any(each.version != service.version for each in view.service.replicas)
        has_traffic = progress.serving(view.service, view.report) or (service.is_proven and not is_updating)
        if has_traffic or service.failed or not changes.target:
            return True
        if view.service.rollout.failures >= _MOST_FAILURES * changes.target:
            self._give_up(front, "too few of its replicas became ready")
        elif not self.waits_for_nodes and (reason := progress.why_waiting(view.service)) and self._is_hopeless(view):
            self._give_up(front, f"too few replicas could be launched: {reason}")
        return False

    def result(self) -> Serving:
        view, name = self.view, self.stack.name
        service = view.front.required_record.required_service
        if failed := service.failed:
            raise VersionFailedError(name, failed, None if service.failure else service.version, self._log_of(failed))
        assert view.report
        ready = progress.serving(view.service, view.report)
        why = progress.why_waiting(view.service) or "replicas have failed, and are replaced after a backoff"
        if self.target and not ready:
            hint = f"the controller keeps trying; `skyiac status {name}` shows how it stands"
            raise SkyiacError("service-not-ready", f"service {name} has no ready replica: {why}", hint)
        return Serving(
            endpoint_of(view.front) or "", service.version, ready, self.target, why if ready < self.target else None
        )

    def _is_hopeless(self, view: ServiceView) -> bool:
        """A shortage is at once. Another error, such as a cloud's 500, is only once it has lasted."""
        if not any(isinstance(phase := phase_of(each), Pending) and phase.errors for each in view.states.values()):
            return True
        self.launch_failed_at = self.launch_failed_at or time.monotonic()
        return time.monotonic() - self.launch_failed_at > _LAUNCH_ERROR_SECONDS

    def _give_up(self, front: StackState, reason: str) -> None:
        try:
            with locked_as_seen(self.store, front) as (front, locks):
                record.give_up(self.store, front, locks, reason, None)
        except SkyiacError as error:
            if error.code not in CONTENDED:
                raise

    def _note(self, name: str, message: str | None) -> None:
        self.store.context.on_event(Event("note", name, message=message))

    def _require_front_in_time(self, loop: Loop) -> None:
        name, report, failure = self.stack.name, self.view.report, loop.problems.get(self.stack.name)
        why = (report and report.problem) or (failure and failure.message) or "it does not answer"
        message = f"the front of {name} does not serve: {why}"
        if "Address already in use" in why:
            hint = f"free its port, or run `skyiac down {name}` and set `service.load_balancer.port`"
            raise SkyiacError("front-failed", message, hint)
        if time.monotonic() - self.front_served_at > _FRONT_TIMEOUT_SECONDS:
            raise SkyiacError("front-failed", message, f"`skyiac logs {name} 1` prints its log")

    def _log_of(self, failed: FailedVersion) -> str:
        if failed.replica is None:
            return ""
        name = replica_stack(self.stack.name, failed.replica).name
        try:
            with find_jobs(self.store, name, Selection()) as (source, jobs):
                return b"".join(source.logs(jobs[-1].id, follow=False, tail=_LOG_LINES)).decode(errors="replace")
        except SkyiacError:  # It never had a job.
            return ""


def _with_holds(store: Store, view: ServiceView) -> ServiceView:
    """Adds why each replica cannot have its turn in the launch queue, which its state does not say."""
    silent = [each for each in view.service.replicas if each.state is ClusterState.PENDING and not each.detail]
    holds = read_holds(store, states=store.all_last_seen(Kind.CLUSTER, lambda _: None)) if silent else {}

    def with_hold(replica: Replica) -> Replica:
        hold = holds.get(view.states[replica.id].id.name)
        return replace(replica, detail=hold.reason) if replica in silent and hold and not hold.is_brief else replica

    return replace(view, service=replace(view.service, replicas=tuple(map(with_hold, view.service.replicas))))
